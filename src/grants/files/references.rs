//! The files that git's and the clients' settings point to: included configs, folders of hooks, and scripts.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::git_config;
use super::guards::{Guard, has_read_only_name, resolved};
use crate::clients::discovery::document::{Document, read_regular};
use crate::clients::system_root;
use crate::config::{Paths, variable};
use crate::util::files::{Stamp, entries, stamp};
use crate::util::secrets::Format;

/// Git's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;
const SCRIPT_EXTENSIONS: [&str; 15] =
    ["bash", "cjs", "fish", "jar", "js", "lua", "mjs", "mts", "php", "pl", "ps1", "py", "rb", "sh", "ts"];
/// In a client's config, all that is below a key with one of these endings is a command that it runs by itself.
const COMMAND_KEYS: [&str; 9] = ["command", "args", "bash", "powershell", "linux", "osx", "notify", "plugin", "helper"];
/// What these name runs only when the person says so, like a Makefile, and is usually the code being worked on.
const TASK_FILES: [&str; 3] = ["debug.json", "launch.json", "tasks.json"];
/// A hook with the first word in it runs what the others say.
const HOOK_MANAGERS: [(&str, &[&str]); 2] = [
    ("pre-commit-config", &[".pre-commit-config.yaml"]),
    (
        "lefthook",
        &["lefthook.yml", "lefthook.yaml", "lefthook.toml", "lefthook-local.yml", ".lefthook.yml", ".lefthook"],
    ),
];

#[derive(Clone)]
pub struct Repository {
    pub work_tree: PathBuf,
    /// With `HEAD` and the index.
    pub git_folder: PathBuf,
    /// The same, as the work tree names it, which may be through links.
    pub named_folder: PathBuf,
    /// With the objects and refs, which all worktrees share.
    pub common_folder: PathBuf,
    pub uses_sha256: bool,
}

/// All paths are the host's. Its methods block.
pub struct References {
    paths: Paths,
    guarded: BTreeSet<(PathBuf, Guard)>,
    repositories: Vec<Repository>,
    /// All that was read, or looked for.
    stamps: BTreeMap<PathBuf, Option<Stamp>>,
}

impl References {
    pub fn new(paths: &Paths) -> Self {
        Self { paths: paths.clone(), guarded: BTreeSet::new(), repositories: Vec::new(), stamps: BTreeMap::new() }
    }

    pub fn guarded(&self) -> impl Iterator<Item = &(PathBuf, Guard)> {
        self.guarded.iter()
    }

    pub fn repositories(&self) -> &[Repository] {
        &self.repositories
    }

    pub fn is_outdated(&self) -> bool {
        self.stamps.iter().any(|(path, earlier)| stamp(path) != *earlier)
    }

    /// `git` is a `.git`, or a bare repository. It need not exist, since the user's own config holds once it does.
    pub fn add_repository(&mut self, git: &Path) {
        let is_bare = !git.ends_with(".git");
        let work_tree = if is_bare { git } else { git.parent().unwrap_or(git) };
        let pointer = if git.is_dir() { None } else { self.read(git) };
        let pointer = pointer.and_then(|text| Some(work_tree.join(text.strip_prefix("gitdir:")?.trim())));
        let git_folder = pointer.unwrap_or_else(|| git.to_owned());
        let common = git_folder.join(self.read(&git_folder.join("commondir")).unwrap_or_default().trim());
        for path in [git, &git_folder, &common] {
            self.guarded.insert((path.to_owned(), Guard::ReadOnly));
        }
        let mut repository = Repository {
            work_tree: work_tree.to_owned(),
            git_folder: resolved(&git_folder),
            named_folder: git_folder.clone(),
            common_folder: resolved(&common),
            uses_sha256: false,
        };
        let home = &self.paths.home;
        let configs = [
            system_root().join("etc/gitconfig"),
            home.join(".gitconfig"),
            self.paths.user_config.join("git/config"),
            common.join("config"),
            git_folder.join("config.worktree"),
        ];
        let named = ["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"].into_iter().filter_map(variable).map(PathBuf::from);
        for config in configs.into_iter().chain(named) {
            self.add_git_config(&config, &mut repository, 0);
        }
        self.add_hooks(&common.join("hooks"), work_tree);
        self.note(&git_folder.join("index"));
        self.add_inner_configs(&common, &mut repository, 0);
        self.repositories.push(repository);
    }

