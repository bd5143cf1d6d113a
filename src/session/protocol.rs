//! What goes into a session and what comes out, in this process or over its socket.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;

use super::Rules;
use crate::kernel::Name;
use crate::notebook::{CellId, Decision, Edit, Event, Image};
use crate::upstream::{Report, ToolInfo};

/// A peer that falls this far behind is dropped, and may join again.
pub const MAX_UNREAD: usize = 50_000;

/// One peer's connection to a session. Dropping it leaves.
pub struct Link {
    pub ops: mpsc::UnboundedSender<Op>,
    pub notices: mpsc::Receiver<Notice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Gets the replies to its own cells, which end when it leaves.
    Agent,
    /// Gets every event.
    Screen,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub role: Role,
    pub rules: Rules,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Op {
    /// Gives the client's name, for the status line.
    Introduce(String),
    Run(Submission),
    Cancel(CellId),
    /// Stops the running cell, and drops the sender's waiting ones.
    Interrupt,
    Undo,
    Restart,
    /// The sender has applied it already, so only the others hear of it.
    Edit(Edit),
    /// Work done outside the kernel that is to show as a cell.
    Report(Event),
    Decide {
        question: u64,
        decision: Decision,
    },
    /// Answers a form. `None` declines.
    Fill {
        question: u64,
        content: Option<Value>,
    },
    /// Names in the kernel: completions after `path`, or without a prefix, the variables.
    Inspect {
        id: u32,
        path: Vec<String>,
        prefix: Option<String>,
    },
    Explore(Query),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Submission {
    pub cell: CellId,
    pub source: String,
    pub author: String,
    pub timeout: Option<Duration>,
    /// The sender can put an approval to its user.
    pub can_ask: bool,
    /// It is dropped if one of the sender's cells before it fails.
    pub chained: bool,
    /// All output is streamed, however long.
    pub streams_all: bool,
    /// In a replay: calls are answered from the record.
    pub from_record: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Query {
    /// Reads changed config files.
    Refresh,
    Tools {
        server: String,
    },
    Search(String),
    Page {
        server: String,
        tool: String,
    },
    Logs {
        server: String,
    },
    Reconnect {
        server: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Found {
    Tools(Vec<ToolInfo>),
    Page { text: String, call: String },
    Logs { stderr: Vec<String>, protocol: Vec<String> },
    Nothing(String),
}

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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub sandbox: SandboxStatus,
    pub agents: Vec<String>,
    pub screens: usize,
    pub cells: u64,
    pub busy: bool,
    pub demo: bool,
    /// Why the journal is not being written.
    pub journal_error: Option<String>,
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
    /// `call` is `server.tool`, and `arguments` is JSON, whole.
    Approval { call: String, arguments: String },
    /// The parameters of a server's `elicitation/create`.
    Form { server: String, params: Value },
}
