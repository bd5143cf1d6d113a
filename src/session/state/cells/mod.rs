//! A cell's way from the queue to its reply. The parts keep the queue, the current run, and the state of the kernel,
//! its variables and its workspace.

pub mod kernel_state;
pub mod queue;
mod recovery;
mod resuming;
pub mod run;
mod scripts;
pub mod transcript;
pub mod undoing;
pub mod variables;
pub mod workspace_access;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use kernel_state::KernelState;
use queue::{Queue, QueuedCell};
use run::{OutputMode, Run, Stop};
use tokio::time::Instant;
use undoing::Undo;
use variables::Variables;
use workspace_access::WorkspaceAccess;

use super::calls::open::{Mode, Origin};
use super::context::Context;
use super::effects::{Command, Effects};
use super::replies::{Replies, ReplyPart};
use super::resume::Resume;
use super::resume::comparison::RESUME_HINT;
use crate::grants::CellChanges;
use crate::kernel::{Exception, Setup};
use crate::notebook::session_magics::{has_code, restarts_after};
use crate::protocol::{
    CellId, Event, Failure, FailureKind, NamedDisplay, Names, Notice, Question, Reply, Role, Shown, Status,
    SubmissionKind,
};
use crate::util::{files, text};

/// For what the clock and the system's randomness gave. The kernel keeps a cell's record well below its limit.
const MAX_RECORDED_BYTES_OF_A_CELL: usize = 4 << 20;
const MAX_RECORDED_BYTES: usize = 128 << 20;

/// How the kernel ended a cell.
#[derive(Default)]
pub struct Outcome {
    pub shown: Vec<Shown>,
    pub error: Option<Exception>,
    pub names: Names,
    pub clock_and_random: Option<Arc<str>>,
    /// In a resume, it used the clock or randomness past what its record has.
    pub has_unrecorded_values: bool,
    /// The error is about a name that the last session defined.
    pub misses_old_name: bool,
}

/// What stays the same for a session.
#[derive(Clone, Copy)]
pub struct SessionOptions {
    pub hash_seed: u32,
    pub memory: u64,
    /// For the runs of a resume.
    pub timeout: Duration,
    pub is_replay: bool,
    /// A resume would write to the user's folder a second time, so none starts unasked.
    pub has_writable_mount: bool,
}

/// The last run. It stays after its end, for what its tasks print.
struct LastRun {
    run: Run,
    /// A step of a resume has none.
    queued: Option<QueuedCell>,
    since_ms: u64,
}

pub struct Cells {
    options: SessionOptions,
    queue: Queue,
    kernel: KernelState,
    last: Option<LastRun>,
    variables: Variables,
    resume: Resume,
    workspace: WorkspaceAccess,
    /// The waiting cell whose leading magic has been carried out.
    magic_done_for: Option<CellId>,
    undo: Option<Undo>,
    /// What a waiting cell's `%undo`, `%redo` or `%diff` gave.
    magic_output: Option<(CellId, String)>,
    recorded_bytes: usize,
}

impl Cells {
    /// The sandbox starts at once, while clients are still shaking hands.
    pub fn new(options: SessionOptions, out: &mut Effects) -> Self {
        let mut kernel = KernelState::new(options.hash_seed);
        kernel.start(out);
        Self {
            options,
            queue: Queue::default(),
            kernel,
            last: None,
            variables: Variables::default(),
            resume: Resume::default(),
            workspace: WorkspaceAccess::default(),
            magic_done_for: None,
            undo: None,
            magic_output: None,
            recorded_bytes: 0,
        }
    }

    fn running(&self) -> Option<&LastRun> {
        self.last.as_ref().filter(|last| !last.run.is_finished())
    }

    fn run_mut(&mut self) -> Option<&mut Run> {
        self.last.as_mut().map(|last| &mut last.run)
    }

    pub fn running_cell(&self) -> Option<&QueuedCell> {
        self.running()?.queued.as_ref()
    }

    pub fn is_stopping(&self) -> bool {
        self.running().is_some_and(|last| last.run.is_stopping())
    }

    pub fn is_kernel_up(&self) -> bool {
        self.kernel.is_up()
    }

    pub fn queue(&mut self) -> &mut Queue {
        &mut self.queue
    }

    pub fn questions(&self) -> impl Iterator<Item = Question> {
        self.queue.questions()
    }

