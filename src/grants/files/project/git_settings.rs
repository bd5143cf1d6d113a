//! What the host's git says. It is asked only in ways that run nothing that a repository names.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::clients::discovery::document::read_regular;
use crate::config::Paths;
use crate::kernel::GitView;

/// Without these, the sandbox's git would see other changes than the user's does.
const COMPARING: &str = r"core\.(autocrlf|eol|excludesfile)|init\.defaultbranch";
const COMMITTING: &str = r"(user|author|committer)\.(name|email)|filter\.lfs\.[a-z]+";
/// The variables that outrank the config, and the settings that stand in for them.
const IDENTITY_VARIABLES: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "author.name"),
    ("GIT_AUTHOR_EMAIL", "author.email"),
    ("GIT_COMMITTER_NAME", "committer.name"),
    ("GIT_COMMITTER_EMAIL", "committer.email"),
];
/// The files may seem to be another user's. Tidying up and tracking branches would only be refused.
const FOR_THE_SANDBOX: &str =
    "[safe]\ndirectory = *\n[gc]\nauto = 0\n[maintenance]\nauto = false\n[branch]\nautoSetupMerge = false\n";

/// Sets the view's config, and what the user ignores in every repository.
pub fn add_user_settings(view: &mut GitView, paths: &Paths, git_folder: &Path, has_git_grant: bool) {
    let wanted = if has_git_grant { format!("^({COMPARING}|{COMMITTING})$") } else { format!("^({COMPARING})$") };
    let listing = ask(paths, git_folder, &["config", "--null", "--show-scope", "--get-regexp", &wanted]);
    let listing = String::from_utf8_lossy(&listing.unwrap_or_default()).into_owned();
    view.config = FOR_THE_SANDBOX.to_owned();
    let mut ignore_file = paths.user_config.join("git/ignore");
    for entry in listing.split('\0').collect::<Vec<_>>().chunks_exact(2) {
        match entry[1].split_once('\n').unwrap_or((entry[1], "true")) {
            // The sandbox's git reads those itself. They must not name a file to read here.
            _ if ["local", "worktree"].contains(&entry[0]) => {}
            ("core.excludesfile", file) => ignore_file = paths.expand_home(file),
            (name, value) => add(&mut view.config, name, value),
        }
    }
    for (variable, name) in IDENTITY_VARIABLES {
        if has_git_grant && let Some(value) = crate::config::variable(variable) {
            add(&mut view.config, name, &value);
        }
    }
    // A cell may have put a link in the place of one in the workspace.
    if ignore_file.is_absolute() && !ignore_file.starts_with(&paths.workspace) {
        view.ignore = read_regular(&ignore_file).ok().flatten().unwrap_or_default();
    }
    view.ignore.push('\n');
}

fn add(config: &mut String, name: &str, value: &str) {
    let (section, key) = name.rsplit_once('.').unwrap_or_default();
    let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let _ = writeln!(config, "[{section}]\n{key} = \"{value}\"");
}

/// A stored file's text. `name` is a hash, or `HEAD:PATH`.
pub fn blob(paths: &Paths, git_folder: &Path, name: &str) -> Option<String> {
    String::from_utf8(ask(paths, git_folder, &["cat-file", "blob", name])?).ok()
}

fn ask(paths: &Paths, git_folder: &Path, words: &[&str]) -> Option<Vec<u8>> {
    let program = which::which_in_global("git", Some(paths.search_path())).ok()?.next()?;
    let mut git = Command::new(program);
    // A partial clone would otherwise fetch what it lacks, in the way that its config says.
    git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "").env("GIT_DIR", git_folder).current_dir("/");
    let output = git.args(words).stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?;
    output.status.success().then_some(output.stdout)
}
