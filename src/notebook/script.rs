//! A notebook as a Python script that `sandbook run` takes, in the "percent" format that editors read as cells.

use std::collections::{HashMap, HashSet};

use super::session_magics::without_session_magics;
use super::{Cell, CellState, Notebook, UNRECORDED_INPUT};
use crate::protocol::CellKind;
use crate::util::text;

pub fn heading(cell: &Cell) -> String {
    let author = text::one_line(cell.author.as_deref().unwrap_or_default());
    cell.number.map(|number| format!("[{number}] {author}")).unwrap_or_default().trim().to_owned()
}

/// Code comes in the order in which it ran. What did not run to its end is a comment.
pub fn of(notebook: &Notebook) -> String {
    let has_run = notebook.cells().any(|cell| cell.number.is_some());
    // Text and drafts stay above the cell that they stood above.
    let mut above = HashMap::new();
    let mut pending = Vec::new();
    for cell in notebook.cells() {
        match cell.number {
            Some(_) => drop(above.insert(cell.id, std::mem::take(&mut pending))),
            None => pending.push(cell),
        }
    }
    let mut cells = Vec::new();
    for run in notebook.runs().into_iter().filter(|run| run.number.is_some()) {
        cells.extend(above.remove(&run.id).unwrap_or_default());
        cells.push(run);
    }
    cells.into_iter().chain(pending).map(|cell| section(cell, has_run)).collect::<Vec<_>>().join("\n")
}

/// Why a cell of code is a comment.
fn omission(cell: &Cell, has_run: bool) -> Option<String> {
    match &cell.failure {
        Some(failure) => Some(format!("failed: {}", text::one_line(failure.kind.name()))),
        None if cell.state == CellState::Undone => Some("undone".into()),
        None if cell.is_shell() => Some("ran in a container".into()),
        None if cell.is_busy() => Some("not finished".into()),
        None => (has_run && cell.number.is_none()).then(|| "never run".into()),
    }
}

fn section(cell: &Cell, has_run: bool) -> String {
    let title = format!("# %% {}", heading(cell)).trim_end().to_owned();
    let source = cell.ran_source.as_ref().unwrap_or(&cell.source);
    let edit =
        cell.ran_source.as_ref().map(|_| format!("\n# %% (edited since, never run)\n{}", commented(&cell.source)));
    let section = match (cell.kind, omission(cell, has_run)) {
        (CellKind::Markdown, _) => format!("# %% [markdown]\n{}", commented(source)),
        (CellKind::Raw, _) => format!("# %% [raw]\n{}", commented(source)),
        (CellKind::Code, Some(reason)) => format!("{title} ({reason})\n{}", commented(source)),
        // The cells that a resume ran are in the notebook too.
        (CellKind::Code, None) => format!("{title}\n{}\n", without_session_magics(source).trim_end()),
    };
    section + &edit.unwrap_or_default()
}

fn commented(source: &str) -> String {
    // A magic gets two marks, or `# %%time` would begin a cell.
    let mark = |line: &str| if line.trim_start().starts_with("%%") { "# #" } else { "#" };
    let comment = |line: &str| format!("{} {}", mark(line), line.replace('\0', "")).trim_end().to_owned() + "\n";
    source.lines().flat_map(|line| line.split('\r')).map(comment).collect()
}

/// Where the script may not do what the session did.
pub fn warnings(notebook: &Notebook) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut read_later = HashSet::new();
    for run in notebook.runs().into_iter().rev().filter(|run| run.state != CellState::Undone) {
        let Some(number) = run.number else { continue };
        let names = &run.names;
        let needed: Vec<_> = names.changed.keys().map(String::as_str).filter(|name| read_later.remove(name)).collect();
        if run.had_unrecorded_input {
            warnings.push(format!("Cell {number} {UNRECORDED_INPUT}."));
        }
        if run.failure.is_none() {
            read_later.extend(names.read.iter().map(String::as_str));
        } else if !needed.is_empty() {
            warnings
                .push(format!("Cell {number} failed and is a comment, but later cells use its {}.", needed.join(", ")));
        }
    }
    warnings.into_iter().rev().chain(deletions(notebook)).collect()
}

/// Warnings of the cells that ran and are in no export.
pub fn deletions(notebook: &Notebook) -> impl Iterator<Item = String> {
    let deleted = notebook.deleted.iter().map(|(_, cell)| cell).filter(|cell| cell.state == CellState::Finished);
    deleted.filter_map(|cell| {
        Some(format!("Cell {} was deleted after it ran, and later cells may need it.", cell.number?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Edit, Event, Failure, FailureKind, Names, Rewind};

    fn ran(cell: u64, number: u64, source: &str, failure: Option<FailureKind>) -> Vec<Event> {
        let failure = failure.map(|kind| Failure::new(kind, ""));
        vec![
            Event::Queued { cell, number, author: "you".into(), source: source.into() },
            Event::Finished { cell, micros: 1, failure, reply_bytes: 0 },
        ]
    }

    #[test]
    fn only_what_took_effect_is_code_and_in_the_order_in_which_it_ran() {
        let draft = |cell, after, kind, source: &str| {
            vec![Event::Edited(Edit::Inserted { cell, after: Some(after), kind, source: source.into() })]
        };
        let events = [
            ran(1, 1, "x = 1", None),
            ran(2, 2, "y = x", None),
            draft(8, 1, CellKind::Markdown, "About y"),
            ran(1, 3, "x = 2", None),
            ran(3, 4, "%%time\r\n1 / 0\rboom()", Some(FailureKind::Timeout)),
            ran(4, 5, "del x", None),
            vec![Event::Rewound { to: 4, cause: Rewind::Undo }],
            draft(9, 4, CellKind::Code, "half("),
        ];
        let script = of(&events.into_iter().flatten().collect());
        let code: Vec<_> = script.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
        assert_eq!(code, ["x = 1", "y = x", "x = 2"]);
        assert!(script.contains("# About y\n\n# %% [2] you\ny = x"), "{script}");
        assert!(script.contains("(failed: Timeout)\n# # %%time\n# 1 / 0\n# boom()\n"), "{script}");
    }

    #[test]
    fn a_failed_cell_whose_variable_is_used_gets_a_warning() {
        let touched = |cell, read: &str, changed: &str| {
            vec![Event::Touched {
                cell,
                names: Names { read: vec![read.into()], changed: [(changed.into(), 0)].into(), ..Names::default() },
            }]
        };
        let failed = || Some(FailureKind::Raised("KeyError".into()));
        let events = [
            [ran(1, 1, "", failed()), touched(1, "", "kept")],
            [ran(2, 2, "", failed()), touched(2, "", "unused")],
            [ran(3, 3, "", None), touched(3, "kept", "total")],
        ];
        let warnings = warnings(&events.into_iter().flatten().flatten().collect());
        assert_eq!(warnings, ["Cell 1 failed and is a comment, but later cells use its kept."]);
    }
}