    pub fn accept(&mut self, queued: QueuedCell, is_held: bool, out: &mut Effects) -> Result<()> {
        ensure!(self.running_cell().is_none_or(|running| running.cell != queued.cell), "That cell is running already.");
        self.queue.check(queued.cell, &queued.source)?;
        self.queue.push(queued, is_held, out);
        Ok(())
    }

    pub fn drop_waiting(&mut self, is_dropped: impl Fn(&QueuedCell) -> bool, reason: &str, context: &mut Context) {
        self.fail_waiting(is_dropped, &Failure::new(FailureKind::Cancelled, reason), context);
    }

    fn fail_waiting(&mut self, is_failed: impl Fn(&QueuedCell) -> bool, failure: &Failure, context: &mut Context) {
        for (queued, number) in self.queue.fail(is_failed, failure, context.out) {
            if queued.sender.role == Role::Agent {
                let part = ReplyPart { number, reply: Reply::failure(&failure.text), state: None };
                context.replies.finished(queued.cell, part, context.out);
            }
        }
    }

    pub fn kernel_started(&mut self, started: Result<(), String>, context: &mut Context) {
        let Err(error) = started else { return self.kernel.started(context.out) };
        self.kernel.failed_to_start();
        self.fail_waiting(|_| true, &Failure::new(FailureKind::NoSandbox, error), context);
    }

    pub fn prepared(&mut self, setup: Setup, out: &mut Effects) {
        self.kernel.prepared(setup, out);
    }

    pub fn shared(&mut self, outcome: Result<(), String>, context: &mut Context) {
        if let Some(error) = self.workspace.shared(outcome)
            && self.running().is_some()
        {
            let failure = Failure::new(FailureKind::NoSandbox, format!("Not run. {error}"));
            self.finish(Some(failure), Names::default(), Vec::new(), context);
        }
    }

    pub fn files_changed(&mut self, changes: CellChanges, out: &mut Effects) {
        if let Some(queued) = self.running_cell().filter(|_| !changes.files.listed.is_empty()) {
            out.emit(Event::FilesChanged { cell: queued.cell, files: changes.files.clone() });
        }
        self.workspace.note_changes(changes);
    }

    /// Starts whatever can start.
    pub fn advance(&mut self, context: &mut Context) {
        self.workspace.grant(context.grants.files(), context.grants.has_git(), self.running().is_some(), context.out);
        if context.grants.take_new_variables() && self.running().is_some() {
            self.workspace.refresh(context.out);
        }
        while self.running().is_none() && !self.resume.is_loading() && self.undo.is_none() {
            if let Some(rebuild) = self.resume.rebuild() {
                match rebuild.next(&mut self.queue) {
                    Some(step) => self.start_step(step, context),
                    None => self.end_resume(context),
                }
                continue;
            }
            if self.workspace.needs_new_sandbox() {
                context
                    .announce_with_scripts("Access to the workspace was taken back, which takes a new sandbox.".into());
                self.rebuild_in_new_sandbox(context);
            }
            match self.queue.peek() {
                Some(_) => self.kernel.start(context.out),
                None if self.resume.is_pending() => {}
                None => return self.kernel.mark_stale(),
            }
            if !self.kernel.make_ready(context.out) {
                return;
            }
            if self.resume.is_pending() {
                self.resume.load(context.out);
            } else if !self.refuse_next_cell(context) && !self.carry_out_leading_magic(context) {
                self.start_cell(context);
            }
        }
    }

    /// True if the next cell has been dropped, because it may not have the session's grants.
    fn refuse_next_cell(&mut self, context: &mut Context) -> bool {
        let Some((cell, peer)) = self.queue.peek().map(|queued| (queued.cell, queued.sender.peer)) else {
            return false;
        };
        let Err(refusal) = context.grants.check_peer_grants(peer) else { return false };
        self.drop_waiting(|queued| queued.cell == cell, &refusal.to_string(), context);
        true
    }

