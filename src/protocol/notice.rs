//! What a session tells its peers.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grant::{Grant, HeldGrant};
use super::op::Query;
use super::script::ScriptNotice;
use crate::protocol::{CellId, Event, Image, Ranking, Report, Rule, ToolInfo};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {
    /// The events so far are the first `length` bytes of this journal.
    History {
        journal: PathBuf,
        length: u64,
    },
    Event(Event),
    Status(Status),
    Servers(Report),
    Message(String),
    /// To an agent, once for each submission. A screen gets one only when its cell was not accepted.
    Reply {
        cell: CellId,
        reply: Reply,
    },
    Asked(Question),
    /// The question has been answered, or no longer matters.
    Settled(u64),
    Names {
        id: u32,
        names: Vec<Name>,
    },
    Found(Query, Found),
    Script(ScriptNotice),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Found {
    Tools(Vec<ToolInfo>),
    Ranking(Ranking),
    Page { text: String, call: String },
    Logs { stderr: Vec<String>, protocol: Vec<String> },
    Diff(String),
    Nothing(String),
}

/// A variable, or a completion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Name {
    pub name: String,
    pub kind: String,
    /// Such as `3 items`.
    #[serde(default)]
    pub size: String,
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub sandbox: SandboxStatus,
    pub agents: Vec<String>,
    /// The agents whose cells wait for the person.
    pub paused: Vec<String>,
    pub screens: usize,
    pub cells: u64,
    pub busy: bool,
    /// When the running cell started, in milliseconds since 1970.
    pub running_since_ms: Option<u64>,
    /// What holds up the cells, other than their own code and calls, such as `resuming: cell 3 of 20`.
    pub waiting_for: Option<String>,
    pub rules: Arc<[RuleInForce]>,
    /// Each `server.tool` that the person has allowed for the session, where no grant could do that.
    pub allowed: Vec<String>,
    pub grants: Arc<[HeldGrant]>,
    pub demo: bool,
    /// Why the journal is not being written.
    pub journal_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleInForce {
    pub rule: Rule,
    /// Such as `the settings` or `an agent that has left`.
    pub origin: String,
    pub is_removable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum SandboxStatus {
    #[default]
    Stopped,
    Starting(String),
    Ready {
        label: String,
        python: String,
    },
    Failed(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub images: Vec<Image>,
    pub failed: bool,
}

impl Reply {
    pub fn failure(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: Vec::new(), failed: true }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub id: u64,
    pub cell: CellId,
    pub about: Subject,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    Approval {
        /// As `server.tool`.
        call: String,
        /// JSON, whole.
        arguments: String,
        /// Why the call waits, to follow "because".
        reason: String,
        /// What would let this tool's calls go. There is none against a rule, or in a service.
        grant: Option<Grant>,
    },
    /// The parameters of a server's `elicitation/create`.
    Form { server: String, params: Value },
    /// A cell's `input()` or `getpass()`. [`Op::Fill`](super::Op::Fill) answers it with a string.
    Input { prompt: String, is_password: bool },
    /// A paused agent's cell, to be allowed, amended or refused.
    Cell { author: String, source: String },
    /// Grants of one kind that a cell needs. [`Op::Allow`](super::Op::Allow) gives them.
    Grant { grants: Vec<Grant> },
    /// A variable that is granted and has no value. [`Op::Fill`](super::Op::Fill) gives it, as a string.
    Value { name: String },
}
