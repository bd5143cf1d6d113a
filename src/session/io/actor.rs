//! The session's task. It feeds the core, and hands the core's effects to those who can wait for them.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::stream::{self, BoxStream, SelectAll};
use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::{JoinError, spawn_blocking};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::archive::Archive;
use super::explore;
use super::jobs::{Jobs, Services};
use super::kernel_link::KernelLink;
use super::preparer::Preparer;
use super::store::Store;
use super::subscribers::{Feedback, Subscribers};
use super::undoing::SessionFiles;
use super::writer::Writer;
use crate::config::search_path;
use crate::grants::{self, GrantClient, Packages};
use crate::kernel::Setup;
use crate::notebook::storage::journal::Journal;
use crate::notebook::storage::stored;
use crate::protocol::{Hello, Notice, Op, Query, Role, SandboxStatus, Status};
use crate::session::client::link::NoticeSender;
use crate::session::client::resources::Resources;
use crate::session::state::calls::policy::{Defaults, Policy};
use crate::session::state::cells::SessionOptions;
use crate::session::state::cells::undoing::FilesOutcome;
use crate::session::state::core::{Core, Input};
use crate::session::state::effects::{Dispatch, Effect, PeerId, Work};
use crate::session::state::grants::Grants;
use crate::session::state::resume::record::Record;
use crate::tools::Servers;

/// Every session has the same, so that `%resume` needs no new Python. A replay takes the one on record.
pub const HASH_SEED: u32 = 1;

pub struct NewPeer {
    pub hello: Hello,
    pub ops: mpsc::UnboundedReceiver<Op>,
    pub notices: mpsc::Sender<Notice>,
}

pub enum Kind {
    /// With its name.
    Live(Option<String>),
    /// It has no journal, and changes nothing that is stored.
    Replay { record: Record, setup: Setup, hash_seed: Option<u32> },
}

enum Wakeup {
    NewPeer(NewPeer),
    Input(Input),
    Feedback(Feedback),
    Sandbox,
}

pub struct Actor {
    core: Core,
    kernel: KernelLink,
    jobs: Jobs,
    writer: Writer,
    /// In one set, these are polled only when they wake, and cost the calls nothing.
    wakeups: SelectAll<BoxStream<'static, Wakeup>>,
    peers: PeerChannels,
    archive: Arc<Archive>,
    files: SessionFiles,
    publisher: StatusPublisher,
}

struct PeerChannels {
    last_id: PeerId,
    /// For the explorer's answers, which need no order.
    notices: HashMap<PeerId, mpsc::WeakSender<Notice>>,
    screen_came: Arc<Notify>,
    _reporting: AbortOnDropHandle<()>,
}

/// Where the status is published, with the parts of it that the core does not know.
struct StatusPublisher {
    status: watch::Sender<Status>,
    sandbox: watch::Receiver<SandboxStatus>,
    journal_error: Option<String>,
    is_demo: bool,
}

impl Actor {
    pub fn new(
        resources: Resources,
        kind: Kind,
        status: watch::Sender<Status>,
        stopping: CancellationToken,
    ) -> Result<Self> {
        let Resources { settings, upstream, search, backends } = resources;
        let workspace = settings.workspace_state();
        let id = stored::new_id();
        let store = Store { session: stored::folder(&workspace).join(&id), workspace: workspace.clone() };
        let (name, record, setup, hash_seed) = match kind {
            Kind::Live(name) => (name, None, None, HASH_SEED),
            Kind::Replay { record, setup, hash_seed } => {
                (None, Some(record), Some(setup), hash_seed.unwrap_or(HASH_SEED))
            }
        };
        let is_live = record.is_none();
        let archive = Arc::new(Archive::new(&workspace, &id, name.as_deref()));
        let journal = is_live.then(|| Journal::new(&store.session, &settings.paths.workspace, name));
        if is_live {
            let paths = settings.paths.clone();
            spawn_blocking(move || search_path::remember(&paths));
            spawn_blocking(move || stored::prune(&workspace));
        }

        let (send_feedback, feedback) = mpsc::unbounded_channel();
        let (asker, elicitations) = mpsc::unbounded_channel();
        let writer = Writer::start(Subscribers::new(journal), move |feedback| drop(send_feedback.send(feedback)))?;
        let (gate, grant_messages) = GrantClient::new(grants::Store::of(&settings.paths));
        gate.variables().add_names(&settings.grants.granted);
        let kernel = KernelLink::new(
            settings.clone(),
            backends,
            gate.clone(),
            hash_seed,
            is_live.then(|| archive.clone()),
            stopping.clone(),
        );
        let preparer = Arc::new(Preparer::new(upstream.clone(), store.clone(), gate.clone(), setup));
        let defaults =
            Defaults { timeout: settings.timeout, max_timeout: settings.max_timeout, max_calls: settings.max_calls };
        let options = SessionOptions {
            hash_seed,
            memory: settings.sandbox.memory,
            timeout: settings.timeout,
            is_replay: !is_live,
            has_writable_mount: settings.sandbox.mounts.iter().any(|mount| mount.writable),
        };
        let screen_came = Arc::<Notify>::default();
        let reporting = report_servers(upstream.clone(), writer.clone(), status.subscribe(), screen_came.clone());
        Ok(Self {
            core: Core::new(
                Policy::new(settings.rules(), defaults),
                Grants::new(&settings),
                options,
                record,
                settings.demo,
            ),
            wakeups: stream::select_all([
                stopping.cancelled_owned().map(|()| Wakeup::Input(Input::End)).into_stream().boxed(),
                received(elicitations, |elicitation| Wakeup::Input(Input::Elicited(elicitation))).boxed(),
                received(grant_messages, |message| Wakeup::Input(Input::Gate(message))).boxed(),
                received(feedback, Wakeup::Feedback).boxed(),
                changes(kernel.status()).boxed(),
            ]),
            jobs: Jobs::new(Services {
                search,
                store,
                preparer,
                writer: writer.clone(),
                asker,
                gate,
                packages: Packages::new(&settings),
            }),
            peers: PeerChannels {
                last_id: 0,
                notices: HashMap::new(),
                screen_came,
                _reporting: AbortOnDropHandle::new(tokio::spawn(reporting)),
            },
            publisher: StatusPublisher {
                status,
                sandbox: kernel.status(),
                journal_error: None,
                is_demo: settings.demo,
            },
            files: SessionFiles::new(settings.clone(), id),
            archive,
            kernel,
            writer,
        })
    }

