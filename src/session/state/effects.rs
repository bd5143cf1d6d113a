//! What the core wants done. Its parts only push these, so they run with no process, disk or socket.

use super::cells::undoing::FilesJob;
use crate::grants::GrantChange;
use crate::kernel::{Setup, Task};
use crate::protocol::{
    Answer, CellId, Event, GrantRequest, LookupRequest, NotebookRequest, Notice, PackageRequest, Query, Role, Status,
    StoreRequest, ToolCall,
};
use crate::sandbox::Access;

pub type PeerId = u32;
/// The kernel's number for a request.
pub type RequestId = u64;

#[derive(Debug)]
pub enum Effect {
    Dispatch(Dispatch),
    Command(Command),
    Work(Work),
}

/// For the journal and the peers, in order. No notice leaves before the events ahead of it are written.
#[derive(Debug)]
pub enum Dispatch {
    /// `known_to` has applied it already.
    Event {
        event: Event,
        known_to: Option<PeerId>,
    },
    Tell(PeerId, Notice),
    TellAll(Role, Notice),
    /// For screens and scripts, and for those who join later.
    Status(Box<Status>),
    /// A script is to get this cell's events.
    Follow(PeerId, CellId),
    /// More of a cell's whole output, for `runtime.output`.
    Keep {
        number: u64,
        text: String,
    },
}

/// For the kernel.
#[derive(Debug)]
pub enum Command {
    Start,
    Stop,
    /// A fresh Python in the same sandbox.
    Restart,
    SetUp(Setup),
    /// Mounts the workspace. The commands after it wait, and a `Run` among them is dropped if it fails.
    Share {
        access: Access,
        has_git_grant: bool,
        /// Of the cell, for the record of its changes.
        number: u64,
    },
    Run {
        number: u64,
        task: Task,
    },
    Interrupt {
        number: u64,
    },
    /// For a script's standard input.
    Input {
        number: u64,
        bytes: Vec<u8>,
    },
    Undo,
    Inspect {
        id: u64,
        path: Vec<String>,
        prefix: Option<String>,
    },
    Answer(RequestId, Answer),
}

/// Whatever may take time. Its result comes back as another input.
#[derive(Debug)]
pub enum Work {
    /// Reads again the files that a cell depends on.
    Prepare,
    LoadJournal(ResumeSource),
    Grants(GrantChange),
    Explore(PeerId, Query),
    /// An undo, a redo or a diff.
    Files(FilesJob),
    Start(RequestId, Job),
    Abort(RequestId),
}

#[derive(Debug)]
pub enum Job {
    /// Finds the tool and binds the arguments, which may start its server.
    Resolve {
        call: Box<ToolCall>,
        is_tool: bool,
    },
    /// Sends the call that was resolved under this id.
    Send,
    LookUp(LookupRequest),
    Store(StoreRequest),
    Grant(GrantRequest),
    Package(PackageRequest),
    Notebook {
        request: NotebookRequest,
        author: String,
    },
    ReadOutput {
        number: u64,
        start: i64,
        limit: usize,
    },
}

/// Which journal to resume.
#[derive(Clone, Debug, PartialEq)]
pub enum ResumeSource {
    /// The workspace's last session, or the last of this one's name.
    Last,
    /// Part of an id, or a name.
    Chosen(String),
    /// This session's own, in a fresh Python.
    Own,
}

#[derive(Default)]
pub struct Effects(Vec<Effect>);

impl Effects {
    pub fn emit(&mut self, event: Event) {
        self.dispatch(Dispatch::Event { event, known_to: None });
    }

    pub fn tell(&mut self, peer: PeerId, notice: Notice) {
        self.dispatch(Dispatch::Tell(peer, notice));
    }

    pub fn tell_screens(&mut self, notice: Notice) {
        self.dispatch(Dispatch::TellAll(Role::Screen, notice));
    }

    pub fn dispatch(&mut self, dispatch: Dispatch) {
        self.0.push(Effect::Dispatch(dispatch));
    }

    pub fn command(&mut self, command: Command) {
        self.0.push(Effect::Command(command));
    }

    pub fn work(&mut self, work: Work) {
        self.0.push(Effect::Work(work));
    }

    pub fn take(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.0)
    }

    /// Takes the effects, and gives the notices among them that are for single peers.
    #[cfg(test)]
    pub fn take_notices(&mut self) -> Vec<Notice> {
        let notice = |effect| match effect {
            Effect::Dispatch(Dispatch::Tell(_, notice)) => Some(notice),
            _ => None,
        };
        self.take().into_iter().filter_map(notice).collect()
    }
}
