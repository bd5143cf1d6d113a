//! How much of the workspace the sandbox has, and how much it should have.

use std::collections::VecDeque;

use crate::grants::CellChanges;
use crate::protocol::FileAccess;
use crate::sandbox::Access;
use crate::session::state::calls::open::Mode;
use crate::session::state::effects::{Command, Effects};
use crate::undo::Openers;

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    /// The cell does not run without it.
    BeforeCell,
    InCell,
}

#[derive(Default)]
pub struct WorkspaceAccess {
    granted: FileAccess,
    /// The most that this sandbox has had. Code may still hold that open.
    widest: FileAccess,
    has_git_grant: bool,
    has_had_git: bool,
    /// Of the last cell, whose tasks may still ask for a grant.
    mode: Option<Mode>,
    under_way: VecDeque<(Timing, Access)>,
    remarks: Vec<String>,
    /// Of the last cell.
    number: u64,
    has_changed_files: bool,
    openers: Openers,
    /// Whether any sandbox of the session could write.
    has_written: bool,
}

impl WorkspaceAccess {
    /// A wider grant reaches code that is running, which may have asked for it.
    pub fn grant(&mut self, granted: FileAccess, has_git_grant: bool, is_cell_running: bool, out: &mut Effects) {
        let is_wider = granted > self.granted || (has_git_grant && !self.has_git_grant);
        self.granted = granted;
        self.has_git_grant = has_git_grant;
        if is_wider && is_cell_running {
            self.share(Timing::InCell, out);
        }
    }

    /// `.env` must read with a variable that the running cell has just been granted.
    pub fn refresh(&mut self, out: &mut Effects) {
        self.share(Timing::InCell, out);
    }

    pub fn begin_cell(&mut self, number: u64, mode: Mode, out: &mut Effects) {
        self.number = number;
        self.mode = Some(mode);
        self.share(Timing::BeforeCell, out);
    }

    fn share(&mut self, timing: Timing, out: &mut Effects) {
        let access = match (self.granted, self.mode) {
            // The grant was revoked in the middle of a resume, and the writable mount is still there.
            (FileAccess::None, Some(Mode::Resumed)) if self.widest == FileAccess::Write => Access::Throwaway,
            (FileAccess::None, _) | (_, None) => return,
            (_, Some(Mode::Replayed | Mode::Resumed)) => Access::Throwaway,
            (FileAccess::Read, Some(Mode::Live)) => Access::Read,
            (FileAccess::Write, Some(Mode::Live)) => Access::Write,
        };
        self.has_written |= access == Access::Write;
        self.under_way.push_back((timing, access));
        self.has_had_git |= self.has_git_grant;
        out.command(Command::Share { access, has_git_grant: self.has_git_grant, number: self.number });
    }

    /// Gives the error back if the cell was not run because of it.
    pub fn shared(&mut self, outcome: Result<(), String>) -> Option<String> {
        match (self.under_way.pop_front()?, outcome) {
            ((_, Access::Write), Ok(())) => self.widest = FileAccess::Write,
            (_, Ok(())) => self.widest = self.widest.max(FileAccess::Read),
            ((Timing::BeforeCell, _), Err(error)) => return Some(error),
            ((Timing::InCell, _), Err(error)) => self.remarks.push(error),
        }
        None
    }

    pub fn is_under_way(&self) -> bool {
        !self.under_way.is_empty()
    }

    pub fn needs_new_sandbox(&self) -> bool {
        self.widest > self.granted || (self.has_had_git && !self.has_git_grant)
    }

    pub fn lose_sandbox(&mut self) {
        *self = Self {
            granted: self.granted,
            has_git_grant: self.has_git_grant,
            remarks: std::mem::take(&mut self.remarks),
            has_changed_files: self.has_changed_files,
            has_written: self.has_written,
            ..Self::default()
        };
    }

    pub fn has_written(&self) -> bool {
        self.has_written
    }

    pub fn openers(&self) -> &Openers {
        &self.openers
    }

    pub fn note_changes(&mut self, CellChanges { files, lines, openers }: CellChanges) {
        self.remarks.extend(lines);
        self.has_changed_files = !files.listed.is_empty();
        self.openers = openers;
    }

    pub fn take_remarks(&mut self, has_failed: bool) -> Vec<String> {
        if std::mem::take(&mut self.has_changed_files) && has_failed {
            self.remarks.push("Those changes are kept. %diff shows them, and %undo takes them back.".into());
        }
        std::mem::take(&mut self.remarks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::state::effects::Effect;

    fn ordered(out: &mut Effects) -> Vec<Access> {
        let access =
            |effect| if let Effect::Command(Command::Share { access, .. }) = effect { Some(access) } else { None };
        out.take().into_iter().filter_map(access).collect()
    }

    #[test]
    fn a_run_from_the_record_never_gets_to_write() {
        let mut workspace = WorkspaceAccess::default();
        let out = &mut Effects::default();
        workspace.begin_cell(1, Mode::Resumed, out);
        workspace.grant(FileAccess::Write, false, true, out);
        workspace.begin_cell(1, Mode::Replayed, out);
        workspace.begin_cell(1, Mode::Live, out);
        assert_eq!(ordered(out), [Access::Throwaway, Access::Throwaway, Access::Write]);
        for _ in 0..3 {
            workspace.shared(Ok(()));
        }
        workspace.grant(FileAccess::None, false, false, out);
        workspace.begin_cell(1, Mode::Resumed, out);
        assert_eq!(ordered(out), [Access::Throwaway]);
    }

    #[test]
    fn only_access_that_the_sandbox_has_had_takes_a_new_one_to_end() {
        let mut workspace = WorkspaceAccess::default();
        let out = &mut Effects::default();
        for (outcome, needs_new) in [(Err("no".into()), false), (Ok(()), true)] {
            workspace.grant(FileAccess::Write, false, false, out);
            workspace.begin_cell(1, Mode::Live, out);
            assert_eq!(workspace.shared(outcome.clone()), outcome.err());
            workspace.grant(FileAccess::Read, false, false, out);
            assert_eq!(workspace.needs_new_sandbox(), needs_new);
        }
        workspace.lose_sandbox();
        assert!(!workspace.needs_new_sandbox());
    }
}
