//! What discovery hands on: servers, how to reach them, and the entries that start sandbook.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::api_entry::ApiEntry;
use super::auth::Auth;
use super::rules::ToolRules;
use crate::clients::Client;
use crate::util::secrets::{self, Secrets};

#[derive(Clone, PartialEq)]
pub struct Spec {
    pub name: String,
    /// Names that other files give the same server.
    pub aliases: Vec<String>,
    /// The name in the file, if a different server has it.
    pub renamed_from: Option<String>,
    pub source: PathBuf,
    pub launch: Launch,
    pub auth: Auth,
    /// The tools that the user's clients switch off, ask about, guard or allow.
    pub rules: ToolRules,
    pub secrets: Secrets,
    /// Variables that the entry names and the environment lacks.
    pub unset: Vec<String>,
    /// Variables of sandbook's that the server must not inherit.
    pub withheld: Vec<String>,
    /// For a server from the workspace's files.
    pub workspace_entry: Option<WorkspaceEntry>,
}

/// How to reach a server. It holds secrets, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize)]
pub enum Launch {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String>, cwd: PathBuf },
    Remote { url: String, headers: BTreeMap<String, String>, sse_first: bool },
    Api(ApiEntry),
}

impl Launch {
    pub fn transport(&self) -> &'static str {
        match self {
            Self::Stdio { .. } => "stdio",
            Self::Remote { sse_first: true, .. } => "sse",
            Self::Remote { .. } => "http",
            Self::Api(_) => "openapi",
        }
    }

    /// What a client's list of allowed or denied addresses is compared with. `None` for a program.
    pub fn url(&self) -> Option<&str> {
        match self {
            Self::Stdio { .. } => None,
            Self::Remote { url, .. } => Some(url),
            Self::Api(api) => Some(api.base_url.as_ref().unwrap_or(&api.document)),
        }
    }

    pub fn is_same_server(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Remote { url, headers, .. }, Self::Remote { url: other_url, headers: other_headers, .. }) => {
                (url, headers) == (other_url, other_headers)
            }
            _ => self == other,
        }
    }

    /// Like [`Self::is_same_server`], whatever the variables, the folder and the headers.
    pub fn is_same_program(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Remote { url, .. }, Self::Remote { url: other_url, .. }) => url == other_url,
            (Self::Stdio { command, args, .. }, Self::Stdio { command: other_command, args: other_args, .. }) => {
                (command, args) == (other_command, other_args)
            }
            (Self::Api(_), Self::Api(_)) => self.url() == other.url(),
            _ => false,
        }
    }

    /// Whether this starts sandbook, which would then wait for itself.
    pub fn is_sandbook(&self) -> bool {
        let Self::Stdio { command, args, .. } = self else { return false };
        let is_named = |word: &str| {
            let name = word.trim_matches(['"', '\'']).rsplit('/').next().unwrap_or_default();
            // `uvx` and `pipx run` take a version after it.
            name.split(['@', '=', '>', '<', '~']).next() == Some("sandbook")
        };
        let words = || args.iter().flat_map(|argument| argument.split_whitespace());
        is_named(command)
            || std::fs::canonicalize(command)
                .is_ok_and(|path| crate::config::program_file().is_ok_and(|own| own == path))
            || (words().any(is_named) && words().any(|word| word == "--headless"))
    }
}

#[derive(Clone, PartialEq)]
pub struct WorkspaceEntry {
    pub written: Value,
    pub fingerprint: String,
    pub trusted: bool,
}

/// An entry with which a client starts sandbook.
pub struct Installed {
    pub client: &'static Client,
    pub source: String,
    pub name: String,
    pub entry: Value,
    pub launch: Launch,
    /// What the client's settings say of sandbook's own tools.
    pub rules: ToolRules,
    /// Where the client's own lists switch it off, if they do.
    pub banned_by: Option<String>,
}

impl Spec {
    pub fn new(name: &str, source: PathBuf, launch: Launch) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            renamed_from: None,
            source,
            launch,
            auth: Auth::default(),
            rules: ToolRules::default(),
            secrets: Secrets::default(),
            unset: Vec::new(),
            withheld: Vec::new(),
            workspace_entry: None,
        }
    }

    pub fn is_trusted(&self) -> bool {
        self.workspace_entry.as_ref().is_none_or(|entry| entry.trusted)
    }

    /// Its command line or its URL, for the person to read.
    pub fn command_line(&self) -> String {
        // Before a word is quoted, which could change a secret past recognition.
        let redact = |text: &String| secrets::known().redact(&self.secrets.redact(text));
        match &self.launch {
            Launch::Remote { url, .. } => redact(url),
            Launch::Api(api) => redact(&api.document),
            Launch::Stdio { command, args, .. } => {
                let mut words: Vec<_> = [command].into_iter().chain(args).map(redact).collect();
                for (index, flag) in args.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
                    if let Some(word) = words.get_mut(index + 2) {
                        *word = self.secrets.redact_value_of(flag, word);
                    }
                }
                shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
            }
        }
    }

    pub fn is_same_server(&self, other: &Self) -> bool {
        let helper = |spec: &Self| spec.auth.headers_helper.as_ref().map(|helper| helper.command.clone());
        self.launch.is_same_server(&other.launch) && helper(self) == helper(other)
    }
}
