//! Undoes, redoes and compares what this session's cells did to files. Everything here blocks.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::config::Settings;
use crate::grants::{PathGuards, Treatment};
use crate::protocol::{Found, UndoAction, UndoRequest};
use crate::session::state::cells::undoing::{FilesJob, FilesOutcome};
use crate::undo::{BinaryFiles, Choice, Direction, History, Openers, PartlyDone, PatchOptions, RestoreOptions, Store};
use crate::util::secrets;

#[derive(Clone)]
pub struct SessionFiles {
    settings: Arc<Settings>,
    session: String,
}

impl SessionFiles {
    pub fn new(settings: Arc<Settings>, session: String) -> Self {
        Self { settings, session }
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
                let patch = self.diff(number, action == UndoAction::DiffAll, true, None);
                patch.map(|patch| patch.map_or(FilesOutcome::NothingFound, FilesOutcome::Diff))
            }
        };
        match outcome {
            Ok(outcome) => outcome,
            Err(error) if error.is::<PartlyDone>() => FilesOutcome::Failed(format!("{error:#}.")),
            Err(error) => FilesOutcome::Failed(format!("No file was changed: {error:#}.")),
        }
    }

    fn apply(&self, direction: Direction, job: FilesJob) -> Result<FilesOutcome> {
        let history = History::open(&Store::of(&self.settings))?;
        let Some(cell) = history.find(direction, &self.choice(job.request.number))? else {
            return Ok(FilesOutcome::NothingFound);
        };
        let takes_variables_back = job.undoable == Some(cell.number);
        let openers = if takes_variables_back { job.openers } else { Openers::default() };
        let mut options = RestoreOptions { force: job.request.force, openers, is_guarded: None };
        if job.is_by_agent {
            let guards = PathGuards::read(&self.settings)?;
            let workspace = self.settings.paths.workspace.clone();
            let is_guarded = move |path: &Path| !matches!(guards.treatment(&workspace.join(path)), Treatment::Open);
            options.is_guarded = Some(Box::new(is_guarded));
        }
        let outcome = history.apply(direction, &cell, &options)?;
        let name = format!("the files of cell {}", cell.number);
        let text = outcome.describe(direction, &name, &format!("%{}", direction.verb()));
        Ok(FilesOutcome::Restored { number: cell.number, text, is_complete: outcome.is_complete() })
    }

    fn diff(
        &self,
        number: Option<u64>,
        is_of_all: bool,
        is_for_cells: bool,
        only: Option<String>,
    ) -> Result<Option<String>> {
        let history = History::open(&Store::of(&self.settings))?;
        let options = PatchOptions { binary_files: BinaryFiles::Named, is_for_cells, only };
        let choice = self.choice(number);
        let patch = if is_of_all { history.diff_all(&choice, &options)? } else { history.diff(&choice, &options)? };
        Ok(patch.map(|patch| secrets::known().redact(&String::from_utf8_lossy(&patch))))
    }

    pub fn diff_for_screen(&self, number: u64, path: Option<String>) -> Found {
        match self.diff(Some(number), false, false, path) {
            Ok(Some(patch)) if patch.is_empty() => Found::Nothing("A diff has nothing to show of that change.".into()),
            Ok(Some(patch)) => Found::Diff(patch),
            Ok(None) => Found::Nothing(format!("What cell {number} changed is no longer kept.")),
            Err(error) => Found::Nothing(format!("No diff: {error:#}.")),
        }
    }
}
