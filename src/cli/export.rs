//! `export`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::output::{note, say};
use crate::config::Settings;
use crate::notebook::dependencies::Runs;
use crate::notebook::export;
use crate::notebook::storage::journal;
use crate::notebook::storage::stored::{self, StoredSession};
use crate::util::text;

const MAX_WARNINGS: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// Ends in .ipynb, .py or .md [default: <the session's id>.ipynb]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep only the cell with this number, and those that it depends on
    #[arg(long = "for", value_name = "CELL")]
    for_cell: Option<String>,
}

pub fn run(settings: &Settings, options: Options) -> Result<()> {
    let state = settings.workspace_state();
    let sessions = stored::list(&state);
    let session = match &settings.session {
        Some(word) => &stored::find_by_name_or_id(&state, word)?,
        None => {
            stored::latest(&sessions).context("this workspace has no stored session. Use --workspace for another's.")?
        }
    };
    let (mut notebook, damaged) = journal::load_checked(&session.journal(), session.is_running())?;
    let mut warnings = Vec::new();
    if let Some(cell) = &options.for_cell {
        let mut runs = Runs::default();
        journal::read_checked(&session.journal(), session.is_running(), |event| runs.apply(event))?;
        (notebook, warnings) =
            runs.needed_by(cell, &notebook).with_context(|| format!("the session {}", describe(session)))?;
    }
    let path = options.output.unwrap_or_else(|| format!("{}.ipynb", session.id).into());
    warnings.extend(export::write(&notebook, &path)?);
    let cells = text::counted(notebook.order().len(), "cell");
    say(format!("Wrote {cells} to {}, from the session {}", path.display(), describe(session)));
    let newer = |other: &StoredSession| settings.session.is_none() && other.modified > session.modified;
    for other in sessions.iter().filter(|other| other.id != session.id && (other.is_running() || newer(other))) {
        say(format!("Not taken: {}. Use --session for it.", describe(other)));
    }
    if !damaged.is_empty() {
        let lines = text::shorten(&damaged.iter().map(usize::to_string).collect::<Vec<_>>().join(", "), 200);
        let count = text::counted(damaged.len(), "damaged line");
        let journal = session.journal();
        note(format!("warning: {} has {count} ({lines}). A cell or a part of one may be missing.", journal.display()));
    }
    for warning in warnings.iter().take(MAX_WARNINGS) {
        note(format!("warning: {warning}"));
    }
    if warnings.len() > MAX_WARNINGS {
        note(format!("warning: and {} more like these.", warnings.len() - MAX_WARNINGS));
    }
    Ok(())
}

fn describe(session: &StoredSession) -> String {
    let name = session.name().map(|name| format!("{name:?}, ")).unwrap_or_default();
    format!("{} ({name}{}; it begins with `{}`)", session.id, session.last_use(), session.first_line())
}
