//! What the kernel says. All of it is untrusted.

use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use serde::Deserialize;

use super::tunnel::Tunnel;
use super::wire::{self, Frame};
use super::workspace::FileError;
use crate::protocol::{Display, Name, Names, RawBytes, ScriptNotice};
use crate::util::text;

const MAX_NOTES: usize = 20;
const MAX_NOTE_LENGTH: usize = 500;

pub enum Message {
    /// A worker is up, with this version of Python.
    Ready(String),
    Output {
        number: u64,
        bytes: Bytes,
    },
    /// A `Request` as JSON, which is parsed apart so that a bad one fails alone.
    Request {
        id: u64,
        json: Bytes,
    },
    Script {
        number: u64,
        notice: ScriptNotice,
    },
    /// A connection to the proxy or to a host, or why one was turned away.
    Connected(Result<Tunnel>),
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
    /// `None` if there was nothing to go back to.
    Undone(Option<Rollback>),
    Inspected {
        id: u64,
        names: Vec<Name>,
    },
}

#[derive(Deserialize)]
pub struct Done {
    pub shown: Vec<Display>,
    pub error: Option<Exception>,
    #[serde(default)]
    pub names: Names,
    pub trouble: Option<FileError>,
    pub clock_and_random: Option<Arc<str>>,
    #[serde(default)]
    pub has_unrecorded_values: bool,
}

#[derive(Default, Deserialize)]
pub struct Exception {
    pub name: String,
    pub traceback: String,
    /// The traceback's last line offers to install it.
    pub missing_module: Option<String>,
}

#[derive(Deserialize)]
pub struct Death {
    /// An exit code, or a signal's number negated.
    pub status: i32,
    /// The supervisor killed it for ignoring interrupts.
    pub forced: bool,
    pub rollback: Rollback,
}

/// What the checkpoint that took over has restored.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rollback {
    /// The last cell that the variables now contain. 0 means none.
    pub restored: u64,
    notes: Vec<String>,
    obstacle: Option<String>,
}

#[derive(Deserialize)]
struct Undone {
    rollback: Rollback,
}

impl Rollback {
    /// Why the checkpoint must not be used, if it must not.
    pub fn obstacle(&self) -> Option<String> {
        self.obstacle.as_ref().map(|reason| text::shorten(&text::one_line(reason), MAX_NOTE_LENGTH))
    }

    /// An item of a list, on a new line, for each thing that is not as it was.
    pub fn lines(&self) -> String {
        let line = |note: &String| format!("\n- {}", text::shorten(&text::one_line(note), MAX_NOTE_LENGTH));
        let mut lines: String = self.notes.iter().take(MAX_NOTES).map(line).collect();
        if self.notes.len() > MAX_NOTES {
            lines += &format!("\n- and {} more", self.notes.len() - MAX_NOTES);
        }
        lines
    }
}

impl Message {
    pub fn parse(Frame { kind, id, payload }: Frame) -> Result<Self> {
        Ok(match kind {
            wire::READY => Self::Ready(text::shorten(&String::from_utf8_lossy(&payload), 20)),
            wire::OUTPUT => Self::Output { number: id, bytes: payload },
            wire::ERROR_OUTPUT => {
                Self::Script { number: id, notice: ScriptNotice::ErrorOutput(RawBytes(payload.into())) }
            }
            wire::INPUT_WANTED => Self::Script { number: id, notice: ScriptNotice::InputWanted },
            wire::EXITED => {
                Self::Script { number: id, notice: ScriptNotice::Exited(serde_json::from_slice(&payload)?) }
            }
            wire::REQUEST => Self::Request { id, json: payload },
            wire::CANCEL => Self::Cancel { id },
            wire::DONE => Self::Done { number: id, done: serde_json::from_slice(&payload)? },
            wire::DIED => Self::Died { number: id, death: serde_json::from_slice(&payload)? },
            wire::UNDONE => {
                Self::Undone(serde_json::from_slice::<Option<Undone>>(&payload)?.map(|undone| undone.rollback))
            }
            wire::INSPECTED => Self::Inspected { id, names: serde_json::from_slice(&payload)? },
            _ => bail!("it sent a message of the unknown kind {kind}"),
        })
    }
}
