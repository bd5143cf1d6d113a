//! What discovery hands on: servers, and the entries that did not become one.

use std::path::PathBuf;

use serde_json::Value;

use super::auth::Auth;
use super::entry::Launch;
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
    /// On its way to `Discovery::unreadable_rules`.
    pub(super) unreadable_rules: Option<String>,
    pub secrets: Secrets,
    /// Variables that the entry names and the environment lacks.
    pub unset: Vec<String>,
    /// Variables of sandbook's that the server must not inherit.
    pub withheld: Vec<String>,
    /// For a server from the workspace's files.
    pub workspace_entry: Option<WorkspaceEntry>,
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
            unreadable_rules: None,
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
