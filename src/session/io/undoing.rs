//! Undoes, redoes and compares what this session's cells did to files. Everything here blocks.

use anyhow::Result;

use crate::protocol::{Found, UndoAction, UndoRequest};
use crate::session::state::cells::undoing::{FilesJob, FilesOutcome};
use crate::undo::{BinaryFiles, Choice, Direction, History, Openers, PatchOptions, RestoreOptions, Store};
use crate::util::secrets;

#[derive(Clone)]
pub struct SessionFiles {
    store: Store,
    session: String,
}

impl SessionFiles {
    pub fn new(store: Store, session: String) -> Self {
        Self { store, session }
    }

    fn choice(&self, number: Option<u64>) -> Choice {
        Choice { session: Some(self.session.clone()), number }
    }

    pub fn carry_out(&self, job: FilesJob) -> FilesOutcome {
        let UndoRequest { action, number, .. } = job.request;
        let outcome = match action {
            UndoAction::Undo => self.apply(Direction::Undo, job),
            UndoAction::Redo => self.apply(Direction::Redo, job),
            UndoAction::Diff | UndoAction::DiffAll => {
                let patch = self.diff(number, action == UndoAction::DiffAll, None);
                patch.map(|patch| patch.map_or(FilesOutcome::NothingFound, FilesOutcome::Diff))
            }
        };
        outcome.unwrap_or_else(|error| FilesOutcome::Failed(format!("No file was changed: {error:#}.")))
    }

    fn apply(&self, direction: Direction, job: FilesJob) -> Result<FilesOutcome> {
        let history = History::open(&self.store)?;
        let Some(cell) = history.find(direction, &self.choice(job.request.number))? else {
            return Ok(FilesOutcome::NothingFound);
        };
        let takes_variables_back = job.undoable == Some(cell.number);
        let openers = if takes_variables_back { job.openers } else { Openers::default() };
        let outcome = history.apply(direction, &cell, &RestoreOptions { force: job.request.force, openers })?;
        let name = format!("the files of cell {}", cell.number);
        let text = outcome.describe(direction, &name, &format!("%{}", direction.verb()));
        Ok(FilesOutcome::Restored { number: cell.number, text, is_complete: outcome.is_complete() })
    }

    fn diff(&self, number: Option<u64>, is_of_all: bool, only: Option<String>) -> Result<Option<String>> {
        let history = History::open(&self.store)?;
        let options = PatchOptions { binary_files: BinaryFiles::Named, only };
        let choice = self.choice(number);
        let patch = if is_of_all { history.diff_all(&choice, &options)? } else { history.diff(&choice, &options)? };
        Ok(patch.map(|patch| secrets::known().redact(&String::from_utf8_lossy(&patch))))
    }

    pub fn diff_for_screen(&self, number: u64, path: Option<String>) -> Found {
        match self.diff(Some(number), false, path) {
            Ok(Some(patch)) if patch.is_empty() => Found::Nothing("A diff has nothing to show of that change.".into()),
            Ok(Some(patch)) => Found::Diff(patch),
            Ok(None) => Found::Nothing(format!("What cell {number} changed is no longer kept.")),
            Err(error) => Found::Nothing(format!("No diff: {error:#}.")),
        }
    }
}
