//! `diff`, `undo` and `redo`.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use crossterm::style::Stylize;

use super::output::{self, note, say};
use crate::config::{self, Settings};
use crate::grants;
use crate::notebook::storage::stored;
use crate::undo::{BinaryFiles, Choice, Direction, History, NOT_SHOWN, PatchOptions, RestoreOptions, Store, listed};
use crate::util::invisible_chars;
use crate::util::secrets::MASK;

#[derive(clap::Args)]
pub struct DiffOptions {
    /// A cell's number, in the session that last changed a file or in --session [default: the last that changed one]
    cell: Option<u64>,
    /// All the cells of that session that are not undone
    #[arg(long, conflicts_with = "cell")]
    all: bool,
}

#[derive(clap::Args)]
pub struct UndoOptions {
    /// A cell's number, in the session that last changed a file or in --session [default: one cell further]
    cell: Option<u64>,
    /// Also replace the files that have changed since. The opposite command brings them back
    #[arg(long)]
    force: bool,
}

fn choice(settings: &Settings, number: Option<u64>) -> Result<Choice> {
    let find = |word: &String| stored::find_by_name_or_id(&settings.workspace_state(), word);
    Ok(Choice { session: settings.session.as_ref().map(find).transpose()?.map(|session| session.id), number })
}

pub fn diff(settings: &Settings, options: &DiffOptions) -> Result<()> {
    let history = History::open(&Store::of(settings))?;
    let choice = choice(settings, options.cell)?;
    // Reading the values of the remembered grants has them hidden, even if they are newer than the cell.
    grants::Store::of(&settings.paths).snapshot();
    let is_terminal = std::io::stdout().is_terminal();
    let binary_files = if is_terminal { BinaryFiles::Named } else { BinaryFiles::Encoded };
    let patch_options = PatchOptions { binary_files, is_for_cells: false, only: None };
    let patch =
        if options.all { history.diff_all(&choice, &patch_options)? } else { history.diff(&choice, &patch_options)? };
    let text = String::from_utf8_lossy(patch.as_deref().unwrap_or_default());
    let left_out: Vec<_> = text.lines().filter_map(|line| Some(line.strip_prefix(NOT_SHOWN)?.trim().into())).collect();
    if !is_terminal && !left_out.is_empty() {
        note(format!("The diff lacks the changes to {}, which `git apply` would leave out.", listed(&left_out)));
    }
    if text.contains(MASK) {
        note(format!("A granted value shows as {MASK}, which `git apply` would write in its place."));
    }
    match (&patch, options.cell) {
        (Some(_), _) if is_terminal => show_in_colour(&text),
        (Some(patch), _) => output::raw(patch),
        (None, Some(number)) => bail!("{}", History::nothing_to("compare", Some(number))),
        (None, None) => note(History::nothing_to("compare", None)),
    }
    Ok(())
}

fn show_in_colour(patch: &str) {
    let has_colour = config::variable("NO_COLOR").is_none();
    for line in patch.lines().map(invisible_chars::spelled_out) {
        let styled = match line.chars().next() {
            _ if !has_colour => line.stylize(),
            Some('+') => line.green(),
            Some('-') => line.red(),
            Some('@') => line.cyan(),
            Some('d') => line.bold(),
            _ => line.stylize(),
        };
        output::raw(format!("{styled}\n").as_bytes());
    }
}

pub fn apply(settings: &Settings, direction: Direction, options: &UndoOptions) -> Result<ExitCode> {
    let history = History::open(&Store::of(settings))?;
    let cell = history.find(direction, &choice(settings, options.cell)?)?;
    let cell = cell.with_context(|| History::nothing_to(direction.verb(), options.cell))?;
    let outcome =
        history.apply(direction, &cell, &RestoreOptions { force: options.force, ..RestoreOptions::default() })?;
    let name = format!("cell {} of the session {}", cell.number, cell.session);
    say(outcome.describe(direction, &name, &format!("sandbook {}", direction.verb())));
    Ok(if outcome.is_complete() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
