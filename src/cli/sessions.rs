//! `sessions` and `export`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::output::{self, note, say, table};
use crate::config::Settings;
use crate::notebook::dependencies::Runs;
use crate::notebook::export;
use crate::notebook::storage::journal;
use crate::notebook::storage::stored::{self, StoredSession};
use crate::registry::{self, Running, Scope};
use crate::undo::Store;
use crate::util::text;

const MAX_WARNINGS: usize = 20;

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Options {
    /// Remove these sessions. The start or the end of an id is enough
    #[arg(long, value_name = "ID", num_args = 1..)]
    remove: Vec<String>,
    /// Remove every session that is not running
    #[arg(long)]
    remove_all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ExportOptions {
    /// Ends in .ipynb, .py or .md [default: <the session's id>.ipynb]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep only the cell with this number, and those that it depends on
    #[arg(long = "for", value_name = "CELL")]
    for_cell: Option<String>,
}

pub async fn run(settings: &Settings, options: Options) -> Result<()> {
    let state = settings.workspace_state();
    let sessions = stored::list(&state);
    if options.remove_all || !options.remove.is_empty() {
        let mut removed: Vec<_> = options.remove.iter().map(|id| stored::find(&state, id)).collect::<Result<_>>()?;
        removed.extend(sessions.into_iter().filter(|session| options.remove_all && !session.is_running()));
        removed.iter().try_for_each(StoredSession::remove)?;
        removed.iter().try_for_each(|session| Store::of(settings).remove_session(&session.id))?;
        say(format!("Removed {}.", text::counted(removed.len(), "session")));
        for folder in removed.iter().filter_map(StoredSession::saved_files) {
            say(format!("Saved files stay in {}", settings.paths.display(&folder)));
        }
        return Ok(());
    }
    let mut running = registry::find(&settings.paths, Scope::Workspace).await;
    for obstacle in running.iter().filter_map(|running| running.obstacle.as_ref()) {
        note(format!("A running session {obstacle}."));
    }
    running.retain(|running| running.status.demo == settings.demo && running.obstacle.is_none());
    let unrecorded = without_a_journal(running, &sessions);
    if options.json {
        let entry = |session: &StoredSession| {
            let modified = humantime::format_rfc3339_seconds(session.modified).to_string();
            json!({"id": session.id, "name": session.name(), "modified": modified, "bytes": session.bytes,
                   "running": session.is_running(), "folder": session.folder})
        };
        // Scripts count on an id, and without a name there would be nothing to tell of it.
        let named = unrecorded.into_iter().filter_map(|running| running.name);
        let bare =
            |name| json!({"id": null, "name": name, "modified": null, "bytes": 0, "running": true, "folder": null});
        output::json(&sessions.iter().map(entry).chain(named.map(bare)).collect::<Value>());
    } else if sessions.is_empty() && unrecorded.is_empty() {
        say("This workspace has no stored sessions, and none is running.");
    } else {
        let row = |session: &StoredSession| {
            let name = session.name().unwrap_or_default();
            [session.id.clone(), name, session.last_use(), text::size(session.bytes), session.first_line()]
        };
        let bare = |running: Running| {
            ["-", &running.name.unwrap_or_default(), "running", "", "(no cells yet)"].map(String::from)
        };
        let rows = unrecorded.into_iter().map(bare).chain(sessions.iter().map(row));
        table(["SESSION", "NAME", "LAST USED", "SIZE", "BEGINS WITH"], rows.collect());
    }
    Ok(())
}

/// A journal is made at the first cell.
fn without_a_journal(mut running: Vec<Running>, sessions: &[StoredSession]) -> Vec<Running> {
    running.sort_by_key(|running| running.status.cells);
    for name in sessions.iter().filter(|session| session.is_running()).map(StoredSession::name) {
        if let Some(index) = running.iter().rposition(|running| running.name == name) {
            running.remove(index);
        }
    }
    running
}

pub fn export(settings: &Settings, options: ExportOptions) -> Result<()> {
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
