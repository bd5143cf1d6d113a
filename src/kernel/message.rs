//! What the kernel says. All of it is untrusted.

use anyhow::{Result, bail};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::wire::{self, Frame};

pub enum Message {
    /// A worker is up, with this version of Python.
    Ready(String),
    Output {
        number: u64,
        bytes: Bytes,
    },
    /// A [`Request`] as JSON, which is parsed apart so that a bad one fails alone.
    Request {
        id: u64,
        json: Bytes,
    },
    Cancel {
        id: u64,
    },
    Done {
        number: u64,
        done: Done,
    },
    /// `number` is 0 if no cell was running.
    Died {
        number: u64,
        death: Death,
    },
    /// The last cell that the variables now contain, if there was anything to go back to.
    Undone(Option<u64>),
    Inspected {
        id: u64,
        names: Vec<Name>,
    },
}

#[derive(Deserialize)]
pub struct Done {
    pub shown: Vec<Display>,
    pub error: Option<Exception>,
}

#[derive(Deserialize)]
pub struct Exception {
    pub name: String,
    pub traceback: String,
}

#[derive(Deserialize)]
pub struct Death {
    /// An exit code, or a signal's number negated.
    pub status: i32,
    /// The supervisor killed it for ignoring interrupts.
    pub forced: bool,
    /// The last cell that the variables now contain. 0 means none.
    pub restored: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Display {
    Value { text: String, data: Option<String> },
    Image { data: String, mime_type: Option<String> },
}

/// A variable, or a completion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Name {
    pub name: String,
    pub kind: String,
    pub detail: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Call(ToolCall),
    Servers {},
    ServerNames {},
    DescribeServer {
        server: String,
    },
    Search {
        query: String,
        limit: usize,
    },
    ListTools {
        server: String,
    },
    Docs {
        server: String,
        tool: Option<String>,
    },
    /// What `help`, `dir` and `inspect.signature` need.
    Manual {
        server: String,
        tool: Option<String>,
    },
    ListResources {
        server: String,
    },
    ReadResource {
        server: String,
        uri: String,
    },
    ListPrompts {
        server: String,
    },
    GetPrompt {
        server: String,
        name: String,
        arguments: Map<String, Value>,
    },
    Memory(MemoryRequest),
    SaveTool {
        name: String,
        source: String,
    },
    SaveFile {
        name: String,
        data: String,
    },
    Output {
        cell: u64,
        start: i64,
        limit: usize,
    },
    Show {
        shown: Display,
    },
}

/// A call as the cell spelled it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    pub server: String,
    pub tool: String,
    pub args: Vec<Value>,
    pub kwargs: Map<String, Value>,
    /// Arguments that the schema lacks are passed on.
    #[serde(default)]
    pub lenient: bool,
    #[serde(default)]
    pub raw: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryRequest {
    Save { key: String, value: Value, expected_revision: Option<u64> },
    Load { key: String },
    Delete { key: String },
    Info { key: String },
    List {},
}

impl Message {
    pub fn parse(Frame { kind, id, payload }: Frame) -> Result<Self> {
        Ok(match kind {
            wire::READY => Self::Ready(crate::text::shorten(&String::from_utf8_lossy(&payload), 20)),
            wire::OUTPUT => Self::Output { number: id, bytes: payload },
            wire::REQUEST => Self::Request { id, json: payload },
            wire::CANCEL => Self::Cancel { id },
            wire::DONE => Self::Done { number: id, done: serde_json::from_slice(&payload)? },
            wire::DIED => Self::Died { number: id, death: serde_json::from_slice(&payload)? },
            wire::UNDONE => Self::Undone(serde_json::from_slice(&payload)?),
            wire::INSPECTED => Self::Inspected { id, names: serde_json::from_slice(&payload)? },
            _ => bail!("it sent a message of the unknown kind {kind}"),
        })
    }
}
