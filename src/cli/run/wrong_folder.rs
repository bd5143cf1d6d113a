//! Says when a run failed because of its working folder. Cron starts in the home folder, which is another workspace.

use std::path::Path;

use crate::cli::output;
use crate::config::{Paths, Settings};

/// What errors say when something is missing that a workspace keeps.
const SIGNS: [&str; 10] = [
    "No module named",
    "ImportError",
    "No such file",
    "FileNotFoundError",
    "Read-only file system",
    "sandbook allow",
    "sandbook trust",
    "cannot be granted",
    "NameError",
    "MCPError",
];
/// In a workspace's state folder.
const KEPT: [(&str, &str); 4] = [
    ("grants.json", "grants"),
    ("packages", "packages"),
    ("trust.json", "trusted servers"),
    ("tools.json", "saved tools"),
];

pub fn explain(settings: &Settings, file: Option<&Path>, last_words: &[u8]) {
    let last_words = String::from_utf8_lossy(last_words);
    if settings.given.contains(&"workspace") || !SIGNS.iter().any(|sign| last_words.contains(sign)) {
        return;
    }
    let paths = &settings.paths;
    let file = file.and_then(|file| file.canonicalize().ok()).unwrap_or_default();
    let folders = file.ancestors().skip(1).take_while(|folder| *folder != paths.workspace);
    let other = folders.map(|folder| (folder, kept_by(paths, folder))).find(|(_, kept)| !kept.is_empty());
    let ran = format!("This ran in the workspace {}, because that is the working folder", paths.workspace.display());
    match other {
        Some((folder, kept)) => output::note(format!(
            "{ran}. The {} of {} do not apply there. Run it in that folder, or add --workspace {}",
            kept.join(" and "),
            folder.display(),
            shlex::try_quote(&folder.to_string_lossy()).unwrap_or_default()
        )),
        None if paths.is_no_project() => output::note(format!(
            "{ran}. Packages and grants belong to a workspace, so run it in the project's folder, or add --workspace."
        )),
        None => {}
    }
}

fn kept_by(paths: &Paths, folder: &Path) -> Vec<&'static str> {
    let state = Paths { workspace: folder.into(), ..paths.clone() }.workspace_state();
    let has_content = |path: &Path| {
        path.is_file()
            || path.read_dir().is_ok_and(|mut entries| {
                entries.any(|entry| entry.is_ok_and(|entry| entry.path().join("sandbook.json").exists()))
            })
    };
    KEPT.iter().filter(|(name, _)| has_content(&state.join(name))).map(|(_, words)| *words).collect()
}
