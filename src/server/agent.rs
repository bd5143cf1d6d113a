//! A session as an agent uses it: send code, get a reply. It outlives the session that it began in.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::protocol::{CellId, Decision, Notice, Op, Question, Reply, Submission};
use crate::registry::Registry;
use crate::session::Link;
use crate::util::locked;

const LOST_BEFORE: &str = "[The session that held the variables has closed, so they were lost. This is a new one.]\n";
const LOST_DURING: &str =
    "The session closed while this cell ran, and all variables were lost. Calls that it made may have taken effect.";

/// Each running cell's listener. `None` once the session has gone.
type Listeners = Arc<Mutex<Option<HashMap<CellId, mpsc::UnboundedSender<Update>>>>>;

pub enum Update {
    Asked(OpenQuestion),
    Replied(Reply),
}

/// A question for the client's user. Dropped without an answer, it counts as having nobody to ask.
pub struct OpenQuestion {
    question: Question,
    ops: mpsc::WeakUnboundedSender<Op>,
    settled: CancellationToken,
}

pub struct Agent {
    registry: Arc<Registry>,
    /// `None` is the default session.
    session_name: Option<String>,
    link: tokio::sync::Mutex<Option<Arc<AgentLink>>>,
}

struct AgentLink {
    ops: mpsc::UnboundedSender<Op>,
    listeners: Listeners,
    has_variables: AtomicBool,
    /// What the first reply starts with.
    preface: Mutex<&'static str>,
    _routing: AbortOnDropHandle<()>,
}

/// One cell on its way. Dropping it before the reply cancels the cell.
pub struct SubmittedCell {
    cell: CellId,
    link: Arc<AgentLink>,
    updates: mpsc::UnboundedReceiver<Update>,
}

impl Agent {
    pub fn new(registry: Arc<Registry>, session_name: Option<String>) -> Self {
        Self { registry, session_name, link: Default::default() }
    }

    async fn link(&self) -> Result<Arc<AgentLink>> {
        let mut slot = self.link.lock().await;
        if let Some(link) = slot.as_ref().filter(|link| locked(&link.listeners).is_some()) {
            return Ok(link.clone());
        }
        let Link { ops, notices } = self.registry.link_agent(self.session_name.as_deref()).await?;
        let listeners = Arc::new(Mutex::new(Some(HashMap::new())));
        let lost_variables = slot.as_ref().is_some_and(|link| link.has_variables.load(Ordering::Relaxed));
        let link = AgentLink {
            has_variables: AtomicBool::new(false),
            preface: Mutex::new(if lost_variables { LOST_BEFORE } else { "" }),
            _routing: AbortOnDropHandle::new(tokio::spawn(route_notices(notices, ops.downgrade(), listeners.clone()))),
            listeners,
            ops,
        };
        Ok(slot.insert(link.into()).clone())
    }

    pub async fn ops(&self) -> Result<mpsc::UnboundedSender<Op>> {
        Ok(self.link().await?.ops.clone())
    }

    pub async fn send(&self, op: Op) -> Result<()> {
        Ok(self.ops().await?.send(op)?)
    }

    pub async fn run(&self, submission: Submission) -> Result<SubmittedCell> {
        let link = self.link().await?;
        let cell = submission.cell;
        let (listener, updates) = mpsc::unbounded_channel();
        locked(&link.listeners).as_mut().map(|listeners| listeners.insert(cell, listener));
        let _ = link.ops.send(Op::Run(submission));
        Ok(SubmittedCell { cell, link, updates })
    }
}

async fn route_notices(mut notices: mpsc::Receiver<Notice>, ops: mpsc::WeakUnboundedSender<Op>, listeners: Listeners) {
    let mut open = HashMap::new();
    while let Some(notice) = notices.recv().await {
        let (cell, update) = match notice {
            Notice::Reply { cell, reply } => (cell, Update::Replied(reply)),
            Notice::Asked(question) => {
                let settled = CancellationToken::new();
                open.insert(question.id, settled.clone().drop_guard());
                (question.cell, Update::Asked(OpenQuestion { question, ops: ops.clone(), settled }))
            }
            Notice::Settled(id) => {
                open.remove(&id);
                continue;
            }
            _ => continue,
        };
        if let Some(listener) = locked(&listeners).as_ref().and_then(|listeners| listeners.get(&cell)) {
            let _ = listener.send(update);
        }
    }
    locked(&listeners).take();
}

impl OpenQuestion {
    pub fn question(&self) -> &Question {
        &self.question
    }

    /// Whether it no longer needs an answer.
    pub fn is_settled(&self) -> bool {
        self.settled.is_cancelled()
    }

    pub async fn settled(&self) {
        self.settled.cancelled().await;
    }

    pub fn answer(&self, op: Op) {
        if let Some(ops) = self.ops.upgrade() {
            let _ = ops.send(op);
        }
        self.settled.cancel();
    }
}

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        if !self.is_settled() {
            self.answer(Op::Decide { question: self.question.id, decision: Decision::Unattended });
        }
    }
}

impl SubmittedCell {
    /// Safe to cancel.
    pub async fn next(&mut self) -> Update {
        let update = self.updates.recv().await;
        self.link.has_variables.store(update.is_some(), Ordering::Relaxed);
        match update {
            Some(Update::Replied(mut reply)) => {
                self.forget();
                reply.text.insert_str(0, std::mem::take(&mut locked(&self.link.preface)));
                Update::Replied(reply)
            }
            Some(asked) => asked,
            None => Update::Replied(Reply::failure(LOST_DURING)),
        }
    }

    /// True if the reply was still due.
    fn forget(&self) -> bool {
        locked(&self.link.listeners).as_mut().is_some_and(|listeners| listeners.remove(&self.cell).is_some())
    }
}

impl Drop for SubmittedCell {
    fn drop(&mut self) {
        if self.forget() {
            let _ = self.link.ops.send(Op::Cancel(self.cell));
        }
    }
}
