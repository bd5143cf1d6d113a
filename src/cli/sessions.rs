//! `sessions`.

use anyhow::Result;
use serde_json::{Value, json};

use super::output::{self, note, say, table};
use crate::config::Settings;
use crate::notebook::storage::stored::{self, StoredSession};
use crate::registry::{self, Running, Scope};
use crate::undo::Store;
use crate::util::text;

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