    fn start_cell(&mut self, context: &mut Context) {
        let Some((queued, number)) = self.queue.pop(context.out) else { return };
        let mode = if queued.sender.kind == SubmissionKind::Replay { Mode::Replayed } else { Mode::Live };
        let magic_output = self.magic_output.take_if(|(cell, _)| *cell == queued.cell).map(|(_, text)| text);
        // A `%diff` alone must not become the last cell, whose variables `%undo` would take back.
        let goes_to_python = magic_output.is_none() || has_code(&queued.source);
        if goes_to_python {
            // Even a live replay leaves the workspace as it is.
            self.workspace.begin_cell(number, if self.options.is_replay { Mode::Replayed } else { mode }, context.out);
            context.out.command(Command::Run { number, task: scripts::task_for(&queued) });
        }
        self.kernel.record(context.out);
        self.kernel.mark_stale();
        self.magic_done_for = None;
        let output_mode =
            if queued.sender.kind == SubmissionKind::Job { OutputMode::Unlimited } else { OutputMode::Limited };
        let mut run = Run::start(queued.cell, number, queued.limits.timeout, output_mode, context.out);
        scripts::note_arguments(&queued, &mut run, context.out);
        let rules = context.policy.rules();
        if !rules.is_empty() {
            context.out.emit(Event::Ruled { cell: queued.cell, rules });
        }
        let origin = Origin { cell: queued.cell, number, mode, began: Instant::now() };
        context.requests.begin_cell(origin, queued.limits.max_calls);
        context.grants.begin_cell(origin, context.out);
        self.last = Some(LastRun { run, queued: Some(queued), since_ms: files::unix_milliseconds() });
        if let Some(text) = magic_output {
            self.output(number, format!("{}\n", text.trim_end_matches('\n')).as_bytes(), context.out);
        }
        if !goes_to_python {
            self.finish(None, Names::default(), Vec::new(), context);
        }
    }

    pub fn output(&mut self, number: u64, bytes: &[u8], out: &mut Effects) {
        self.print_for_script(number, bytes, out);
        if let Some(run) = self.run_mut().filter(|run| run.number() == number) {
            run.output(bytes, out);
        }
    }