    pub async fn run(mut self, new_peers: mpsc::UnboundedReceiver<NewPeer>) {
        self.wakeups
            .push(received(new_peers, Wakeup::NewPeer).chain(stream::iter([Wakeup::Input(Input::End)])).boxed());
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        loop {
            self.carry_out_effects();
            let due = self.core.next_deadline();
            let is_behind = self.writer.is_behind();
            if let Some(due) = due.filter(|&due| due != timer.deadline()) {
                timer.as_mut().reset(due);
            }
            let input = tokio::select! {
                Some(wakeup) = self.wakeups.next() => self.input_of(wakeup),
                input = self.kernel.next(self.core.has_room_for_images()), if !is_behind => Some(input),
                input = self.jobs.next(), if !is_behind => Some(input),
                () = self.writer.progressed(), if is_behind => None,
                () = &mut timer, if due.is_some() => Some(Input::Tick),
            };
            match input {
                Some(Input::End) => break,
                Some(input) => self.core.handle(input),
                None => {}
            }
        }
        self.core.handle(Input::End);
        self.carry_out_effects();
        // Dropping the calls cancels them at their servers.
        drop(self.jobs);
        tokio::join!(self.writer.close(), self.kernel.close());
    }

    fn input_of(&mut self, wakeup: Wakeup) -> Option<Input> {
        match wakeup {
            Wakeup::NewPeer(arrival) => return Some(self.add_peer(arrival)),
            Wakeup::Input(Input::Left(peer)) | Wakeup::Feedback(Feedback::Dropped(peer)) => {
                self.peers.notices.remove(&peer)?;
                self.writer.apply(move |subscribers| subscribers.unsubscribe(peer));
                return Some(Input::Left(peer));
            }
            Wakeup::Input(input) => return Some(input),
            Wakeup::Feedback(Feedback::JournalError(error)) => self.publisher.journal_error = error,
            Wakeup::Sandbox => {}
        }
        None
    }

    fn add_peer(&mut self, NewPeer { hello, ops, notices }: NewPeer) -> Input {
        self.peers.last_id = self.peers.last_id.wrapping_add(1);
        let peer = self.peers.last_id;
        let role = hello.role;
        self.peers.notices.insert(peer, notices.downgrade());
        self.writer.apply(move |subscribers| subscribers.subscribe(peer, role, NoticeSender::new(notices)));
        if role == Role::Screen {
            self.peers.screen_came.notify_one();
        }
        let inputs = received(ops, move |op| Input::Op(peer, op)).chain(stream::iter([Input::Left(peer)]));
        self.wakeups.push(inputs.map(Wakeup::Input).boxed());
        Input::Joined(peer, hello)
    }

    fn carry_out_effects(&mut self) {
        let effects = self.take_effects();
        // First, so that nobody who has had a reply still finds the session busy.
        let status = self.core.status();
        self.kernel.follow_grants(&status.grants);
        let status = self.publisher.publish(status);
        // The kernel hears first, and the journal's thread is woken once.
        let mut dispatches = Vec::new();
        let mut works = Vec::new();
        for effect in effects {
            match effect {
                Effect::Command(command) => self.kernel.execute(command),
                Effect::Dispatch(dispatch) => dispatches.push(dispatch),
                Effect::Work(work) => works.push(work),
            }
        }
        dispatches.extend(status.map(|status| Dispatch::Status(status.into())));
        self.writer.dispatch(dispatches);
        for work in works {
            self.start(work);
        }
    }

