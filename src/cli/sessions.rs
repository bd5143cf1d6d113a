//! `sessions` and `export`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::output::{self, say, table};
use crate::config::Settings;
use crate::notebook::{export, stored};
use crate::text;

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
    /// Another session than the latest
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

pub fn run(settings: &Settings, options: Options) -> Result<()> {
    let state = settings.workspace_state();
    let sessions = stored::list(&state);
    if options.remove_all || !options.remove.is_empty() {
        let mut removed: Vec<_> = options.remove.iter().map(|id| stored::find(&state, id)).collect::<Result<_>>()?;
        removed.extend(sessions.into_iter().filter(|session| options.remove_all && !session.is_running()));
        removed.iter().try_for_each(stored::StoredSession::remove)?;
        say(format!("Removed {}.", text::counted(removed.len(), "session")));
    } else if options.json {
        let entry = |session: &stored::StoredSession| {
            let modified = humantime::format_rfc3339_seconds(session.modified).to_string();
            json!({"id": session.id, "modified": modified, "bytes": session.bytes, "running": session.is_running(), "folder": session.folder})
        };
        output::json(&sessions.iter().map(entry).collect::<Value>());
    } else if sessions.is_empty() {
        say("This workspace has no stored sessions.");
    } else {
        let row = |session: &stored::StoredSession| {
            [session.id.clone(), session.last_use(), text::size(session.bytes), session.first_line()]
        };
        table(["SESSION", "LAST USED", "SIZE", "BEGINS WITH"], sessions.iter().map(row).collect());
    }
    Ok(())
}

pub fn export(settings: &Settings, options: ExportOptions) -> Result<()> {
    let state = settings.workspace_state();
    let session = match options.session {
        Some(id) => stored::find(&state, &id)?,
        None => stored::list(&state)
            .into_iter()
            .next()
            .context("this workspace has no stored session. Use --workspace for another's.")?,
    };
    let (notebook, path) = (session.load()?, options.output.unwrap_or_else(|| format!("{}.ipynb", session.id).into()));
    export::write(&notebook, &path)?;
    say(format!("Wrote {} to {}", text::counted(notebook.order().len(), "cell"), path.display()));
    Ok(())
}