    pub fn has_room_for_images(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.run.has_room_for_images())
    }

    pub fn show(&mut self, shown: Shown, named: Option<NamedDisplay>, out: &mut Effects) {
        self.show_to_script(&shown, out);
        if let Some(run) = self.run_mut() {
            run.show(shown, named, out);
        }
    }

    pub fn clear_output(&mut self, wait: bool, out: &mut Effects) {
        if let Some(run) = self.run_mut() {
            run.clear_output(wait, out);
        }
    }

    pub fn done(&mut self, number: u64, outcome: Outcome, context: &mut Context) {
        for shown in &outcome.shown {
            self.show_to_script(shown, context.out);
        }
        let Outcome { shown, error, names, clock_and_random, has_unrecorded_values, misses_old_name } = outcome;
        let Some(LastRun { run, queued, .. }) = self.last.as_mut() else { return };
        if run.is_finished() || run.number() != number {
            return;
        }
        for shown in shown {
            run.show(shown, None, context.out);
        }
        if let Some(record) = clock_and_random
            && record.len() <= MAX_RECORDED_BYTES_OF_A_CELL.min(MAX_RECORDED_BYTES - self.recorded_bytes)
        {
            self.recorded_bytes += record.len();
            run.record_clock_and_random(record, context.out);
        }
        if has_unrecorded_values && let Some(rebuild) = self.resume.rebuild() {
            rebuild.note_unrecorded_values();
        }
        self.variables.contain(number, queued.as_ref().map(|_| &names));
        let traceback =
            error.as_ref().map_or("", |error| error.traceback.trim_end_matches("KeyboardInterrupt").trim_end());
        let stopped = run.stopped(if traceback.contains('\n') { traceback } else { "" });
        if stopped.is_some() {
            context.requests.abandon_last_cells(context.out);
        }
        let hint = if misses_old_name && !self.resume.has_resumed() { RESUME_HINT } else { "" };
        let raised = |Exception { name, traceback, .. }| {
            Failure::new(FailureKind::Raised(text::shorten(&name, 200)), traceback + hint)
        };
        let failure = stopped.or(error.map(raised));
        let mut remarks = Vec::new();
        if failure.is_some() {
            remarks.push("The variables are kept.".into());
        }
        if failure.is_none() && queued.as_ref().is_some_and(|queued| restarts_after(&queued.source)) {
            self.restart_python(context);
        }
        self.finish(failure, names, remarks, context);
    }

    fn finish(&mut self, failure: Option<Failure>, names: Names, mut remarks: Vec<String>, context: &mut Context) {
        let Some(LastRun { run, queued, .. }) = &mut self.last else { return };
        let failed = failure.is_some();
        let about_calls = context.requests.end_cell(failed, context.out);
        // Its reply reaches nobody, and whoever goes on must know what it did.
        if run.has_lost_its_client() && !about_calls.is_empty() {
            let message =
                format!("Cell {} was cut short when its client left. {}", run.number(), about_calls.join(" "));
            context.replies.announcements().announce(message);
        }
        remarks.splice(..0, about_calls);
        if let Some(queued) = queued {
            context.grants.explain_closed_files(&queued.source);
        }
        for line in self
            .workspace
            .take_remarks(failed)
            .into_iter()
            .chain(context.grants.end_cell(failure.as_ref(), context.out))
        {
            match queued.as_ref().map(|queued| &queued.sender) {
                Some(sender) if sender.role != Role::Agent => context.out.tell(sender.peer, Notice::Message(line)),
                _ => remarks.push(format!("[{line}]")),
            }
        }
        if let Some(queued) = queued {
            self.variables.note_run(queued, run.number(), &names, context.replies.announcements());
        }
        run.finish(failure, names, context.out);
        let Some(queued) = queued else {
            if let Some((rebuild, after)) = self.resume.rebuild().zip(run.outcome()) {
                rebuild.ran(after);
            }
            return;
        };
        if queued.sender.role == Role::Agent {
            let mut part = part_of(run, queued, context.out);
            part.reply.failed = failed;
            for remark in remarks {
                text::push_line(&mut part.reply.text, &remark);
            }
            context.replies.finished(queued.cell, part, context.out);
        }
        if failed {
            let peer = queued.sender.peer;
            let is_chained =
                |queued: &QueuedCell| queued.sender.kind == SubmissionKind::Chained && queued.sender.peer == peer;
            self.drop_waiting(is_chained, "Not run, because a cell before it failed.", context);
        }
    }

    /// What an early reply says of a cell that has not ended.
    fn progress_of(&mut self, cell: CellId, out: &mut Effects) -> ReplyPart {
        if let Some(LastRun { run, queued: Some(queued), .. }) = &mut self.last
            && queued.cell == cell
            && !run.is_finished()
        {
            return ReplyPart { state: Some(run.state()), ..part_of(run, queued, out) };
        }
        let obstacle = match (self.queue.is_held(cell), self.resume.progress(), self.running()) {
            (true, ..) => "the person, who has paused you".into(),
            (_, Some(resume), _) => resume,
            (_, _, Some(last)) => format!("cell {}", last.run.number()),
            _ => "the sandbox".into(),
        };
        let state = Some(format!("has not started, and waits for {obstacle}"));
        ReplyPart { number: self.queue.number_of(cell).unwrap_or_default(), reply: Reply::default(), state }
    }

    pub fn interrupt(&mut self, stop: Stop, out: &mut Effects) {
        if let Some(run) = self.run_mut().filter(|run| !run.is_finished()) {
            run.stop(stop);
            out.command(Command::Interrupt { number: run.number() });
        }
    }

    pub fn set_waiting(&mut self, is_waiting: bool) {
        let is_waiting = is_waiting || self.workspace.is_under_way();
        if let Some(run) = self.run_mut() {
            run.set_waiting(is_waiting);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.last.as_ref()?.run.next_deadline()
    }

    pub fn tick(&mut self, context: &mut Context) {
        if let Some(run) = self.run_mut() {
            run.catch_up(context.out);
            match (run.is_overdue(), run.is_stopping()) {
                (false, _) => {}
                (true, false) => self.interrupt(Stop::Timeout, context.out),
                (true, true) => self.lose_kernel("The sandbox did not respond, and was replaced.", context),
            }
        }
        context.replies.answer_due(|cell, out| self.progress_of(cell, out), context.out);
    }

    pub fn edited(&self, cell: CellId, source: &str, replies: &mut Replies) {
        self.variables.note_edit(cell, source, replies.announcements());
    }

    /// With the fields that concern cells.
    pub fn status(&self) -> Status {
        Status {
            cells: self.queue.numbered(),
            busy: !self.queue.is_empty() || self.undo.is_some() || self.running().is_some(),
            running_since_ms: self.running().map(|last| last.since_ms),
            waiting_for: self.resume.progress(),
            ..Status::default()
        }
    }
}

fn part_of(run: &mut Run, queued: &mut QueuedCell, out: &mut Effects) -> ReplyPart {
    let mut reply = run.take_reply(out);
    if let Some(preface) = queued.preface.take() {
        reply.text = format!("{preface}\n{}", reply.text);
    }
    ReplyPart { number: run.number(), reply, state: None }
}
