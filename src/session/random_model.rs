//! Random peers, a random kernel and random servers against the real core, subscribers and journals.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::clients::discovery::rules::ToolRules;
use crate::grants::{ConnectionLog, GrantChange, GrantCheck, GrantMessage, RequiredGrants};
use crate::kernel::{Death, Exception, Rollback, Setup, Task};
use crate::notebook::Notebook;
use crate::notebook::storage::journal::{self, Journal};
use crate::notebook::storage::stored;
use crate::protocol::{
    Answer, CallRequest, CellId, Decision, Event, FileAccess, Grant, Hello, Notice, Op, PERSON, Request, Role,
    RuleKind, Rules, Submission, SubmissionKind, ToolCall,
};
use crate::sandbox::Access;
use crate::session::client::link::{MAX_UNREAD, NoticeSender};
use crate::session::io::archive::Archive;
use crate::session::io::subscribers::Subscribers;
use crate::session::state::calls::open::Target;
use crate::session::state::calls::policy::Policy;
use crate::session::state::calls::policy::tests::{DEFAULTS, rule};
use crate::session::state::cells::undoing::{FilesJob, FilesOutcome};
use crate::session::state::cells::{Outcome, SessionOptions};
use crate::session::state::core::{Core, Input};
use crate::session::state::effects::{Command, Dispatch, Effect, Job, PeerId, RequestId, ResumeSource, Work};
use crate::session::state::resume::record;
use crate::tools::Risk;
use crate::tools::catalogue::{Catalogue, Listing};

/// Rules ask about `write` and deny `drop`, and some peers' deny `private`. An agent's `delete` needs a grant.
const TOOLS: [&str; 5] = ["read", "write", "drop", "private", "delete"];
const FILES: Grant = Grant::Files(FileAccess::Write);

fn host_grant() -> Grant {
    Grant::Host("a.test".into())
}

fn tool_grant() -> Grant {
    Grant::Tool("s.delete".into())
}

fn target(call: &ToolCall) -> Target {
    let names = vec![format!("s.{}", call.tool)];
    let mut target = Target { spellings: names.clone(), ..record::unresolved(call) };
    if call.tool == "delete" {
        let listing = Listing { tools: vec![json!({"name": call.tool})], instructions: None };
        target.risk = Risk::of(&Catalogue::new(listing, |_, _| None).tools[0], &ToolRules::default(), || names);
    }
    target
}

struct Peer {
    role: Role,
    notices: mpsc::Receiver<Notice>,
    /// Its rules deny the tool `private`.
    is_strict: bool,
    awaited: HashSet<CellId>,
    shown: Notebook,
    questions: Vec<u64>,
}

