//! What a sandbox may be given from outside.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum FileAccess {
    #[default]
    None,
    Read,
    Write,
}

/// The text inside is in the one spelling that `config::parse_grant` gives.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    Files(FileAccess),
    /// Staging, committing and branching in the workspace's repository. It does nothing without a files grant.
    Git,
    /// A distribution's name, or a glob of names.
    Package(String),
    /// `HOST[:PORT]`. Either part may be a glob.
    Host(String),
    /// A glob of `server.tool`. An agent's code may call these unasked, though they may destroy.
    Tool(String),
    /// `NAME@HOST[:PORT][?PARAMETER]`. Cells get a stand-in, and that host the value. It includes the host.
    Secret(String),
    /// The name of a variable whose value cells get.
    Env(String),
    /// A port of the host's loopback, which leads to a cell's server.
    Port(String),
}

/// Where a grant comes from, which also says how long it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantScope {
    Setting,
    Workspace,
    /// The person allowed it once: until the session ends.
    Session,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HeldGrant {
    pub grant: Grant,
    pub scope: GrantScope,
}

impl Grant {
    pub const KINDS: [&str; 8] = ["files", "git", "package", "host", "tool", "secret", "env", "port"];

    /// The word after `sandbook allow`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Files(_) => "files",
            Self::Git => "git",
            Self::Package(_) => "package",
            Self::Host(_) => "host",
            Self::Tool(_) => "tool",
            Self::Secret(_) => "secret",
            Self::Env(_) => "env",
            Self::Port(_) => "port",
        }
    }

    /// The word after the kind, which `git` lacks.
    pub fn what(&self) -> &str {
        match self {
            Self::Files(FileAccess::None) => "none",
            Self::Files(FileAccess::Read) => "read",
            Self::Files(FileAccess::Write) => "write",
            Self::Git => "",
            Self::Package(text) | Self::Host(text) | Self::Tool(text) => text,
            Self::Secret(text) | Self::Env(text) | Self::Port(text) => text,
        }
    }

    /// The name of the variable that it sets in the sandbox.
    pub fn variable(&self) -> Option<&str> {
        match self {
            Self::Secret(text) | Self::Env(text) => text.split('@').next(),
            _ => None,
        }
    }

    /// What it lets a cell do, to follow "may".
    pub fn meaning(&self) -> String {
        match self {
            Self::Files(FileAccess::None) => "use none of the workspace's files".into(),
            Self::Files(FileAccess::Read) => "read the workspace's files".into(),
            Self::Files(FileAccess::Write) => "read, change and delete the workspace's files".into(),
            Self::Git => "read git's history, and stage, commit and branch in your name".into(),
            Self::Package(name) => format!("install the package {name}"),
            Self::Host(host) => format!("exchange data with {host}"),
            Self::Tool(tools) => format!("call {tools} unasked, though it may destroy"),
            Self::Secret(text) => {
                let (name, host) = text.split_once('@').unwrap_or_default();
                format!("exchange data with {host}, and use {name} there without seeing it")
            }
            Self::Env(name) => format!("read the value of {name}, and send it to any granted host or tool"),
            Self::Port(port) => format!("serve http://localhost:{port} to this machine"),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.what() {
            "" => formatter.write_str(self.kind()),
            what => write!(formatter, "{} {what}", self.kind()),
        }
    }
}

impl fmt::Display for GrantScope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Setting => "by a setting",
            Self::Workspace => "for this workspace",
            Self::Session => "for this session",
        })
    }
}
