//! Runs the cells of a resume, and the magics that must be carried out before a cell.

use tokio::time::Instant;

use super::{Cells, LastRun};
use crate::notebook::session_magics::{restarts_before, session_to_resume, undo_request};
use crate::protocol::{CellId, CellKind, Edit, Event, new_cell_id};
use crate::session::state::calls::open::{Mode, Origin};
use crate::session::state::cells::run::{OutputMode, Run};
use crate::session::state::context::Context;
use crate::session::state::effects::{Command, ResumeSource};
use crate::session::state::resume::ResumeRequest;
use crate::session::state::resume::history::RecordedSession;
use crate::session::state::resume::rebuild::{Rebuild, Step};
use crate::util::files;

impl Cells {
    /// For `--resume`. False if it is too late, because the session has variables of its own.
    pub fn resume_at_start(&mut self) -> bool {
        let is_fresh = self.queue.numbered() == 0 && !self.resume.has_resumed();
        if is_fresh && !self.resume.is_pending() {
            self.resume.want(ResumeRequest { source: ResumeSource::Last, cell: None });
        }
        is_fresh || self.resume.is_pending()
    }

    /// True if the next cell starts with one of the session's own magics, which has now been set going.
    pub(super) fn carry_out_leading_magic(&mut self, context: &mut Context) -> bool {
        let Some(queued) = self.queue.peek() else { return false };
        if self.magic_done_for.replace(queued.cell) == Some(queued.cell) {
            return false;
        }
        let cell = queued.cell;
        if let Some(request) = undo_request(&queued.source) {
            match request {
                Ok(_) if self.options.is_replay || self.magic_output.as_ref().is_some_and(|it| it.0 == cell) => {}
                Ok(request) => self.begin_undo(request, Some((cell, queued.sender.role)), context),
                Err(usage) => self.drop_waiting(|queued| queued.cell == cell, &usage, context),
            }
            return true;
        }
        if restarts_before(&queued.source) {
            self.restart_python(context);
            return true;
        }
        let Some(word) = session_to_resume(&queued.source) else { return false };
        if self.options.is_replay {
            return false;
        }
        let cell = Some(cell);
        match word {
            "" if self.variables.were_lost() => self.rebuild_in_fresh_python(cell, context),
            "" if self.resume.has_resumed() => {
                context.announce_with_scripts("This session has been resumed already.".into())
            }
            "" => self.resume.want(ResumeRequest { source: ResumeSource::Last, cell }),
            _ => self.resume.want(ResumeRequest { source: ResumeSource::Chosen(word.into()), cell }),
        }
        true
    }

    /// Between cells only. The variables come back from this session's own journal.
    pub(super) fn rebuild_in_fresh_python(&mut self, cell: Option<CellId>, context: &mut Context) {
        self.want_own_variables(cell, context);
        context.out.command(Command::Restart);
    }

    pub(super) fn rebuild_in_new_sandbox(&mut self, context: &mut Context) {
        self.want_own_variables(None, context);
        self.kernel.stop(context.out);
        self.workspace.lose_sandbox();
        self.kernel.start(context.out);
    }

    fn want_own_variables(&mut self, cell: Option<CellId>, context: &mut Context) {
        context.requests.abandon_all(context.out);
        if !self.variables.are_empty() || self.variables.were_lost() {
            self.resume.want(ResumeRequest { source: ResumeSource::Own, cell });
        }
        self.variables.clear();
    }

    pub fn journal_loaded(&mut self, recorded: Result<RecordedSession, String>, context: &mut Context) {
        let Some(request) = self.resume.journal_loaded() else { return };
        match recorded.map_err(|error| format!("Nothing was resumed: {error}.")) {
            Ok(mut recorded) => {
                self.kernel.add_servers(&recorded.servers, context.out);
                self.kernel.record(context.out);
                if request.source == ResumeSource::Own {
                    self.resume.leave_out_crashes(&mut recorded);
                }
                let present = self.variables.names();
                let (rebuild, record) =
                    Rebuild::new(recorded, request.source == ResumeSource::Own, present, &mut self.queue, context.out);
                context.requests.set_record(Some(record));
                self.resume.begin(request, rebuild);
            }
            Err(error) if request.cell.is_some() => {
                self.drop_waiting(|queued| Some(queued.cell) == request.cell, &error, context)
            }
            Err(error) => context.announce_with_scripts(error),
        }
    }

    pub(super) fn start_step(&mut self, Step { cell, number, task, timeout }: Step, context: &mut Context) {
        self.workspace.begin_cell(number, Mode::Resumed, context.out);
        context.out.command(Command::Run { number, task });
        let timeout = timeout.unwrap_or_default().max(self.options.timeout);
        let run = Run::start(cell, number, timeout, OutputMode::Silent, context.out);
        let origin = Origin { cell, number, mode: Mode::Resumed, began: Instant::now() };
        context.requests.begin_cell(origin, usize::MAX);
        context.grants.begin_cell(origin, context.out);
        self.last = Some(LastRun { run, queued: None, since_ms: files::unix_milliseconds() });
    }

    /// A resume keeps no checkpoints, so it starts again without the run that crashed it.
    pub(super) fn resume_crashed(&mut self, number: u64, cause: &str, context: &mut Context) {
        if !self.resume.start_again_without(number, cause) {
            return self.lose_kernel(cause, context);
        }
        context.requests.set_record(None);
        self.crash(cause, context);
        self.variables.clear();
        context.out.command(Command::Restart);
    }

    pub(super) fn end_resume(&mut self, context: &mut Context) {
        let Some(rebuild) = self.resume.end() else { return };
        context.requests.set_record(None);
        self.kernel.mark_stale();
        self.add_report(rebuild.report(), context);
    }

    /// Announces it, and keeps it in the notebook, where the screen can show all its lines.
    pub(super) fn add_report(&self, report: String, context: &mut Context) {
        self.add_note(report.clone(), context);
        context.announce_with_scripts(report);
    }

    pub(super) fn add_note(&self, source: String, context: &mut Context) {
        // No cell has the id 0, which puts this one at the end.
        let note = Edit::Inserted { cell: new_cell_id(), after: Some(0), kind: CellKind::Markdown, source };
        context.out.emit(Event::Edited(note));
    }
}