#[derive(Default)]
struct Kernel {
    is_starting: bool,
    is_up: bool,
    running: Option<u64>,
    source: String,
    is_resuming: bool,
    /// The last run that its variables contain.
    contained: u64,
    /// The run before that, and the code that an undo would take back.
    checkpoint: Option<(u64, String)>,
    is_undoing: bool,
    mounts_under_way: usize,
    is_writable: bool,
    has_been_writable: bool,
    /// The requests that have no answer yet.
    waiting: BTreeMap<RequestId, OpenCall>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct OpenCall {
    tool: &'static str,
    is_from_resume: bool,
}

struct OpenConnection {
    log: Arc<ConnectionLog>,
    verdict: oneshot::Receiver<Result<Vec<Grant>, String>>,
    is_from_resume: bool,
}

struct World {
    random: Rng,
    core: Core,
    subscribers: Subscribers,
    archive: Archive,
    journal: PathBuf,
    clients: BTreeMap<PeerId, Peer>,
    kernel: Kernel,
    connections: Vec<OpenConnection>,
    /// Results of work, which may come in any order.
    due: Vec<(Option<RequestId>, Input)>,
    /// It is read once the events before it are written.
    journal_to_load: Option<ResumeSource>,
    files_job: Option<FilesJob>,
    ids: u64,
    /// A strict peer's code may be in the sandbox.
    holds_strict_code: bool,
    holds_agents_code: bool,
    /// Whether the decision that is being made is the person's yes.
    is_allowing: bool,
    is_granting: bool,
    granted: BTreeSet<Grant>,
    undone_sources: HashSet<String>,
    seen: HashMap<&'static str, usize>,
}

impl World {
    /// The workspace has the journals of the earlier seeds, which this session may resume.
    fn new(seed: u64, workspace: &Path) -> Self {
        let calls = vec![rule(RuleKind::Deny, "s.drop"), rule(RuleKind::Ask, "s.write")];
        let policy = Policy::new(Rules { calls, ..Rules::default() }, DEFAULTS);
        let options = SessionOptions {
            hash_seed: 1,
            memory: 1 << 20,
            timeout: DEFAULTS.timeout,
            is_replay: false,
            has_writable_mount: false,
        };
        let id = format!("session-{seed:03}");
        let journal = Journal::new(&stored::folder(workspace).join(&id), workspace, None);
        Self {
            random: Rng::with_seed(seed),
            core: Core::new(policy, Default::default(), options, None, false),
            journal: journal.path().into(),
            subscribers: Subscribers::new(Some(journal)),
            archive: Archive::new(workspace, &id, None),
            clients: BTreeMap::new(),
            kernel: Kernel::default(),
            connections: Vec::new(),
            due: Vec::new(),
            journal_to_load: None,
            files_job: None,
            ids: seed << 16,
            holds_strict_code: false,
            holds_agents_code: false,
            is_allowing: false,
            is_granting: false,
            granted: BTreeSet::new(),
            undone_sources: HashSet::new(),
            seen: HashMap::new(),
        }
    }

    fn new_id(&mut self) -> u64 {
        self.ids += 1;
        // Questions about calls have small ids, and those about cells have the cells'.
        (1 << 30) + self.ids
    }

