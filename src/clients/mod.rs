//! A file for each MCP client: where it keeps its servers and its rules, how it starts a server, and how `install`
//! edits its config. `discovery` reads them all, and works out which servers the user has.

pub mod claude_code;
mod claude_desktop;
mod cline;
mod codex;
mod cursor;
pub mod discovery;
mod gemini;
mod opencode;
mod sandbook;
mod server_lists;
mod vscode;
mod windsurf;
mod zed;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::{Value, json};

use crate::clients::discovery::{ClientRules, Installed, PathList, Reader, Source};
use crate::config::{Paths, variable};

/// A folder or file that a path starts from.
pub enum Base {
    Home,
    /// `$XDG_CONFIG_HOME` or `~/.config`, on every system.
    Config,
    /// Like `Config`, but `~/Library/Application Support` on macOS.
    Application,
    /// Like `Config`, but always `~/.config` on macOS.
    DotConfig,
    /// An administrator's folder, by its name in `/etc` and its name in macOS's `/Library/Application Support`.
    System(&'static str, &'static str),
    /// A folder in `/etc`, on every system.
    Etc(&'static str),
    /// Where an administrator's profiles for a Mac are. Other systems have none.
    ManagedPreferences,
    /// Like `ManagedPreferences`, for this user of the Mac.
    ManagedUserPreferences,
    Variable(&'static str),
}

/// Places for one file. The first whose base is set is the one.
pub type Choices = &'static [(Base, &'static str)];

/// How far above the workspace a client looks for project files.
#[derive(Clone, Copy)]
pub enum ProjectSearch {
    Workspace,
    GitRoot,
    AllParents,
}

/// Which of its own variables a client hands to the servers that it starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    All,
    Only(&'static [&'static str]),
    /// Drops those whose value looks like a credential, those with one of the `words` in their name, and the `names`.
    AllButSecrets {
        words: &'static [&'static str],
        names: &'static [&'static str],
    },
}

/// How an entry asks for one more variable, without holding its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Forwarding {
    NotNeeded,
    /// By its name, in `env_vars`.
    Listed,
    /// In `env`, with its name between these two.
    Reference(&'static str, &'static str),
    Impossible,
}

pub struct Client {
    pub id: &'static str,
    /// `sandbook install` writes to the first. A `*` stands for one whole name, or for the start of one.
    pub user_files: &'static [Choices],
    /// An administrator's defaults, which the user's files outrank.
    pub default_files: &'static [Choices],
    /// Configs that are no file of their own. They outrank the user's files.
    pub embedded_configs: fn(&mut Reader<'_>) -> Vec<Rc<Source>>,
    /// A variable that holds a whole config.
    pub config_variable: Option<&'static str>,
    /// The other variables that lead to its rules and plugins.
    pub other_variables: &'static [&'static str],
    pub project_files: &'static [&'static str],
    /// Whether the user's file also keeps servers for single projects, under `projects`.
    pub has_project_sections: bool,
    pub project_search: ProjectSearch,
    /// Key paths under which servers may be. `sandbook install` writes to the first.
    pub sections: &'static [&'static [&'static str]],
    /// Whether `$VAR` is a variable, without braces.
    pub bare_variables: bool,
    /// Whether a later file changes an earlier one's entry field by field.
    pub has_layers: bool,
    pub passing: Passing,
    pub forwarding: Forwarding,
    /// Whether it may give up on a tool call after 60 s.
    pub is_impatient: bool,
    /// What its rules put before a tool's own name. `SERVER` stands for the server's.
    pub tool_prefix: &'static str,
    /// What its hooks may find there instead.
    pub other_tool_prefixes: &'static [&'static str],
    /// Reads its rules for servers and tools. It is given the files that may list servers.
    pub rules: fn(&mut ClientRules, &mut Reader<'_>, &[Rc<Source>]),
    pub path_rules: fn(&mut Reader<'_>) -> Vec<PathList>,
    pub install: Install,
}

/// What `sandbook install` needs to know of a client.
pub struct Install {
    /// How many of the first `user_files` it chooses among. It edits the one that exists, or else the first.
    pub file_choices: usize,
    /// The entry that starts this program with this argument.
    pub entry: fn(&str, &str) -> Value,
    /// The section and key of a list that, unless it is empty, names the only servers that the client starts.
    pub allow_list: Option<(&'static str, &'static str)>,
    /// Whether its model gets a tool's schema only when it looks for one, so that moving servers saves no tokens.
    pub defers_schemas: bool,
    /// Whether it runs a tool unasked if no rule is about it.
    pub allows_by_default: bool,
    /// The step that lets it run this tool of sandbook's unasked. `None` if that choice is kept in no config file.
    pub how_to_allow: fn(&Installed, &str) -> Option<String>,
}

const DEFAULT_INSTALL: Install = Install {
    file_choices: 1,
    entry: |program, argument| json!({"command": program, "args": [argument]}),
    allow_list: None,
    defers_schemas: false,
    allows_by_default: false,
    how_to_allow: |_, _| None,
};

fn entry_with_type(program: &str, argument: &str) -> Value {
    json!({"type": "stdio", "command": program, "args": [argument]})
}

use Base::{Application, Config, DotConfig, Etc, Home, ManagedPreferences, ManagedUserPreferences, System, Variable};

pub const ANY_SECTION: &[&[&str]] =
    &[&["mcpServers"], &["servers"], &["mcp_servers"], &["context_servers"], &["mcp", "servers"], &["mcp"]];
const DEFAULT: Client = Client {
    id: "",
    user_files: &[],
    default_files: &[],
    embedded_configs: |_| Vec::new(),
    config_variable: None,
    other_variables: &[],
    project_files: &[],
    has_project_sections: false,
    project_search: ProjectSearch::Workspace,
    sections: &[&["mcpServers"]],
    bare_variables: false,
    has_layers: false,
    passing: Passing::All,
    forwarding: Forwarding::NotNeeded,
    is_impatient: true,
    tool_prefix: "SERVER_",
    other_tool_prefixes: &[],
    rules: |_, _, _| {},
    path_rules: |_| Vec::new(),
    install: DEFAULT_INSTALL,
};
const ENV_REFERENCE: Forwarding = Forwarding::Reference("${env:", "}");
/// What the TypeScript SDK passes on by default.
pub const BASIC_VARIABLES: &[&str] = &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];