    /// Those of submodules and worktrees, which hold credentials even when they are not checked out here.
    fn add_inner_configs(&mut self, git_folder: &Path, repository: &mut Repository, depth: usize) {
        let mut folders = [self.list(&git_folder.join("modules")), self.list(&git_folder.join("worktrees"))].concat();
        while let Some(folder) = folders.pop() {
            if !folder.join("HEAD").exists() {
                // A submodule's name may have slashes in it.
                folders.extend(self.list(&folder).into_iter().filter(|inner| !inner.is_symlink()));
                continue;
            }
            for config in ["config", "config.worktree"] {
                self.add_git_config(&folder.join(config), repository, 0);
            }
            if depth < MAX_INCLUDE_DEPTH {
                self.add_inner_configs(&folder, repository, depth + 1);
            }
        }
    }

    fn add_git_config(&mut self, file: &Path, repository: &mut Repository, depth: usize) {
        self.guarded.insert((file.to_owned(), Guard::Blanked(Format::Lines)));
        let work_tree = repository.work_tree.clone();
        for (name, value) in git_config::parse(&self.read(file).unwrap_or_default()) {
            let path = if value.starts_with("~/") { self.paths.expand_home(&value) } else { PathBuf::from(&value) };
            match name.as_str() {
                _ if value.is_empty() => {}
                // Whatever its condition, which a change of branch may fulfil.
                "include.path" | "includeif.path" if depth < MAX_INCLUDE_DEPTH => {
                    self.add_git_config(&file.with_file_name("").join(path), repository, depth + 1);
                }
                "core.hookspath" => self.add_hooks(&work_tree.join(path), &work_tree),
                "init.templatedir" => drop(self.guarded.insert((work_tree.join(path), Guard::ReadOnly))),
                "extensions.objectformat" => repository.uses_sha256 = value == "sha256",
                _ if git_config::is_command(&name) => self.add_scripts(value.trim_start_matches('!'), &work_tree),
                _ => {}
            }
        }
    }

