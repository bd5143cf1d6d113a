//! The thread that owns the [`Subscribers`], so that the session never waits for a disk.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{Notify, oneshot};

use super::subscribers::{Feedback, Subscribers};
use crate::protocol::Event;
use crate::session::client::link;
use crate::session::state::effects::Dispatch;

/// Past this, the session stops reading its kernel until the disk has caught up.
const MAX_BACKLOG: usize = 16 << 20;
const MAX_BATCH: usize = 1 << 20;
/// Events that nobody waits for gather this long, which spares each call a wake-up.
const BATCH_DELAY: Duration = Duration::from_millis(2);
/// After this much work and then this long a rest, freed memory goes back to the system.
const BYTES_BEFORE_TRIM: usize = 1 << 20;
const IDLE_BEFORE_TRIM: Duration = Duration::from_millis(300);
const OVERHEAD: usize = 300;

enum Message {
    Dispatch(Vec<Dispatch>),
    /// Runs once everything before it is committed.
    Apply(Box<dyn FnOnce(&mut Subscribers) + Send>),
    Close(oneshot::Sender<()>),
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    shrunk: Notify,
}

#[derive(Clone)]
pub struct Writer {
    messages: mpsc::Sender<(Message, usize)>,
    thread: Thread,
    backlog: Arc<Backlog>,
}

impl Writer {
    pub fn start(subscribers: Subscribers, feedback: impl Fn(Feedback) + Send + 'static) -> Result<Self> {
        let (messages, incoming) = mpsc::channel();
        let backlog = Arc::<Backlog>::default();
        let shared = backlog.clone();
        let thread = thread::Builder::new()
            .name("journal".into())
            .spawn(move || work(subscribers, &incoming, &shared, feedback));
        Ok(Self { messages, thread: thread.context("cannot start a thread")?.thread().clone(), backlog })
    }

    pub fn dispatch(&self, dispatches: Vec<Dispatch>) {
        if dispatches.is_empty() {
            return;
        }
        let size = dispatches.iter().map(|dispatch| size_of(dispatch) + OVERHEAD).sum();
        let is_urgent = size >= MAX_BATCH || dispatches.iter().any(is_awaited);
        self.send(Message::Dispatch(dispatches), size);
        if is_urgent {
            self.thread.unpark();
        }
    }

    pub fn apply(&self, action: impl FnOnce(&mut Subscribers) + Send + 'static) {
        self.send(Message::Apply(Box::new(action)), 0);
    }

    /// Like [`Self::apply`], with a result.
    pub fn ask<T: Send + 'static, F: FnOnce(&mut Subscribers) -> T + Send + 'static>(
        &self,
        action: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (answer, answered) = oneshot::channel();
        self.apply(|subscribers| drop(answer.send(action(subscribers))));
        self.thread.unpark();
        async { answered.await.context("the session has ended") }
    }

    fn send(&self, message: Message, size: usize) {
        self.backlog.bytes.fetch_add(size + OVERHEAD, Ordering::Relaxed);
        let _ = self.messages.send((message, size + OVERHEAD));
    }

    pub fn is_behind(&self) -> bool {
        self.backlog.bytes.load(Ordering::Relaxed) > MAX_BACKLOG
    }

    pub async fn progressed(&self) {
        self.backlog.shrunk.notified().await;
    }

    /// Returns when all is written and delivered, and the journal is closed.
    pub async fn close(&self) {
        let (closing, closed) = oneshot::channel();
        self.send(Message::Close(closing), 0);
        self.thread.unpark();
        let _ = closed.await;
    }
}

fn size_of(dispatch: &Dispatch) -> usize {
    match dispatch {
        Dispatch::Event { event, .. } => event.size(),
        Dispatch::Tell(_, notice) | Dispatch::TellAll(_, notice) => link::size_of(notice),
        Dispatch::Keep { text, .. } => text.len(),
        Dispatch::Follow(..) | Dispatch::Status(_) => 0,
    }
}

fn is_awaited(dispatch: &Dispatch) -> bool {
    matches!(dispatch, Dispatch::Tell(..) | Dispatch::Event { event: Event::Finished { .. }, .. })
}

fn work(
    mut subscribers: Subscribers,
    incoming: &mpsc::Receiver<(Message, usize)>,
    backlog: &Backlog,
    feedback: impl Fn(Feedback),
) {
    let commit = |subscribers: &mut Subscribers| subscribers.commit().into_iter().for_each(&feedback);
    let mut bytes_since_trim = 0;
    while let Some(first) = wait(incoming, &mut bytes_since_trim) {
        let mut batch = 0;
        for (message, size) in std::iter::once(first).chain(incoming.try_iter()) {
            match message {
                Message::Dispatch(dispatches) => {
                    for dispatch in dispatches {
                        subscribers.dispatch(dispatch);
                    }
                }
                Message::Apply(action) => {
                    commit(&mut subscribers);
                    action(&mut subscribers);
                }
                Message::Close(_closing) => {
                    commit(&mut subscribers);
                    return drop(subscribers);
                }
            }
            batch += size;
            if batch >= MAX_BATCH {
                break;
            }
        }
        commit(&mut subscribers);
        bytes_since_trim += batch;
        if backlog.bytes.fetch_sub(batch, Ordering::Relaxed) > MAX_BACKLOG {
            backlog.shrunk.notify_one();
        }
        if batch < MAX_BATCH {
            thread::park_timeout(BATCH_DELAY);
        }
    }
}

fn wait<T>(incoming: &mpsc::Receiver<T>, bytes_since_trim: &mut usize) -> Option<T> {
    if *bytes_since_trim >= BYTES_BEFORE_TRIM {
        if let Ok(message) = incoming.recv_timeout(IDLE_BEFORE_TRIM) {
            return Some(message);
        }
        *bytes_since_trim = 0;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it takes no pointer, and glibc allows it on any thread.
        unsafe {
            libc::malloc_trim(0);
        }
    }
    incoming.recv().ok()
}