pub const CLAUDE_CODE: &str = claude_code::CLIENT.id;
pub const OWN: &Client = &sandbook::CLIENT;

/// When two different servers have one name, the earlier client's keeps it.
pub const CLIENTS: &[Client] = &[
    sandbook::CLIENT,
    claude_code::CLIENT,
    claude_desktop::CLIENT,
    cursor::CLIENT,
    vscode::CLIENT,
    windsurf::CLIENT,
    zed::CLIENT,
    codex::CLIENT,
    gemini::CLIENT,
    opencode::CLIENT,
    cline::CLIENT,
];

pub fn by_id(id: &str) -> Option<&'static Client> {
    CLIENTS.iter().find(|client| client.id == id)
}

/// Every variable that decides which config files are read.
pub fn place_variables() -> BTreeSet<&'static str> {
    let places = CLIENTS.iter().flat_map(|client| client.user_files.iter().chain(client.default_files));
    let places = places.flat_map(|choices| choices.iter());
    let in_table = places.filter_map(|(base, _)| if let Variable(name) = base { Some(*name) } else { None });
    let others = CLIENTS.iter().flat_map(|client| client.other_variables.iter().copied().chain(client.config_variable));
    in_table.chain(others).chain(["XDG_CONFIG_HOME"]).collect()
}

/// A base, which is taken literally, and a pattern below it.
pub fn choose(choices: Choices, paths: &Paths) -> Option<(PathBuf, &'static str)> {
    let folder = |base: &Base| match base {
        Home => Some(paths.home.clone()),
        Application if cfg!(target_os = "macos") => Some(paths.home.join("Library/Application Support")),
        DotConfig if cfg!(target_os = "macos") => Some(paths.home.join(".config")),
        Config | Application | DotConfig => Some(paths.user_config.clone()),
        System(on_linux, on_macos) => Some(if cfg!(target_os = "macos") {
            system_root().join("Library/Application Support").join(on_macos)
        } else {
            system_root().join("etc").join(on_linux)
        }),
        Etc(name) => Some(system_root().join("etc").join(name)),
        ManagedPreferences | ManagedUserPreferences if !cfg!(target_os = "macos") => None,
        ManagedPreferences => Some(system_root().join("Library/Managed Preferences")),
        ManagedUserPreferences => {
            let user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten()?;
            Some(system_root().join("Library/Managed Preferences").join(user.name))
        }
        Variable(name) => variable(name).map(|value| paths.expand_home(&value)),
    };
    choices.iter().find_map(|(base, below)| Some((folder(base)?, *below)))
}

pub fn system_root() -> PathBuf {
    variable("SANDBOOK_SYSTEM_ROOT").unwrap_or_else(|| "/".into()).into()
}

pub fn place(choices: Choices, paths: &Paths) -> Option<PathBuf> {
    choose(choices, paths).map(|(base, below)| base.join(below).components().collect())
}

impl PartialEq for Client {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Client {
    /// The folders that may hold project files. Of two that clash, the nearer comes first, or last among layers.
    pub fn project_folders<'a>(&self, workspace: &'a Path) -> Vec<&'a Path> {
        let top = match self.project_search {
            ProjectSearch::Workspace => workspace,
            ProjectSearch::GitRoot => git_root(workspace).unwrap_or(workspace),
            ProjectSearch::AllParents => Path::new("/"),
        };
        let mut folders: Vec<_> = workspace.ancestors().filter(|folder| folder.starts_with(top)).collect();
        if self.has_layers {
            folders.reverse();
        }
        folders
    }
}

fn git_root(workspace: &Path) -> Option<&Path> {
    workspace.ancestors().find(|folder| folder.join(".git").exists())
}

/// The folders that Claude Code may call the project: the workspace, its Git root, and a worktree's main checkout.
pub fn project_roots(workspace: &Path) -> Vec<PathBuf> {
    let root = git_root(workspace);
    let mut roots = vec![workspace.to_owned()];
    roots.extend(root.map(Path::to_owned).into_iter().chain(root.and_then(main_checkout)));
    roots.dedup();
    roots
}

fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let read = |path: &Path| crate::clients::discovery::document::read_regular(path).ok().flatten();
    let link = worktree.join(".git");
    let record = worktree.join(read(&link)?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    // Any folder can claim to be a worktree, and so ask for another project's servers. Git's record must agree.
    let is_known = record.join(read(&record.join("gitdir"))?.trim()).canonicalize().ok()? == link;
    let git_folder = record.parent().filter(|folder| folder.ends_with(".git/worktrees") && is_known)?.parent()?;
    git_folder.parent().map(Path::to_owned)
}
