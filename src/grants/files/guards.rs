//! Which paths of a workspace a cell may not read, and which it may not change.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, FileType, FileTypeExt, OpenOptions, OpenOptionsExt};

use crate::protocol::PathPattern;
use crate::sandbox::WriteRules;
use crate::util::hex_path::HexPath;
use crate::util::secrets::{self, Format, Sensitive};

/// Programs outside the sandbox obey what these say. They count at any depth, and in any case.
pub const READ_ONLY_NAMES: &[&str] = &[
    "*.code-workspace",
    ".agents",
    ".amazonq",
    ".claude",
    ".claude-plugin",
    ".claude.json",
    ".cline",
    ".clineignore",
    ".clinerules/hooks",
    ".codeiumignore",
    ".codex",
    ".continue",
    ".copilot",
    ".cursor",
    ".cursorignore",
    ".devcontainer",
    ".devcontainer.json",
    ".devin",
    ".gemini",
    ".geminiignore",
    ".git",
    ".github/copilot",
    ".github/hooks",
    ".github/mcp.json",
    ".hg",
    ".husky",
    ".idea",
    ".jj",
    ".kiro",
    ".mcp",
    ".mcp.json",
    ".opencode",
    ".roo",
    ".vscode",
    ".windsurf",
    ".zed",
    "opencode.json",
    "opencode.jsonc",
];
/// How far below a client's folder its configs are. Deeper down it keeps packages and whole checkouts.
const CONFIG_DEPTH: usize = 3;
const MAX_SETTINGS_SIZE: u64 = 16 << 20;
const MAX_LINKS: usize = 40;

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    /// On the way to something guarded, so it cannot be renamed or replaced.
    Pinned,
    ReadOnly,
    /// If it holds secrets, a cell gets a read-only copy without them.
    Blanked(Format),
    Hidden,
}

/// Paths are relative to the workspace.
pub struct Guards {
    workspace: PathBuf,
    /// Those that are guarded for where they are, not for their name.
    places: BTreeMap<PathBuf, Guard>,
}

impl Guards {
    pub fn new(workspace: &Path) -> Self {
        Self { workspace: workspace.to_owned(), places: BTreeMap::new() }
    }

    /// Guards what a host path leads to, and pins the way there, as far as they lie in the workspace. Returns the
    /// path that it leads to, if that is in the workspace.
    pub fn add(&mut self, host_path: &Path, guard: Guard) -> Option<PathBuf> {
        let (passed, end) = follow(host_path);
        for path in &passed {
            self.add_exactly(path, Guard::Pinned);
        }
        self.add_exactly(&end, guard)
    }

    fn add_exactly(&mut self, host_path: &Path, guard: Guard) -> Option<PathBuf> {
        let path = host_path.strip_prefix(&self.workspace).ok()?;
        path.parent()?;
        let place = self.places.entry(path.to_owned()).or_insert(guard);
        *place = guard.max(*place);
        Some(path.to_owned())
    }

    /// What the entry needs for itself, whatever the folders above it have. `root` is the folder that `path` is in.
    pub fn guard_of(&self, root: &Dir, path: &Path, kind: FileType) -> Option<Guard> {
        let for_secrets = if kind.is_dir() {
            secrets::is_secret_folder(path).then_some(Guard::Hidden)
        } else if kind.is_socket() || kind.is_fifo() {
            // Even in a read-only folder, these lead to a program outside.
            Some(Guard::Hidden)
        } else {
            // What a link leads to is judged in its own right.
            let head = |size| if kind.is_file() { read(root, path, size) } else { Some(Vec::new()) };
            match secrets::classify_file(path, |size| Some(String::from_utf8_lossy(&head(size)?).into_owned())) {
                Some(Sensitive::Whole) => Some(Guard::Hidden),
                Some(Sensitive::Settings(format)) => Some(Guard::Blanked(format)),
                None if kind.is_symlink() && secrets::is_secret_folder(path) => Some(Guard::Hidden),
                None => client_config_format(path).map(Guard::Blanked),
            }
        };
        for_secrets.max(has_read_only_name(path).then_some(Guard::ReadOnly)).max(self.places.get(path).copied())
    }

