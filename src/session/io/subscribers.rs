//! Who hears of what happens: first the journal, then the peers.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::Value;

use super::hiding::NoticeFilter;
use super::open_notebook::OpenNotebook;
use super::outputs::Outputs;
use crate::notebook::storage::journal::Journal;
use crate::protocol::{CellId, Event, NotebookRequest, Notice, Role, Status};
use crate::session::client::link::NoticeSender;
use crate::session::state::effects::{Dispatch, PeerId};
use crate::util::secrets;

/// What the journal's thread has to tell the session.
#[derive(Debug)]
pub enum Feedback {
    /// It fell too far behind.
    Dropped(PeerId),
    /// Why the journal is not being written, or `None` when it has caught up.
    JournalError(Option<String>),
}

struct Subscriber {
    role: Role,
    sender: NoticeSender,
    /// The cell whose events a script gets.
    followed: Option<CellId>,
    knows_of_journal_error: bool,
    /// Until the events before them are written.
    pending: Vec<Notice>,
    filter: NoticeFilter,
}

#[derive(Default)]
pub struct Subscribers {
    by_peer: BTreeMap<PeerId, Subscriber>,
    /// A replay has none.
    journal: Option<Journal>,
    journal_error: Option<String>,
    outputs: Outputs,
    /// Read from the journal when a cell first asks for it.
    notebook: Option<OpenNotebook>,
    status: Status,
    /// The last [`Event::SetUp`], which a notebook that a script writes needs for its replay.
    set_up: Option<Event>,
}

impl Subscribers {
    pub fn new(journal: Option<Journal>) -> Self {
        Self { journal, ..Self::default() }
    }

    pub fn outputs(&mut self) -> &mut Outputs {
        &mut self.outputs
    }

    /// To be called right after [`Self::commit`], so that the journal has every event.
    pub fn answer(&mut self, request: NotebookRequest, author: String) -> Result<Value> {
        let notebook = match (&mut self.notebook, &self.journal, &self.journal_error) {
            (Some(notebook), ..) => notebook,
            (None, _, Some(error)) => bail!("the notebook cannot be read. {error}"),
            (unread, Some(journal), None) => unread.insert(OpenNotebook::load(journal.path())?),
            (None, None, None) => bail!("a replay has no open notebook"),
        };
        let (value, edit) = notebook.answer(request)?;
        if let Some(edit) = edit {
            self.dispatch(Dispatch::Event { event: Event::EditedBy { author, edit }, known_to: None });
        }
        Ok(value)
    }

    /// To be called right after [`Self::commit`], so that a screen's history ends where its notices begin.
    pub fn subscribe(&mut self, peer: PeerId, role: Role, sender: NoticeSender) {
        let mut pending = Vec::new();
        if role == Role::Screen
            && let Some(journal) = &self.journal
        {
            pending.push(Notice::History { journal: journal.path().into(), length: journal.length() });
        }
        if role == Role::Script {
            pending.extend(self.set_up.clone().map(Notice::Event));
        }
        if role != Role::Agent {
            pending.push(Notice::Status(self.status.clone()));
        }
        self.by_peer.insert(
            peer,
            Subscriber {
                role,
                sender,
                followed: None,
                knows_of_journal_error: false,
                pending,
                filter: NoticeFilter::default(),
            },
        );
    }

    pub fn unsubscribe(&mut self, peer: PeerId) {
        self.by_peer.remove(&peer);
    }

    pub fn dispatch(&mut self, dispatch: Dispatch) {
        match dispatch {
            Dispatch::Event { event, known_to } => {
                if let Some(journal) = &mut self.journal {
                    journal.push(&event, &secrets::known());
                }
                if let Some(notebook) = &mut self.notebook {
                    notebook.apply(event.clone());
                }
                let is_set_up = matches!(event, Event::SetUp { .. });
                if is_set_up {
                    self.set_up = Some(event.clone());
                }
                let cell = event.cell();
                let is_recipient = |peer, subscriber: &Subscriber| match subscriber.role {
                    Role::Screen => known_to != Some(peer),
                    Role::Script if is_set_up => true,
                    _ => cell.is_some() && subscriber.followed == cell,
                };
                self.enqueue(is_recipient, || Notice::Event(event.clone().abridged()));
            }
            Dispatch::Tell(peer, notice) => {
                if let Some(subscriber) = self.by_peer.get_mut(&peer) {
                    subscriber.pending.push(notice);
                }
            }
            Dispatch::TellAll(role, notice) => self.enqueue(|_, subscriber| subscriber.role == role, || notice.clone()),
            Dispatch::Status(status) => {
                self.enqueue(|_, subscriber| subscriber.role != Role::Agent, || Notice::Status((*status).clone()));
                self.status = *status;
            }
            Dispatch::Follow(peer, cell) => {
                if let Some(subscriber) = self.by_peer.get_mut(&peer) {
                    subscriber.followed = Some(cell);
                }
            }
            Dispatch::Keep { number, text } => self.outputs.push(number, &text),
        }
    }

    fn enqueue(&mut self, is_recipient: impl Fn(PeerId, &Subscriber) -> bool, notice: impl Fn() -> Notice) {
        for (&peer, subscriber) in &mut self.by_peer {
            if is_recipient(peer, subscriber) {
                subscriber.pending.push(notice());
            }
        }
    }

    /// Writes the events, and only then lets the notices go: so a cell that was answered survives anything.
    pub fn commit(&mut self) -> Vec<Feedback> {
        let mut feedback = Vec::from_iter(self.write());
        let error = self.journal_error.as_deref();
        let dropped = self.by_peer.extract_if(.., |_, subscriber| !subscriber.deliver(error));
        feedback.extend(dropped.map(|(peer, _)| Feedback::Dropped(peer)));
        feedback
    }

    fn write(&mut self) -> Option<Feedback> {
        let journal = self.journal.as_mut()?;
        let error = journal.flush().err();
        if error.is_some() == self.journal_error.is_some() {
            return None;
        }
        self.journal_error = error.map(|error| {
            let warning =
                format!("This session is not being recorded in full: {} ({error:#})", journal.path().display());
            tracing::warn!("{warning}");
            warning
        });
        Some(Feedback::JournalError(self.journal_error.clone()))
    }
}

impl Subscriber {
    /// False if it can take no more.
    fn deliver(&mut self, journal_error: Option<&str>) -> bool {
        self.knows_of_journal_error &= journal_error.is_some();
        for mut notice in self.filter.hide(std::mem::take(&mut self.pending)) {
            if let (Notice::Reply { reply, .. }, Some(error)) = (&mut notice, journal_error)
                && !std::mem::replace(&mut self.knows_of_journal_error, true)
            {
                reply.text.insert_str(0, &format!("[{error}]\n"));
            }
            if !self.sender.send(notice) {
                return false;
            }
        }
        true
    }
}
