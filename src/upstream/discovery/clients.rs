//! Where each MCP client keeps its servers.

use std::path::PathBuf;

use crate::config::{Paths, variable};

/// A folder or file that a path starts from.
pub enum Base {
    Home,
    /// `$XDG_CONFIG_HOME` or `~/.config`, on every system.
    Config,
    /// Like `Config`, but `~/Library/Application Support` on macOS.
    Application,
    Variable(&'static str),
}

/// Places for one file. The first whose base is set is the one.
type Choices = &'static [(Base, &'static str)];

pub struct Client {
    pub id: &'static str,
    /// `sandbook install` writes to the first. A `*` stands for one whole name, or for the start of one.
    pub user_files: &'static [Choices],
    pub project_files: &'static [&'static str],
    /// Key paths under which servers may be. `sandbook install` writes to the first.
    pub sections: &'static [&'static [&'static str]],
    /// Whether `$VAR` is a variable, without braces.
    pub bare_variables: bool,
}

use Base::{Application, Config, Home, Variable};

const USUAL: &[&[&str]] = &[&["mcpServers"]];
const ANY_SECTION: &[&[&str]] =
    &[&["mcpServers"], &["servers"], &["mcp_servers"], &["context_servers"], &["mcp", "servers"], &["mcp"]];
const DEFAULT: Client = Client { id: "", user_files: &[], project_files: &[], sections: USUAL, bare_variables: false };

pub const OWN: &Client = &CLIENTS[0];

/// When two different servers have one name, the earlier client's keeps it.
pub const CLIENTS: &[Client] = &[
    Client {
        id: "sandbook",
        user_files: &[
            &[(Config, "sandbook/servers.json")],
            &[(Variable("MCP_SERVERS_CONFIG"), "")],
            &[(Config, "mcp/servers/*.json")],
        ],
        project_files: &[".mcp/*.json"],
        sections: ANY_SECTION,
        ..DEFAULT
    },
    Client {
        id: "claude-code",
        user_files: &[&[(Variable("CLAUDE_CONFIG_DIR"), ".claude.json"), (Home, ".claude.json")]],
        project_files: &[".mcp.json"],
        ..DEFAULT
    },
    Client { id: "claude-desktop", user_files: &[&[(Application, "Claude/claude_desktop_config.json")]], ..DEFAULT },
    Client {
        id: "cursor",
        user_files: &[&[(Home, ".cursor/mcp.json")]],
        project_files: &[".cursor/mcp.json"],
        ..DEFAULT
    },
    Client {
        id: "vscode",
        user_files: &[
            &[
                (Variable("VSCODE_PORTABLE"), "user-data/User/mcp.json"),
                (Variable("VSCODE_APPDATA"), "Code/User/mcp.json"),
                (Application, "Code/User/mcp.json"),
            ],
            &[
                (Variable("VSCODE_PORTABLE"), "user-data/User/profiles/*/mcp.json"),
                (Variable("VSCODE_APPDATA"), "Code/User/profiles/*/mcp.json"),
                (Application, "Code/User/profiles/*/mcp.json"),
            ],
            &[(Variable("COPILOT_HOME"), "mcp-config.json"), (Home, ".copilot/mcp-config.json")],
        ],
        project_files: &[".vscode/mcp.json"],
        sections: &[&["servers"], &["mcpServers"]],
        ..DEFAULT
    },
    Client {
        id: "windsurf",
        user_files: &[&[(Home, ".codeium/windsurf/mcp_config.json")], &[(Config, "devin/mcp_config.json")]],
        project_files: &[".devin/mcp_config.json"],
        ..DEFAULT
    },
    Client {
        id: "zed",
        user_files: &[&[(Variable("FLATPAK_XDG_CONFIG_HOME"), "zed/settings.json"), (Config, "zed/settings.json")]],
        project_files: &[".zed/settings.json"],
        sections: &[&["context_servers"]],
        ..DEFAULT
    },
    Client {
        id: "codex",
        user_files: &[&[(Variable("CODEX_HOME"), "config.toml"), (Home, ".codex/config.toml")]],
        project_files: &[".codex/config.toml"],
        sections: &[&["mcp_servers"]],
        ..DEFAULT
    },
    Client {
        id: "gemini",
        user_files: &[&[(Variable("GEMINI_CLI_HOME"), ".gemini/settings.json"), (Home, ".gemini/settings.json")]],
        project_files: &[".gemini/settings.json"],
        bare_variables: true,
        ..DEFAULT
    },
    Client {
        id: "opencode",
        user_files: &[
            &[(Config, "opencode/opencode.json")],
            &[(Config, "opencode/opencode.jsonc")],
            &[(Variable("OPENCODE_CONFIG"), "")],
            &[(Variable("OPENCODE_CONFIG_DIR"), "opencode.json")],
            &[(Variable("OPENCODE_CONFIG_DIR"), "opencode.jsonc")],
        ],
        project_files: &["opencode.json", "opencode.jsonc"],
        sections: &[&["mcp"], &["mcp", "servers"]],
        ..DEFAULT
    },
    Client {
        id: "cline",
        user_files: &[
            &[
                (Variable("CLINE_MCP_SETTINGS_PATH"), ""),
                (Variable("CLINE_DATA_DIR"), "settings/cline_mcp_settings.json"),
                (Variable("CLINE_DIR"), "data/settings/cline_mcp_settings.json"),
                (Home, ".cline/data/settings/cline_mcp_settings.json"),
            ],
            &[(Application, "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json")],
        ],
        ..DEFAULT
    },
];

impl Client {
    /// Each as a base, which is taken literally, and a pattern below it.
    pub fn user_patterns(&self, paths: &Paths) -> Vec<(PathBuf, &'static str)> {
        let folder = |base: &Base| match base {
            Home => Some(paths.home.clone()),
            Application if cfg!(target_os = "macos") => Some(paths.home.join("Library/Application Support")),
            Config | Application => Some(paths.user_config.clone()),
            Variable(name) => variable(name).map(|value| paths.expand_home(&value)),
        };
        let first = |choices: &Choices| choices.iter().find_map(|(base, below)| Some((folder(base)?, *below)));
        self.user_files.iter().filter_map(first).collect()
    }

    pub fn project_patterns(&self, paths: &Paths) -> Vec<(PathBuf, &'static str)> {
        // OpenCode alone looks upwards, as far as the root of the repository.
        let to_root = paths.workspace.ancestors().position(|folder| folder.join(".git").exists());
        let levels = to_root.filter(|_| self.id == "opencode").unwrap_or(0) + 1;
        let folders = paths.workspace.ancestors().take(levels);
        folders.flat_map(|folder| self.project_files.iter().map(|&file| (folder.to_owned(), file))).collect()
    }
}

/// The files that a pattern names. Folders that were listed go into `listed`.
pub fn matching(base: PathBuf, pattern: &str, listed: &mut Vec<PathBuf>) -> Vec<PathBuf> {
    pattern.split('/').filter(|part| !part.is_empty()).fold(vec![base], |folders, part| {
        let Some(ending) = part.strip_prefix('*') else {
            return folders.into_iter().map(|folder| folder.join(part)).collect();
        };
        let entries = folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        let is_wanted = |name: &str| name.ends_with(ending) && !name.starts_with('.');
        let mut found: Vec<_> = entries
            .filter(|entry| entry.file_name().to_str().is_some_and(is_wanted))
            .map(|entry| entry.path())
            .collect();
        found.sort();
        listed.extend(folders);
        found
    })
}