    /// Whether it is read-only, or a folder above it is.
    pub fn is_read_only(&self, path: &Path) -> bool {
        path.ancestors().any(|path| has_read_only_name(path) || self.places.get(path) >= Some(&Guard::ReadOnly))
    }

    pub fn write_rules(&self, patterns: Vec<Vec<PathPattern>>) -> WriteRules {
        let mut rules = WriteRules { names: READ_ONLY_NAMES, read_only: Vec::new(), pinned: Vec::new(), patterns };
        for (path, guard) in &self.places {
            let list = if *guard == Guard::Pinned { &mut rules.pinned } else { &mut rules.read_only };
            list.push(HexPath(path.clone()));
        }
        rules
    }
}

pub fn has_read_only_name(path: &Path) -> bool {
    let is = |path: &Path, name: &str| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
    READ_ONLY_NAMES.iter().any(|name| {
        if let Some(extension) = name.strip_prefix("*.") {
            path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
        } else if let Some((folder, name)) = name.split_once('/') {
            is(path, name) && path.parent().is_some_and(|parent| is(parent, folder))
        } else {
            is(path, name)
        }
    })
}

/// `None` unless this is a client's config file.
pub fn client_config_format(path: &Path) -> Option<Format> {
    // A backup such as `.mcp.json.bak` holds the same secrets.
    let name = path.file_name()?.to_str()?;
    let format = if [".json", ".toml", ".code-workspace"].iter().any(|extension| name.contains(extension)) {
        Format::Quoted
    } else if name.ends_with(".yaml") || name.ends_with(".yml") {
        Format::Lines
    } else {
        return None;
    };
    let is_no_config = |folder: &Path| folder.ends_with("node_modules") || folder.ends_with("worktrees");
    let mut folders = path.ancestors().take(CONFIG_DEPTH + 1).take_while(|folder| !is_no_config(folder));
    (folders.any(has_read_only_name) || has_read_only_name(&path.with_extension(""))).then_some(format)
}

pub enum Blanking {
    NoSecrets(String),
    Blanked(String),
    /// It cannot be read, or is no text.
    Impossible,
}

pub fn blank_file(root: &Dir, path: &Path, format: Format) -> Blanking {
    let text = read(root, path, MAX_SETTINGS_SIZE).and_then(|bytes| String::from_utf8(bytes).ok());
    match text {
        Some(text) if (text.len() as u64) < MAX_SETTINGS_SIZE && !text.contains('\0') => {
            let blanked = secrets::blank(&text, format);
            if blanked == text { Blanking::NoSecrets(text) } else { Blanking::Blanked(blanked) }
        }
        _ => Blanking::Impossible,
    }
}

/// A file's first bytes.
pub fn read(root: &Dir, path: &Path, size: u64) -> Option<Vec<u8>> {
    // A pipe may have been put in its place by now.
    let file = root.open_with(path, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK)).ok()?;
    let mut bytes = Vec::new();
    file.take(size).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// With its links followed. It need not exist.
pub fn resolved(path: &Path) -> PathBuf {
    follow(path).1
}

/// Every folder and link that the way to an absolute path passes, and where it ends.
pub fn follow(path: &Path) -> (Vec<PathBuf>, PathBuf) {
    let mut passed = Vec::new();
    let mut reached = PathBuf::new();
    let mut rest = path.to_owned();
    let mut links = 0;
    loop {
        let mut components = rest.components();
        let Some(next) = components.next() else { return (passed, reached) };
        rest = match next {
            Component::ParentDir => {
                reached.pop();
                components.as_path().to_owned()
            }
            Component::CurDir => components.as_path().to_owned(),
            _ => {
                reached.push(next);
                passed.push(reached.clone());
                match reached.read_link() {
                    Ok(target) if links < MAX_LINKS => {
                        links += 1;
                        reached.pop();
                        target.join(components.as_path())
                    }
                    _ => components.as_path().to_owned(),
                }
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::CLIENTS;

    #[test]
    fn every_clients_project_file_is_read_only_and_blanked() {
        for file in CLIENTS.iter().flat_map(|client| client.project_files).map(Path::new) {
            assert!(Guards::new(Path::new("/")).is_read_only(file), "{file:?}");
            assert!(client_config_format(file).is_some(), "{file:?}");
        }
    }
}
