//! What a peer asks of a session, in this process or over its socket.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grant::Grant;
use super::script::{Invocation, RawBytes};
use crate::protocol::{CellId, ChangedTool, Decision, Edit, Event, Rule, UndoRequest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Gets the replies to its own cells.
    Agent,
    /// Gets every event.
    Screen,
    /// Gets the status and the events of its own cells, which end when it leaves. It is never asked anything.
    Script,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub role: Role,
    pub rules: Rules,
    /// The last session's variables are to come back, unless this one has begun.
    #[serde(default)]
    pub resume: bool,
}

/// Only what the user set, so that one process's defaults never override another's settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub calls: Vec<Rule>,
    pub max_calls: Option<usize>,
    pub timeout: Option<Duration>,
    pub max_timeout: Option<Duration>,
    pub reply_within: Option<Duration>,
    /// From a service, which may use no others.
    pub only_grants: Option<Vec<Grant>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Op {
    /// Gives the client's name, for the status line.
    Introduce(String),
    Run(Submission),
    Cancel(CellId),
    /// More of the standard input of the sender's script. Empty at its end.
    Input(RawBytes),
    /// Stops the running cell, and drops the sender's waiting ones.
    Interrupt,
    Undo(UndoRequest),
    Restart,
    /// The sender has applied it already, so only the others hear of it.
    Edit(Edit),
    /// Work done outside the kernel that is to show as a cell.
    Report(Event),
    Decide {
        question: u64,
        decision: Decision,
    },
    /// The decision also stands for the cell's other calls of that tool.
    DecideForCell {
        question: u64,
        decision: Decision,
    },
    /// Refuses one question, or with `None` all that wait and their cells' later calls of those tools. The agent
    /// hears the reason.
    Refuse {
        question: Option<u64>,
        reason: Option<String>,
    },
    /// Answers a form. `None` declines.
    Fill {
        question: u64,
        content: Option<Value>,
    },
    /// While an agent is paused, each of its cells waits as a question.
    Pause {
        agent: String,
        is_paused: bool,
    },
    /// Lets a paused agent's cell run, with this code in place of its own.
    Amend {
        question: u64,
        source: String,
    },
    /// For the rest of the session.
    AddRule(Rule),
    RemoveRule(Rule),
    /// Takes back that this `server.tool` was allowed for the session.
    AskAgain(String),
    /// For the session, or remembered for the workspace. It also answers the questions that wait for these grants.
    Allow {
        grants: Vec<Grant>,
        remember: bool,
    },
    Revoke(Grant),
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
    /// After this, an agent gets the output so far, and the cell goes on.
    pub wait: Option<Duration>,
    pub kind: SubmissionKind,
    /// For a script.
    pub invocation: Option<Invocation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum SubmissionKind {
    #[default]
    Single,
    /// It is dropped if one of the sender's cells before it fails.
    Chained,
    /// Of a notebook under `sandbook run`. All its output is streamed, however long.
    Job,
    /// Its calls are answered from the record.
    Replay,
    Agent {
        /// The sender can put an approval to its user.
        can_ask: bool,
        /// The sender's next request comes as another peer, so it is known by `author` alone.
        is_stateless: bool,
    },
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
    /// What the cell of this number did to one file, or to all.
    Diff {
        number: u64,
        path: Option<String>,
    },
    /// Accepts a tool in the form that the person was shown.
    Trust(ChangedTool),
}