    /// Where no file has changed since the last cell, the next one is prepared at once.
    fn take_effects(&mut self) -> Vec<Effect> {
        let mut effects = self.core.take_effects();
        if let Some(place) = effects.iter().position(|effect| matches!(effect, Effect::Work(Work::Prepare)))
            && let Some(prepared) = self.jobs.services().preparer.prepare_if_unchanged()
        {
            effects.remove(place);
            self.core.handle(prepared);
            effects.extend(self.core.take_effects());
        }
        effects
    }

    fn start(&mut self, work: Work) {
        match work {
            Work::Start(id, job) => self.jobs.start(id, job),
            Work::Abort(id) => self.jobs.abort(id),
            Work::Prepare => {
                let preparer = self.jobs.services().preparer.clone();
                self.spawn_input(async { Ok(spawn_blocking(move || preparer.prepare()).await?) });
            }
            Work::Grants(change) => {
                let gate = self.jobs.services().gate.clone();
                tokio::spawn(async move { gate.change(change).await });
            }
            Work::LoadJournal(source) => {
                let archive = self.archive.clone();
                let written = self.writer.ask(|_| ());
                self.spawn_input(async {
                    written.await?;
                    let recorded = spawn_blocking(move || archive.load(&source)).await?;
                    Ok(Input::JournalLoaded(recorded.map_err(|error| format!("{error:#}"))))
                });
            }
            Work::Files(job) => {
                let files = self.files.clone();
                let done = spawn_blocking(move || files.carry_out(job));
                let failed = |error: JoinError| FilesOutcome::Failed(error.to_string());
                self.spawn_input(done.map(move |outcome| Ok(Input::FilesDone(outcome.unwrap_or_else(failed)))));
            }
            Work::Explore(peer, Query::Diff { number, path }) => {
                let files = self.files.clone();
                let writer = self.writer.clone();
                spawn_blocking(move || {
                    let found = files.diff_for_screen(number, path.clone());
                    writer.dispatch(vec![Dispatch::Tell(peer, Notice::Found(Query::Diff { number, path }, found))]);
                });
            }
            Work::Explore(peer, query) => {
                if let Some(notices) = self.peers.notices.get(&peer).and_then(mpsc::WeakSender::upgrade) {
                    tokio::spawn(explore::answer(self.jobs.services().search.clone(), query, notices));
                }
            }
        }
    }

    /// Cells wait for this work, so they must not be left waiting if it fails.
    fn spawn_input(&mut self, work: impl Future<Output = Result<Input>> + Send + 'static) {
        let lost = |error| Input::KernelStarted(Err(format!("The session's files could not be read: {error:#}")));
        self.wakeups.push(work.map(move |input| Wakeup::Input(input.unwrap_or_else(lost))).into_stream().boxed());
    }
}

impl StatusPublisher {
    /// Gives the status if it is new.
    fn publish(&self, of_core: Status) -> Option<Status> {
        let sandbox = self.sandbox.borrow().clone();
        let status = Status { sandbox, demo: self.is_demo, journal_error: self.journal_error.clone(), ..of_core };
        if *self.status.borrow() == status {
            return None;
        }
        self.status.send_replace(status.clone());
        Some(status)
    }
}

/// Tells the screens of the servers. A report may read cached catalogues, so it is made on a thread of the pool.
async fn report_servers(
    upstream: Arc<Servers>,
    writer: Writer,
    status: watch::Receiver<Status>,
    screen_came: Arc<Notify>,
) {
    let mut changes = upstream.changes();
    loop {
        tokio::select! {
            () = screen_came.notified() => {}
            Ok(()) = changes.changed() => if status.borrow().screens == 0 { continue },
        }
        let upstream = upstream.clone();
        if let Ok(report) = spawn_blocking(move || upstream.report()).await {
            writer.dispatch(vec![Dispatch::TellAll(Role::Screen, Notice::Servers(report))]);
        }
    }
}

fn received<T, U>(mut channel: mpsc::UnboundedReceiver<T>, wrap: impl Fn(T) -> U) -> impl Stream<Item = U> {
    stream::poll_fn(move |context| channel.poll_recv(context)).map(wrap)
}

fn changes(watched: watch::Receiver<SandboxStatus>) -> impl Stream<Item = Wakeup> {
    stream::unfold(watched, |mut watched| async { watched.changed().await.ok().map(|()| (Wakeup::Sandbox, watched)) })
}
