//! Runs a notebook from the top, as papermill does.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::runner::Runner;
use crate::cli::output::note;
use crate::notebook::{Notebook, export, parameters};
use crate::protocol::{CellKind, Event, FailureKind, PERSON, Submission, SubmissionKind};
use crate::util::{files, secrets};

pub struct Job {
    notebook: Notebook,
    path: PathBuf,
    output: Option<PathBuf>,
    /// Of the notebook's file, if that is the output too.
    digest_to_replace: Option<String>,
}

impl Job {
    /// Finds what is wrong with either file before anything has run.
    pub fn read(path: &Path, values: &Map<String, Value>, output: Option<PathBuf>) -> Result<Self> {
        let is_in_place = output.as_ref().is_some_and(|output| output.canonicalize().ok() == path.canonicalize().ok());
        let digest_to_replace = if is_in_place { files::digest_of_file(path) } else { None };
        let notebook = parameters::open(path, values)?;
        output.as_deref().map(export::check_writable).transpose()?;
        for name in values.keys().filter(|name| !parameters::is_used(&notebook, name)) {
            note(format!("warning: no cell of {} names the parameter {name}.", path.display()));
        }
        Ok(Self { notebook, path: path.into(), output, digest_to_replace })
    }

    /// Gives the exit status.
    pub async fn run(mut self, runner: &mut Runner) -> Result<u8> {
        let status = self.run_cells(runner).await;
        if let Some(output) = &self.output {
            self.notebook.abandon_busy_cells();
            self.write(output).context("the notebook ran, and `sandbook export` has its outputs")?;
        }
        status
    }

    async fn run_cells(&mut self, runner: &mut Runner) -> Result<u8> {
        let cells: Vec<_> = self.notebook.cells().cloned().collect();
        for (index, cell) in cells.iter().enumerate() {
            if cell.kind != CellKind::Code || cell.source.trim().is_empty() || cell.has_tag("skip-execution") {
                continue;
            }
            let submission = Submission {
                cell: cell.id,
                source: cell.source.clone(),
                author: PERSON.into(),
                kind: SubmissionKind::Job,
                ..Submission::default()
            };
            let ending = runner.run(submission, true, |event| self.record(event)).await?;
            match &ending.failure {
                Some(failure) if matches!(failure.kind, FailureKind::Raised(_)) && cell.has_tag("raises-exception") => {
                }
                Some(failure) => {
                    runner.note(&failure.text);
                    runner.note(&format!(
                        "{} stopped at its cell {} of {}.",
                        self.path.display(),
                        index + 1,
                        cells.len()
                    ));
                    return Ok(if failure.was_stopped() { ending.stop.unwrap_or(1) } else { 1 });
                }
                None if ending.exit.is_some() || ending.stop.is_some() => return Ok(ending.stop.unwrap_or(0)),
                None => {}
            }
        }
        Ok(0)
    }

    /// Without secrets, as the journal has it. The code is the person's own, and stays.
    fn record(&mut self, event: Event) {
        if matches!(event, Event::Queued { .. }) {
            return self.notebook.apply(event);
        }
        match secrets::known().redact_fields(&event) {
            Some(redacted) => self.notebook.apply(redacted),
            None => note("warning: an output is left out of the notebook, since a secret in it cannot be masked."),
        }
    }

    fn write(&self, output: &Path) -> Result<()> {
        let has_changed = self.digest_to_replace.is_some() && self.digest_to_replace != files::digest_of_file(output);
        ensure!(!has_changed, "{} was changed meanwhile, so it is not replaced", output.display());
        export::write(&self.notebook, output).map(drop)
    }
}
