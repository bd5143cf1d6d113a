//! The session with no input or output of its own: an [`Input`] goes in, and [`Effect`]s come out.

use bytes::Bytes;
use serde_json::Value;
use tokio::time::Instant;

use super::calls::judge::Judge;
use super::calls::open::Target;
use super::calls::policy::Policy;
use super::calls::requests::{Requests, quoted_reason};
use super::cells::queue::QueuedCell;
use super::cells::run::Stop;
use super::cells::undoing::FilesOutcome;
use super::cells::{Cells, Outcome, SessionOptions};
use super::context::Context;
use super::effects::{Command, Dispatch, Effect, Effects, PeerId, RequestId, Work};
use super::grants::Grants;
use super::peers::{Peers, Sender, agent_name, tidy_name};
use super::replies::Replies;
use super::resume::record::{self, Record};
use crate::grants::{CellChanges, GrantMessage, Snapshot};
use crate::kernel::{Death, Rollback, Setup};
use crate::protocol::{
    Answer, CellId, CellRequest, Decision, Edit, Event, Hello, Name, NamedDisplay, Notice, Op, Reply, Request, Role,
    RuleKind, ScriptNotice, Shown, Status, Submission,
};
use crate::session::state::resume::history::RecordedSession;
use crate::tools::Elicitation;

const NOT_RESUMED: &str = "Nothing was resumed: this session was running already, and keeps its variables.";
const EDIT_UNDONE: &str = "The person undid an add_cell or edit_cell. runtime.cells() has the cells as they are now.";
const PAUSED_ALONE: &str =
    "Not run: the person has paused you, and no screen is open. The user can open `sandbook` to let you go on.";

pub enum Input {
    Joined(PeerId, Hello),
    Op(PeerId, Op),
    Left(PeerId),
    /// A deadline may have passed.
    Tick,
    Elicited(Elicitation),
    Gate(GrantMessage),
    /// The session ends.
    End,

    KernelStarted(Result<(), String>),
    KernelLost(String),
    Shared(Result<(), String>),
    /// Comes just before the end of the cell that changed them.
    FilesChanged(CellChanges),
    FilesDone(FilesOutcome),
    Output {
        number: u64,
        bytes: Bytes,
    },
    Requested {
        id: RequestId,
        bytes: usize,
        request: Result<Request, String>,
    },
    Shown {
        id: RequestId,
        shown: Shown,
        named: Option<NamedDisplay>,
    },
    Cancelled(RequestId),
    Script {
        number: u64,
        notice: ScriptNotice,
    },
    Done {
        number: u64,
        outcome: Outcome,
    },
    Died {
        number: u64,
        death: Death,
    },
    Undone(Option<Rollback>),
    Inspected {
        id: u64,
        names: Vec<Name>,
    },

    /// `warnings` are for the screens and the agents.
    Prepared {
        setup: Setup,
        grants: Snapshot,
        warnings: Vec<String>,
    },
    JournalLoaded(Result<RecordedSession, String>),
    Resolved {
        id: RequestId,
        target: Target,
        error: Option<String>,
    },
    Answered(RequestId, Answer),
}

pub struct Core {
    peers: Peers,
    policy: Policy,
    cells: Cells,
    requests: Requests,
    grants: Grants,
    replies: Replies,
    out: Effects,
}