    fn saw(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    fn feed(&mut self, input: Input) {
        if let Input::Gate(GrantMessage::Stored { once, .. }) = &input {
            self.granted.extend(once.iter().cloned());
        }
        self.core.handle(input);
        for effect in self.core.take_effects() {
            match effect {
                Effect::Dispatch(dispatch) => self.subscribers.dispatch(dispatch),
                Effect::Command(command) => self.command(command),
                Effect::Work(work) => self.work(work),
            }
        }
        self.subscribers.dispatch(Dispatch::Status(self.core.status().into()));
        self.subscribers.commit();
        self.is_allowing = false;
        self.is_granting = false;
        self.read_notices();
        self.read_verdicts();
        if let Some(source) = self.journal_to_load.take() {
            self.due.retain(|(_, input)| !matches!(input, Input::JournalLoaded(_)));
            self.due.push((None, Input::JournalLoaded(self.archive.load(&source).map_err(|error| error.to_string()))));
        }
    }

    fn read_verdicts(&mut self) {
        for mut connection in std::mem::take(&mut self.connections) {
            match connection.verdict.try_recv() {
                Ok(Ok(_)) => {
                    assert!(!connection.is_from_resume, "a resume makes a connection");
                    assert!(self.granted.contains(&host_grant()), "a connection passes without its grant");
                    self.saw("granted connection");
                }
                Ok(Err(_)) if connection.is_from_resume => self.saw("connection in a resume"),
                Ok(Err(_)) => self.saw("refused connection"),
                Err(_) => {
                    self.connections.push(connection);
                    continue;
                }
            }
            self.due.push((None, Input::Gate(GrantMessage::Ended(connection.log))));
        }
    }

    fn command(&mut self, command: Command) {
        let kernel = &mut self.kernel;
        match command {
            Command::Start => {
                assert!(!kernel.is_up && !kernel.is_starting, "a second sandbox");
                kernel.is_starting = true;
            }
            Command::Stop => {
                assert_eq!(kernel.waiting, BTreeMap::new(), "requests outlive their sandbox");
                *kernel = Kernel::default();
            }
            Command::Restart => {
                kernel.running = None;
                kernel.is_resuming = false;
                kernel.contained = 0;
                kernel.checkpoint = None;
            }
            Command::Run { number, task } => {
                assert!(kernel.is_up && kernel.running.replace(number).is_none());
                kernel.is_resuming = !matches!(task, Task::Cell(_));
                assert!(!(kernel.is_resuming && kernel.is_writable), "a resume may write to the workspace");
                match task {
                    Task::Cell(source) | Task::Script { source, .. } => {
                        self.holds_agents_code |= source.starts_with("work_of_Agent");
                        kernel.source = source;
                    }
                    Task::Rerun { source, .. } => {
                        assert!(!self.undone_sources.contains(&source), "a resume runs a cell that was undone");
                        self.saw(if self.undone_sources.is_empty() { "rerun" } else { "rerun after an undo" });
                    }
                    Task::EndResume => self.saw("end of a resume"),
                }
            }
            Command::Undo => {
                assert!(kernel.is_up && kernel.running.is_none(), "an undo while a cell runs");
                kernel.is_undoing = true;
            }
            Command::Share { access, .. } => {
                let covers_a_revoked_mount = access == Access::Throwaway && kernel.has_been_writable;
                assert!(
                    self.granted.contains(&FILES) || covers_a_revoked_mount,
                    "the workspace is mounted without its grant"
                );
                kernel.has_been_writable |= access == Access::Write;
                kernel.mounts_under_way += 1;
                kernel.is_writable = access == Access::Write;
                self.saw("granted mount");
            }
            Command::Answer(id, answer) => {
                let call = kernel.waiting.remove(&id).expect("a request is answered twice");
                if call.is_from_resume && matches!(answer, Answer::Value(_)) {
                    self.saw("answer from the record");
                }
            }
            _ => {}
        }
    }

    fn work(&mut self, work: Work) {
        match work {
            Work::Prepare => self.due.push((
                None,
                Input::Prepared { setup: Setup::default(), grants: Default::default(), warnings: Vec::new() },
            )),
            Work::Files(job) => {
                assert!(self.kernel.running.is_none(), "files are undone while a cell runs");
                self.files_job = Some(job);
            }
            Work::LoadJournal(source) => self.journal_to_load = Some(source),
            Work::Grants(GrantChange::Once(once)) => {
                assert!(self.is_allowing || self.is_granting, "a grant that nobody gave");
                let stored = GrantMessage::Stored { snapshot: Default::default(), once, complaint: None };
                self.due.push((None, Input::Gate(stored)));
            }
            Work::Abort(id) => self.due.retain(|(request, _)| *request != Some(id)),
            Work::Start(id, Job::Resolve { call, .. }) => {
                self.due.push((Some(id), Input::Resolved { id, target: target(&call), error: None }))
            }
            Work::Start(id, Job::Send) => {
                let is_strict = self.holds_strict_code || self.clients.values().any(|client| client.is_strict);
                let OpenCall { tool, is_from_resume } = self.kernel.waiting[&id];
                assert!(!is_from_resume, "a resume sends a call");
                if tool == "delete" && self.holds_agents_code && !self.is_allowing {
                    assert!(self.granted.contains(&tool_grant()), "an agent's call passes without its grant");
                    self.saw("granted call");
                }
                assert!(tool != "drop" && !(tool == "private" && is_strict), "the denied call {tool} is sent");
                assert!(tool != "write" || self.is_allowing, "a call is sent without approval");
                self.saw(tool);
                self.due.push((Some(id), Input::Answered(id, Answer::Value("{\"value\":1}".to_owned().into()))));
            }
            _ => {}
        }
    }

    fn read_notices(&mut self) {
        let mut early_replies = 0;
        for client in self.clients.values_mut() {
            while let Ok(notice) = client.notices.try_recv() {
                match notice {
                    Notice::Reply { cell, reply } if client.role == Role::Agent => {
                        assert!(client.awaited.remove(&cell), "a reply that nobody waits for: {reply:?}");
                        early_replies += usize::from(reply.text.contains("empty code"));
                    }
                    Notice::History { journal, length } if length > 0 => {
                        client.shown = journal::read(&journal, length).unwrap().1.collect();
                    }
                    Notice::Event(event) => client.shown.apply(event),
                    Notice::Asked(question) => client.questions.push(question.id),
                    Notice::Settled(id) => client.questions.retain(|open| *open != id),
                    _ => {}
                }
            }
        }
        *self.seen.entry("early reply").or_default() += early_replies;
    }

    fn join(&mut self) {
        let peer = self.new_id() as PeerId;
        let (sender, notices) = mpsc::channel(MAX_UNREAD);
        let role = [Role::Agent, Role::Agent, Role::Screen, Role::Script][self.random.usize(..4)];
        let is_strict = self.random.u8(..5) == 0;
        let resume = self.random.u8(..5) == 0;
        let calls = if is_strict { vec![rule(RuleKind::Deny, "s.private")] } else { Vec::new() };
        self.clients.insert(
            peer,
            Peer {
                role,
                notices,
                is_strict,
                awaited: HashSet::new(),
                shown: Notebook::default(),
                questions: Vec::new(),
            },
        );
        self.subscribers.subscribe(peer, role, NoticeSender::new(sender));
        self.feed(Input::Joined(peer, Hello { role, rules: Rules { calls, ..Rules::default() }, resume }));
    }

    fn act_as_a_peer(&mut self) {
        let Some(peer) = self.random.choice(self.clients.keys().copied().collect::<Vec<_>>()) else {
            return self.join();
        };
        let client = &self.clients[&peer];
        let role = client.role;
        let question = self.random.choice(client.questions.clone());
        let some_cell = self.random.choice(client.shown.order().to_vec()).or(client.awaited.iter().copied().min());
        let op = match (self.random.u8(..30), role, question, some_cell) {
            (0..2, ..) => {
                self.clients.remove(&peer);
                self.subscribers.unsubscribe(peer);
                return self.feed(Input::Left(peer));
            }
            (2..5, _, _, Some(cell)) => Op::Cancel(cell),
            (5..14, _, Some(question), _) => {
                self.is_allowing = true;
                Op::Decide { question, decision: Decision::Allowed }
            }
            (14, _, Some(question), _) => Op::Amend { question, source: "amended".into() },
            (15..17, _, Some(_), _) => Op::Refuse { question: question.filter(|_| self.random.bool()), reason: None },
            (17, Role::Screen, ..) => Op::Interrupt,
            (18, Role::Screen, ..) => {
                self.holds_strict_code = false;
                self.holds_agents_code = false;
                Op::Restart
            }
            (19..22, Role::Screen, ..) => Op::Pause { agent: "a".into(), is_paused: self.random.bool() },
            (22..25, Role::Screen, _, Some(cell)) => self.submission(peer, cell),
            _ => {
                let cell = self.new_id();
                self.submission(peer, cell)
            }
        };
        self.feed(Input::Op(peer, op));
    }

    fn submission(&mut self, peer: PeerId, cell: CellId) -> Op {
        let id = self.new_id();
        let client = self.clients.get_mut(&peer).unwrap();
        let work = format!("work_of_{:?}({id})", client.role);
        let random = &mut self.random;
        if client.role == Role::Agent {
            client.awaited.insert(cell);
        }
        self.holds_strict_code |= client.is_strict;
        Op::Run(Submission {
            cell,
            source: match random.u8(..12) {
                0..2 => String::new(),
                2..4 => "%resume".into(),
                4 => "%restart".into(),
                _ => work,
            },
            author: if client.role == Role::Agent { ["a", "b"][random.usize(..2)] } else { PERSON }.into(),
            wait: random.bool().then(|| Duration::from_secs(random.u64(..20))),
            kind: match client.role {
                Role::Agent => SubmissionKind::Agent { can_ask: random.bool(), is_stateless: random.u8(..4) == 0 },
                Role::Script => SubmissionKind::Job,
                Role::Screen if random.bool() => SubmissionKind::Chained,
                Role::Screen => SubmissionKind::Single,
            },
            timeout: None,
            invocation: None,
        })
    }

    fn undo_or_grant(&mut self) {
        let Some(peer) = self.clients.keys().next().copied() else { return };
        let grant = [host_grant(), tool_grant(), FILES][self.random.usize(..3)].clone();
        let op = match self.random.u8(..10) {
            0..3 => {
                self.is_granting = true;
                Op::Allow { grants: vec![grant], remember: false }
            }
            3..5 => {
                self.granted.remove(&grant);
                Op::Revoke(grant)
            }
            _ => Op::Undo(Default::default()),
        };
        self.feed(Input::Op(peer, op));
        if let Some(job) = self.files_job.take() {
            let restored = |number| FilesOutcome::Restored { number, text: String::new(), is_complete: true };
            self.feed(Input::FilesDone(job.undoable.map_or(FilesOutcome::NothingFound, restored)));
        }
        if std::mem::take(&mut self.kernel.is_undoing) {
            let Some((restored, source)) = self.kernel.checkpoint.take() else { return self.feed(Input::Undone(None)) };
            self.saw("undo");
            if source.starts_with("work") {
                self.undone_sources.insert(source);
            }
            let rollback = self.roll_back_to(restored);
            self.feed(Input::Undone(Some(rollback)));
        }
    }

    /// With an obstacle, the session must rebuild the variables from its own journal.
    fn roll_back_to(&mut self, restored: u64) -> Rollback {
        self.kernel.contained = restored;
        self.kernel.checkpoint = None;
        let obstacle = if self.random.bool() { Some("it had threads") } else { None };
        serde_json::from_value(json!({"restored": restored, "obstacle": obstacle})).unwrap()
    }

    fn connect(&mut self) {
        let log = Arc::new(ConnectionLog::new("CONNECT", "a.test:443".to_owned()));
        self.feed(Input::Gate(GrantMessage::Began(log.clone())));
        let (answer, verdict) = oneshot::channel();
        self.connections.push(OpenConnection { log: log.clone(), verdict, is_from_resume: self.kernel.is_resuming });
        let wanted = RequiredGrants::AnyOf(vec![host_grant()], log);
        self.feed(Input::Gate(GrantMessage::Needed(GrantCheck { wanted, answer })));
    }

    /// A `calm` kernel only gets on with its cells.
    fn act_as_the_kernel(&mut self, is_calm: bool) {
        if std::mem::take(&mut self.kernel.is_starting) {
            self.kernel.is_up = is_calm || self.random.u8(..10) > 0;
            return self.feed(Input::KernelStarted(if self.kernel.is_up { Ok(()) } else { Err("none".into()) }));
        }
        while self.kernel.mounts_under_way > 0 {
            self.kernel.mounts_under_way -= 1;
            self.feed(Input::Shared(Ok(())));
        }
        let input = match (if is_calm { 0 } else { self.random.u8(..44) }, self.kernel.running) {
            _ if !self.kernel.is_up => return,
            (choice @ 0..10, Some(number)) => {
                let kernel = &mut self.kernel;
                let checkpoint = (kernel.contained, kernel.source.clone());
                kernel.checkpoint = if kernel.is_resuming { None } else { Some(checkpoint) };
                kernel.contained = number;
                kernel.running = None;
                kernel.is_resuming = false;
                let error = (choice > 6).then(|| Exception {
                    name: "KeyError".into(),
                    traceback: "KeyError: 1".into(),
                    ..Exception::default()
                });
                Input::Done { number, outcome: Outcome { error, ..Outcome::default() } }
            }
            (10..15, Some(number)) => Input::Output { number, bytes: "text\n".into() },
            (15, _) => {
                self.saw("kill");
                let restored = if self.random.bool() { self.kernel.contained } else { 0 };
                let death = Death { status: -9, forced: false, rollback: self.roll_back_to(restored) };
                self.kernel.is_resuming = false;
                Input::Died { number: self.kernel.running.take().unwrap_or(0), death }
            }
            (16, _) => Input::KernelLost("It ended.".into()),
            (17, _) => Input::Cancelled(self.kernel.waiting.keys().next().copied().unwrap_or(0)),
            (40.., _) => return self.connect(),
            (18.., _) => {
                let id = self.new_id();
                let tool = TOOLS[self.random.usize(..TOOLS.len())];
                self.kernel.waiting.insert(id, OpenCall { tool, is_from_resume: self.kernel.is_resuming });
                let call = ToolCall { server: "s".into(), tool: tool.into(), ..ToolCall::default() };
                Input::Requested { id, bytes: 10, request: Ok(Request::Call(CallRequest::Call(call))) }
            }
            _ => return,
        };
        self.feed(input);
    }

    fn finish_some_work(&mut self) {
        if !self.due.is_empty() {
            let (_, input) = self.due.remove(self.random.usize(..self.due.len()));
            self.feed(input);
        }
    }

    async fn step(&mut self) {
        match self.random.u8(..50) {
            40..45 => self.undo_or_grant(),
            45.. => self.act_as_the_kernel(true),
            0..2 if self.clients.len() < 5 => self.join(),
            0..11 => self.act_as_a_peer(),
            11..25 => self.act_as_the_kernel(false),
            25..38 => self.finish_some_work(),
            _ => {
                tokio::time::advance(Duration::from_secs([1, 9, 130][self.random.usize(..3)])).await;
                self.feed(Input::Tick);
                let now = tokio::time::Instant::now();
                assert!(self.core.next_deadline().is_none_or(|due| due > now), "the timer would spin");
            }
        }
    }

    /// Lets everything end by itself, so that a request that the core forgot shows.
    fn come_to_rest(&mut self) {
        self.join();
        let peer = *self.clients.keys().next_back().unwrap();
        for _ in 0..2000 {
            self.feed(Input::Op(peer, Op::Refuse { question: None, reason: None }));
            self.act_as_the_kernel(true);
            self.finish_some_work();
            if !self.core.status().busy
                && self.due.is_empty()
                && self.kernel.waiting.is_empty()
                && self.connections.is_empty()
            {
                return;
            }
        }
        panic!("the session never comes to rest: {:?}", self.core.status());
    }
}

#[tokio::test(start_paused = true)]
async fn every_request_gets_one_reply_nothing_passes_unallowed_and_the_journal_folds_to_what_screens_show() {
    let mut seen = HashMap::<_, usize>::new();
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..40 {
        let mut world = World::new(seed, folder.path());
        world.feed(Input::Tick);
        for _ in 0..600 {
            world.step().await;
        }
        world.come_to_rest();
        let events: Vec<Event> = journal::read(&world.journal, u64::MAX).unwrap().1.collect();
        let recorded = Notebook::from_iter(events.clone());
        for cell in recorded.cells() {
            let copies_it = |event: &Event| matches!(event, Event::Resumed { numbers, .. } if numbers.contains(&cell.number.unwrap_or(0)));
            let is_answered = cell.calls.iter().all(|call| call.answer.is_some());
            assert!(!cell.is_busy() && (is_answered || events.iter().any(copies_it)), "seed {seed}: {cell:?} is open");
        }
        for client in world.clients.values() {
            assert!(client.awaited.is_empty() && client.questions.is_empty(), "seed {seed}: somebody still waits");
            assert!(
                client.role != Role::Screen || client.shown == recorded,
                "seed {seed}: a screen shows something else"
            );
        }
        for (what, count) in world.seen {
            *seen.entry(what).or_default() += count;
        }
    }
    let expected = "read, write, private, kill, early reply, rerun, end of a resume, answer from the record, undo, \
        rerun after an undo, granted call, granted mount, granted connection, refused connection, connection in a resume";
    for what in expected.split(", ") {
        assert!(seen.get(what) >= Some(&10), "the runs hardly reach: {what} ({seen:?})");
    }
}