    fn add_hooks(&mut self, folder: &Path, work_tree: &Path) {
        self.guarded.insert((folder.to_owned(), Guard::ReadOnly));
        let mut hooks = self.list(folder);
        if folder.ends_with(".husky/_") {
            hooks.extend(self.list(&folder.with_file_name("")));
        }
        if resolved(folder) == self.paths.workspace {
            // The workspace itself cannot be read-only, so the hooks are named one by one.
            hooks = git_config::HOOKS.map(|hook| folder.join(hook)).into();
        }
        hooks.retain(|hook| hook.extension().is_none_or(|extension| extension != "sample"));
        for hook in hooks {
            let text = self.read(&hook).unwrap_or_default();
            self.guarded.insert((hook, Guard::ReadOnly));
            for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
                self.add_scripts(line, if line.contains("dirname") { folder } else { work_tree });
            }
            for (_, configs) in HOOK_MANAGERS.iter().filter(|(word, _)| text.contains(word)) {
                self.guarded.extend(configs.iter().map(|config| (work_tree.join(config), Guard::ReadOnly)));
            }
        }
    }

    /// A config of the user's own has the workspace for its project.
    pub fn add_client_config(&mut self, file: &Path) {
        self.note(file);
        if TASK_FILES.iter().any(|name| file.ends_with(name)) {
            return;
        }
        let Ok(Some(document)) = Document::read(file) else { return };
        let workspace = self.paths.workspace.clone();
        let named = file.ancestors().find(|path| has_read_only_name(path)).and_then(Path::parent);
        let project =
            named.map(|folder| if folder.ends_with(".github") { folder.with_file_name("") } else { folder.into() });
        for base in BTreeSet::from_iter(project.into_iter().chain([workspace])) {
            self.add_commands(&document.value, false, &base);
        }
    }

    fn add_commands(&mut self, value: &Value, is_command: bool, base: &Path) {
        match value {
            Value::String(text) if is_command => self.add_scripts(text, base),
            Value::Array(items) => {
                // As in `uv --directory FOLDER run main.py`, which names no file of this project.
                let option = items.windows(2).find(|pair| pair[0] == "--directory" || pair[0] == "--cwd");
                let own_folder = option.and_then(|pair| pair[1].as_str()).map(|folder| self.path_of(folder, base));
                for item in items {
                    self.add_commands(item, is_command, own_folder.as_deref().unwrap_or(base));
                }
            }
            Value::Object(fields) => {
                let own_folder = fields.get("cwd").and_then(Value::as_str).map(|folder| self.path_of(folder, base));
                if let Some(file) = fields.get("envFile").and_then(Value::as_str) {
                    self.guarded.insert((self.path_of(file, base), Guard::Blanked(Format::Env)));
                }
                // Without `baseUrl`, the document says where the entry's headers are sent.
                if let Some(document) = fields.get("openapi").and_then(Value::as_str)
                    && !document.contains("://")
                    && !fields.contains_key("baseUrl")
                {
                    self.guarded.insert((self.path_of(document, base), Guard::ReadOnly));
                }
                for (key, field) in fields {
                    let is_other_project = key.starts_with('/') && !self.paths.workspace.starts_with(key);
                    let is_command = is_command || COMMAND_KEYS.iter().any(|end| key.to_lowercase().ends_with(end));
                    if !is_other_project {
                        self.add_commands(field, is_command, own_folder.as_deref().unwrap_or(base));
                    }
                }
            }
            _ => {}
        }
    }

    /// Guards the programs that a command line names, and not the data that it works on.
    fn add_scripts(&mut self, command: &str, base: &Path) {
        // As in `$(git rev-parse --show-toplevel)/check.sh`.
        let unquoted = command.replace(['"', '\''], "").replace(")/", " ./");
        let plain_words = unquoted.split(|character: char| character.is_whitespace() || ";&|()=`".contains(character));
        let quoted_words = shlex::split(command).unwrap_or_default();
        let program = plain_words.clone().find(|word| !word.is_empty());
        for word in plain_words.chain(quoted_words.iter().map(String::as_str)).chain([command]) {
            let path = self.path_of(word, base);
            let has_extension = path.extension().is_some_and(|own| SCRIPT_EXTENSIONS.iter().any(|known| own == *known));
            let is_program = word.contains('/')
                && match path.metadata() {
                    Ok(found) => {
                        found.is_file() && (found.permissions().mode() & 0o111 != 0 || path.extension().is_none())
                    }
                    Err(_) => program == Some(word) && word.starts_with(['.', '$']),
                };
            if (has_extension && !path.is_dir()) || is_program {
                self.guarded.insert((path, Guard::ReadOnly));
            }
        }
    }

    /// A variable at its start is taken for the project, as `$CLAUDE_PROJECT_DIR` and `${workspaceFolder}` are.
    fn path_of(&self, word: &str, base: &Path) -> PathBuf {
        let word = word.strip_prefix("file://").unwrap_or(word);
        match word.split_once('/').unwrap_or((word, "")) {
            ("~" | "$HOME" | "${HOME}" | "${userHome}", rest) => self.paths.home.join(rest),
            (first, rest) if first.starts_with('$') => base.join(rest),
            _ => base.join(word),
        }
    }

    fn note(&mut self, path: &Path) {
        self.stamps.entry(path.to_owned()).or_insert_with(|| stamp(path));
    }

    fn read(&mut self, file: &Path) -> Option<String> {
        self.note(file);
        // Git takes any bytes.
        let lossy = || Some(String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned());
        match read_regular(file) {
            Err(_) if file.metadata().is_ok_and(|found| found.is_file() && found.len() < 1 << 20) => lossy(),
            text => text.ok().flatten(),
        }
    }

    fn list(&mut self, folder: &Path) -> Vec<PathBuf> {
        self.note(folder);
        entries(folder).collect()
    }
}