impl Core {
    /// A replay has a record.
    pub fn new(policy: Policy, grants: Grants, options: SessionOptions, record: Option<Record>, is_demo: bool) -> Self {
        let mut out = Effects::default();
        let mut requests = Requests::default();
        requests.set_record(record);
        Self {
            peers: Peers::default(),
            policy,
            cells: Cells::new(options, &mut out),
            requests,
            grants,
            replies: Replies::new(is_demo),
            out,
        }
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        self.out.take()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        [
            self.cells.next_deadline(),
            self.replies.next_due(),
            self.requests.next_deadline(),
            self.grants.next_deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    pub fn has_room_for_images(&self) -> bool {
        self.cells.has_room_for_images()
    }

    /// Without what only the actor knows: the sandbox, the journal and the demo.
    pub fn status(&self) -> Status {
        let cells = self.cells.status();
        Status {
            agents: self.peers.agent_names(),
            paused: self.peers.paused(),
            screens: self.peers.screens(),
            rules: self.policy.listing(),
            allowed: self.requests.allowed_for_session(),
            grants: self.grants.held(),
            waiting_for: self.requests.waiting_for().or(self.grants.waiting_for()).or(cells.waiting_for),
            ..cells
        }
    }

    fn split(&mut self) -> (&mut Cells, Context<'_>) {
        let Self { policy, cells, requests, grants, replies, out, .. } = self;
        (cells, Context { policy, requests, grants, replies, out })
    }

    pub fn handle(&mut self, input: Input) {
        let (cells, context) = &mut self.split();
        match input {
            Input::Joined(peer, hello) => self.add_peer(peer, hello),
            Input::Op(peer, op) => self.handle_op(peer, op),
            Input::Left(peer) => self.remove_peer(peer),
            Input::Tick => cells.tick(context),
            Input::Elicited(elicitation) => context.requests.ask_form(elicitation, context.out),
            Input::Gate(message) => context.grants.handle_message(message, context.requests.record(), context.out),
            Input::End => {
                cells.drop_waiting(|_| true, "The session ended before this cell ran.", context);
                return cells.end(context);
            }
            Input::KernelStarted(started) => cells.kernel_started(started, context),
            Input::KernelLost(reason) => cells.lose_kernel(&reason, context),
            Input::Shared(outcome) => cells.shared(outcome, context),
            Input::FilesChanged(changes) => cells.files_changed(changes, context.out),
            Input::FilesDone(outcome) => cells.files_done(outcome, context),
            Input::Output { number, bytes } => cells.output(number, &bytes, context.out),
            Input::Requested { id, request: Ok(Request::Cell(CellRequest::Clear { wait })), .. } => {
                cells.clear_output(wait, context.out);
                context.out.command(Command::Answer(id, record::plain(Value::Null)));
            }
            Input::Requested { id, bytes, request: Ok(request) } => {
                context.requests.receive(id, bytes, request, context.out)
            }
            Input::Requested { id, request: Err(error), .. } => {
                context.out.command(Command::Answer(id, Answer::Error(error)))
            }
            Input::Shown { id, shown, named } => {
                cells.show(shown, named, context.out);
                context.out.command(Command::Answer(id, record::plain(Value::Null)));
            }
            Input::Cancelled(id) => context.requests.abandon(vec![id], context.out),
            Input::Script { number, notice } => cells.pass_to_script(number, notice, context.out),
            Input::Done { number, outcome } => cells.done(number, outcome, context),
            Input::Died { number, death } => {
                cells.tell_script_of_death(number, &death, context.out);
                cells.died(number, &death, context)
            }
            Input::Undone(rollback) => cells.undone(rollback, context),
            Input::Inspected { id, names } => {
                context.out.tell((id >> 32) as PeerId, Notice::Names { id: id as u32, names })
            }
            Input::Prepared { setup, grants, warnings } => {
                context.grants.apply_snapshot(grants, context.out);
                let setup = context.requests.authorship().filter(setup, cells.queue().peek());
                cells.prepared(setup, context.out);
                for item in warnings {
                    context.announce(item);
                }
            }
            Input::JournalLoaded(recorded) => {
                if let Some(setup) = recorded
                    .as_ref()
                    .ok()
                    .and_then(|recorded| context.requests.authorship().note_resume(&recorded.runs))
                {
                    context.out.command(Command::SetUp(setup));
                }
                cells.journal_loaded(recorded, context)
            }
            Input::Resolved { id, target, error } => {
                context.requests.resolved(id, target, error, Judge::new(context.policy, context.grants), context.out)
            }
            Input::Answered(id, answer) => context.requests.answered(id, answer, context.out),
        }
        self.update_after_input();
    }

    /// Whatever follows from the state, whichever input changed it.
    fn update_after_input(&mut self) {
        let has_screen = self.peers.screens() > 0;
        let (cells, context) = &mut self.split();
        if !has_screen && cells.questions().next().is_some() {
            let held: Vec<_> = cells.questions().map(|question| question.cell).collect();
            cells.drop_waiting(|queued| held.contains(&queued.cell), PAUSED_ALONE, context);
        }
        if cells.is_stopping() {
            context.requests.decline_forms(context.out);
        }
        let judge = Judge::new(context.policy, context.grants);
        context.requests.review(has_screen, |cell| context.replies.asker(cell), judge, context.out);
        context.grants.review(has_screen, |cell| context.replies.asker(cell), context.out);
        for item in context.requests.take_late_announcements() {
            context.replies.announcements().announce(item);
        }
        cells.advance(context);
        if let Some(queued) = cells.running_cell() {
            context.requests.authorship().note_cell(&queued.sender.author);
        }
        cells.set_waiting(context.requests.waiting_for().or(context.grants.waiting_for()).is_some());
    }

    fn add_peer(&mut self, peer: PeerId, Hello { role, mut rules, resume }: Hello) {
        self.peers.join(peer, role);
        self.grants.admit(peer, rules.only_grants.take());
        self.policy.admit(peer, rules);
        if role == Role::Screen {
            for question in
                self.requests.questions().chain(self.grants.questions()).cloned().chain(self.cells.questions())
            {
                self.out.tell(peer, Notice::Asked(question));
            }
        }
        if resume && !self.cells.resume_at_start() {
            match role {
                Role::Agent => self.replies.announcements().announce(NOT_RESUMED.into()),
                _ => self.out.tell(peer, Notice::Message(NOT_RESUMED.into())),
            }
        }
    }

    fn remove_peer(&mut self, peer: PeerId) {
        self.peers.leave(peer);
        self.policy.release(peer);
        self.requests.leave(peer);
        self.grants.leave(peer);
        self.replies.leave(peer);
        let detached = self.replies.detached();
        let ends_with_it = |QueuedCell { sender, cell, .. }: &QueuedCell| {
            sender.peer == peer && sender.role != Role::Screen && !detached.contains(cell)
        };
        self.cancel(ends_with_it, Stop::ClientLeft, "Cancelled: its client left.");
    }

    fn cancel(&mut self, is_meant: impl Fn(&QueuedCell) -> bool, stop: Stop, reason: &str) {
        let (cells, context) = &mut self.split();
        if cells.running_cell().is_some_and(&is_meant) {
            cells.interrupt(stop, context.out);
        }
        cells.drop_waiting(is_meant, reason, context);
    }

    fn handle_op(&mut self, peer: PeerId, op: Op) {
        let Some(role) = self.peers.role(peer) else { return };
        if let Err(error) = self.try_op(peer, role, op) {
            self.out.tell(peer, Notice::Message(format!("{error:#}")));
        }
    }

    fn try_op(&mut self, peer: PeerId, role: Role, op: Op) -> anyhow::Result<()> {
        let Self { peers, policy, cells, requests, grants, replies, out } = self;
        match op {
            Op::Introduce(name) => peers.introduce(peer, &name),
            Op::Run(submission) => self.submit(peer, role, submission),
            Op::Cancel(cell) if role == Role::Screen => {
                self.cancel(|queued| queued.cell == cell, Stop::Person, "Cancelled by the person before it ran.")
            }
            Op::Cancel(cell) => {
                replies.cancel(cell, out);
                self.cancel(|queued| queued.cell == cell, Stop::Cancelled, "Cancelled before it ran.");
            }
            Op::Input(bytes) => cells.give_input(peer, bytes, out),
            Op::Interrupt => {
                cells.interrupt(Stop::Person, out);
                self.cancel(|queued| queued.sender.peer == peer, Stop::Person, "Cancelled before it ran.");
            }
            Op::Undo(request) => cells.undo(request, &mut Context { policy, requests, grants, replies, out })?,
            Op::Restart => {
                cells.restart(&mut Context { policy, requests, grants, replies, out });
                policy.forget_code();
                requests.authorship().forget();
            }
            Op::Edit(edit) => {
                if let Edit::Written { cell, source, .. } = &edit {
                    cells.edited(*cell, source, replies);
                }
                if matches!(edit, Edit::Reverted { .. }) {
                    replies.announcements().mention(EDIT_UNDONE.into());
                }
                out.dispatch(Dispatch::Event { event: Event::Edited(edit), known_to: Some(peer) });
            }
            Op::Report(mut event) => {
                if let Event::Queued { number, .. } = &mut event {
                    *number = cells.queue().next_number();
                }
                out.emit(event);
            }
            Op::Decide { question, decision: Decision::Refused } => self.refuse(Some(question), None),
            Op::Decide { question, decision } => {
                if matches!(decision, Decision::Allowed | Decision::AllowedForSession) {
                    cells.queue().release(question, None, out)?;
                }
                requests.decide(question, decision, None, Judge::new(policy, grants), out);
                grants.decide(question, decision, None, out);
            }
            Op::DecideForCell { question, decision } => {
                requests.decide_for_cell(question, decision, None, Judge::new(policy, grants), out);
                grants.decide(question, decision, None, out);
            }
            Op::Refuse { question, reason } => self.refuse(question, reason.as_deref()),
            Op::Fill { question, content } => {
                grants.fill(question, content.as_ref().and_then(Value::as_str), out);
                requests.fill(question, content, Judge::new(policy, grants), out)
            }
            Op::Pause { agent, is_paused } => {
                peers.set_paused(&agent, is_paused);
                cells.queue().hold(&agent, is_paused, out);
            }
            Op::Amend { question, source } => cells.queue().release(question, Some(source), out)?,
            Op::AddRule(rule) => {
                requests.ask_again(|_| rule.kind == RuleKind::Ask);
                policy.add(rule)?;
            }
            Op::RemoveRule(rule) => policy.remove(&rule)?,
            Op::AskAgain(call) => requests.ask_again(|allowed| allowed == call),
            Op::Allow { grants: given, remember } => grants.allow(given, remember, out)?,
            Op::Revoke(grant) => grants.revoke(grant, out)?,
            Op::Inspect { id, path, prefix } if cells.is_kernel_up() => {
                out.command(Command::Inspect { id: u64::from(peer) << 32 | u64::from(id), path, prefix })
            }
            Op::Inspect { id, .. } => out.tell(peer, Notice::Names { id, names: Vec::new() }),
            Op::Explore(query) => out.work(Work::Explore(peer, query)),
        }
        Ok(())
    }

    fn submit(&mut self, peer: PeerId, role: Role, submission: Submission) {
        let limits = self.policy.limits_for_cell(peer, &submission);
        let Submission { cell, source, author, kind, invocation, .. } = submission;
        if role == Role::Agent {
            self.peers.introduce(peer, &author);
        }
        let author = if role == Role::Agent { agent_name(&author) } else { tidy_name(&author) };
        let sender = Sender { peer, role, author, kind };
        let only_waits = role == Role::Agent && source.trim().is_empty();
        if only_waits && self.replies.collect(cell, &sender, limits.wait, &mut self.out) {
            return;
        }
        if role == Role::Script {
            self.out.dispatch(Dispatch::Follow(peer, cell));
        }
        let queued = QueuedCell { cell, source, sender: sender.clone(), limits, preface: None, invocation };
        match self.cells.accept(queued, self.peers.is_paused(&sender), &mut self.out) {
            Ok(()) if role == Role::Agent => self.replies.expect(cell, &sender, limits.wait),
            Ok(()) => {}
            Err(refusal) => self.out.tell(peer, Notice::Reply { cell, reply: Reply::failure(refusal.to_string()) }),
        }
    }

    /// `None` means every question.
    fn refuse(&mut self, question: Option<u64>, reason: Option<&str>) {
        let (cells, context) = &mut self.split();
        let is_meant = |id: &u64| question.is_none_or(|question| question == *id);
        let asked: Vec<_> = context.requests.questions().map(|question| question.id).filter(is_meant).collect();
        let judge = Judge::new(context.policy, context.grants);
        for id in asked {
            match question {
                Some(_) => context.requests.decide(id, Decision::Refused, reason, judge, context.out),
                None => context.requests.decide_for_cell(id, Decision::Refused, reason, judge, context.out),
            }
        }
        for id in context.grants.question_ids().into_iter().filter(is_meant) {
            context.grants.decide(id, Decision::Refused, reason, context.out);
        }
        let held: Vec<CellId> = cells.questions().map(|question| question.id).filter(is_meant).collect();
        let words = format!("Not run: you are paused, and this cell was refused by the user{}", quoted_reason(reason));
        cells.drop_waiting(|queued| held.contains(&queued.cell), &words, context);
    }
}
