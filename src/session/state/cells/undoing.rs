//! Undo, redo and diff. A cell's files go back first, so that its checkpoint finds them as it left them.

use anyhow::{Result, ensure};

use super::Cells;
use crate::kernel::Rollback;
use crate::protocol::{CellId, Event, FileAccess, Notice, Rewind, Role, UndoAction, UndoRequest};
use crate::session::state::cells::variables::listed;
use crate::session::state::context::Context;
use crate::session::state::effects::{Command, Work};
use crate::undo::Openers;

#[derive(Debug)]
pub struct FilesJob {
    pub request: UndoRequest,
    pub is_by_agent: bool,
    /// The cell whose variables can be taken back, and what its sandbox had open at its end.
    pub undoable: Option<u64>,
    pub openers: Openers,
}

pub enum FilesOutcome {
    Restored { number: u64, text: String, is_complete: bool },
    Diff(String),
    NothingFound,
    Failed(String),
}

/// One that is under way. No cell starts meanwhile.
pub struct Undo {
    request: UndoRequest,
    /// The waiting cell that begins with the magic. Without one, a key on the screen asked.
    cell: Option<CellId>,
    is_by_agent: bool,
    lines: Vec<String>,
    is_complete: bool,
    waits_for_kernel: bool,
}

impl Cells {
    /// For a key on the screen.
    pub fn undo(&mut self, request: UndoRequest, context: &mut Context) -> Result<()> {
        ensure!(self.running().is_none(), "A cell is running. Interrupt it first.");
        ensure!(self.undo.is_none(), "The last undo has not ended yet.");
        self.begin_undo(request, None, context);
        Ok(())
    }

    pub(super) fn begin_undo(&mut self, request: UndoRequest, cell: Option<(CellId, Role)>, context: &mut Context) {
        let is_by_agent = cell.is_some_and(|(_, role)| role == Role::Agent);
        let cell = cell.map(|(cell, _)| cell);
        let is_complete = true;
        self.undo = Some(Undo { request, cell, is_by_agent, lines: Vec::new(), is_complete, waits_for_kernel: false });
        let is_diff = matches!(request.action, UndoAction::Diff | UndoAction::DiffAll);
        let needed = if is_diff { FileAccess::Read } else { FileAccess::Write };
        if self.workspace.has_written() && (!is_by_agent || context.grants.files() >= needed) {
            let job =
                FilesJob { request, is_by_agent, undoable: self.undoable(), openers: self.workspace.openers().clone() };
            context.out.work(Work::Files(job));
        } else {
            self.files_done(FilesOutcome::NothingFound, context);
        }
    }

    fn undoable(&self) -> Option<u64> {
        if self.kernel.is_up() && !self.resume.is_pending() { self.variables.undoable_cell() } else { None }
    }

    pub fn files_done(&mut self, outcome: FilesOutcome, context: &mut Context) {
        let undoable = self.undoable();
        let Some(undo) = &mut self.undo else { return };
        let is_undo = undo.request.action == UndoAction::Undo;
        match outcome {
            FilesOutcome::Restored { number, text, is_complete } => {
                if is_complete {
                    context.out.emit(Event::FilesRestored { number, is_undone: is_undo });
                }
                if !undo.is_by_agent {
                    context.replies.announcements().announce(format!("The person asked for this. {text}"));
                }
                undo.lines.push(text);
                undo.is_complete = is_complete;
                undo.waits_for_kernel = is_undo && undoable == Some(number);
                if !undo.waits_for_kernel {
                    undo.lines.push("The variables stay as they are.".into());
                }
            }
            FilesOutcome::Diff(patch) => undo.lines.push(patch),
            FilesOutcome::NothingFound
                if is_undo && undoable.is_some() && undo.request.number.or(undoable) == undoable =>
            {
                undo.waits_for_kernel = true;
            }
            FilesOutcome::NothingFound => undo.fail(nothing_found(undo.request)),
            FilesOutcome::Failed(error) => undo.fail(error),
        }
        if undo.waits_for_kernel { context.out.command(Command::Undo) } else { self.end_undo(context) }
    }

    /// The kernel's answer, which is `None` if it had no checkpoint.
    pub fn undone(&mut self, rollback: Option<Rollback>, context: &mut Context) {
        let Some(undo) = self.undo.as_mut().filter(|undo| undo.waits_for_kernel) else { return };
        let Some(rollback) = rollback else {
            undo.fail("The variables cannot be taken back, because their copy is gone.".into());
            return self.end_undo(context);
        };
        context.requests.abandon_all(context.out);
        let (number, names) = self.variables.undo(rollback.restored);
        let names = if names.is_empty() { String::new() } else { format!(" ({})", listed(&names)) };
        let undid = format!("cell {number}: the variables are as they were before it{names}.");
        if !undo.is_by_agent {
            context.replies.announcements().announce(format!("The person undid {undid}"));
        }
        undo.lines.push(format!("Undid {undid} Its calls stay as they are."));
        context.out.emit(Event::Rewound { to: rollback.restored, cause: Rewind::Undo });
        self.end_undo(context);
        if let Some(obstacle) = self.obstacle_in(&rollback) {
            self.give_up_checkpoint(&format!("The variables cannot be taken back, because {obstacle}."), context);
        } else if !rollback.lines().is_empty() {
            let report = format!("Not all is as it was before cell {number}.{}", rollback.lines());
            self.add_report(report, context);
        }
    }

    fn end_undo(&mut self, context: &mut Context) {
        let Some(Undo { cell, lines, is_complete, .. }) = self.undo.take() else { return };
        let text = lines.join("\n");
        match cell {
            Some(cell) if is_complete => self.magic_output = Some((cell, text)),
            Some(cell) => self.drop_waiting(|queued| queued.cell == cell, &text, context),
            // The status line has room for too little of what was kept.
            None if !is_complete && lines.len() > 1 => self.add_note(text.replace('\n', "\n\n"), context),
            None => context.out.tell_screens(Notice::Message(lines.join(" "))),
        }
    }
}

impl Undo {
    fn fail(&mut self, reason: String) {
        self.lines.push(reason);
        self.is_complete = false;
    }
}

fn nothing_found(UndoRequest { action, number, .. }: UndoRequest) -> String {
    let cells = number.map_or("no cell of this session has".into(), |number| format!("cell {number} has no"));
    match action {
        UndoAction::Undo => {
            format!("Nothing to undo: {cells} changes of files, and only the last cell's variables can be taken back.")
        }
        UndoAction::Redo => format!("Nothing to redo: {cells} changes of files that are undone."),
        UndoAction::Diff | UndoAction::DiffAll => format!("Nothing to compare: {cells} changes of files."),
    }
}
