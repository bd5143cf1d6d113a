//! The files that a cell changed: their rows under it, and the way to their diffs and to an undo.

use unicode_width::UnicodeWidthStr;

use super::row::{LayoutKey, Row, Target, as_branches};
use crate::notebook::{Cell, CellState};
use crate::protocol::{CellId, ChangedFile, FileChange, Op, Query, UndoRequest};
use crate::tui::commands::Command;
use crate::tui::component::Context;
use crate::tui::styled::{fit, span, spelled_out};
use crate::tui::theme::Theme;
use crate::tui::windows::{Chooser, Item};
use crate::util::text;

const PREVIEW_ROWS: usize = 6;
const DETAIL_WIDTH: usize = 28;

fn detail(file: &ChangedFile) -> String {
    match (file.change, file.lines) {
        (FileChange::Added, Some((added, _))) => format!("added +{added}"),
        (FileChange::Added, None) => "added".into(),
        (FileChange::Changed, Some((added, removed))) => format!("changed +{added} -{removed}"),
        (FileChange::Changed, None) => "changed".into(),
        (FileChange::Removed, Some((_, removed))) => format!("removed -{removed}"),
        (FileChange::Removed, None) => "removed".into(),
    }
}

pub fn rows(cell: &Cell, key: &LayoutKey, theme: &Theme) -> Vec<Row> {
    let files = &cell.files.listed;
    let shown = &files[..files.len().min(key.most(PREVIEW_ROWS))];
    let widest = shown.iter().map(|file| spelled_out(&file.path).width()).max().unwrap_or(0);
    let name_width = widest.min(key.width.saturating_sub(DETAIL_WIDTH));
    let row = |(place, file): (usize, &ChangedFile)| {
        let (mark, style) = match file.change {
            _ if cell.has_undone_files => ("↶ ", theme.muted),
            FileChange::Added => ("+ ", theme.ok),
            FileChange::Changed => ("~ ", theme.warning),
            FileChange::Removed => ("- ", theme.error),
        };
        let undone = if cell.has_undone_files { ", undone" } else { "" };
        let name = fit(&spelled_out(&file.path), name_width);
        let spans =
            vec![span(mark, style), span(name, style), span(format!("  {}{undone}", detail(file)), theme.muted)];
        Row::text(spans.into(), Target::File(place))
    };
    let mut rows: Vec<_> = shown.iter().enumerate().map(row).collect();
    let count = files.len() + cell.files.unlisted;
    if count > shown.len() {
        rows.push(Row::omitted(&format!("{} in all", text::counted(count, "file")), Command::Diff, theme));
    }
    as_branches(rows, theme)
}

/// Of one of the cell's listed files, or of all that it changed.
pub fn ask_for_diff(cell: CellId, place: Option<usize>, context: &mut Context<'_>) {
    let Some(cell) = context.model.cell(cell) else { return };
    match cell.number {
        Some(number) if !cell.files.listed.is_empty() => {
            let path = place.and_then(|place| cell.files.listed.get(place)).map(|file| file.path.clone());
            context.send(Op::Explore(Query::Diff { number, path }));
        }
        _ => context.say("This cell changed no files."),
    }
}

/// Takes back the selected cell if it has files to take back, and else the last one that has.
pub fn undo(selected: Option<CellId>, context: &mut Context<'_>) {
    let has_files = |cell: &&Cell| !cell.files.listed.is_empty() && !cell.has_undone_files;
    let request = |number| UndoRequest { number, ..UndoRequest::default() };
    if let Some(cell) = selected.and_then(|cell| context.model.cell(cell)).filter(has_files) {
        return context.send(Op::Undo(request(cell.number)));
    }
    let runs = context.model.notebook().runs();
    let last_with_files = runs.iter().copied().rfind(has_files).and_then(|cell| cell.number);
    let last = runs.iter().rfind(|run| run.state == CellState::Finished).filter(|run| !run.names.changed.is_empty());
    match (last_with_files, last.and_then(|run| run.number)) {
        (Some(with_files), Some(last)) if last > with_files => {
            let item = |what: &str, number: u64| Item {
                label: format!("The {what} of cell {number}"),
                detail: String::new(),
                value: request(Some(number)),
            };
            let items = vec![item("files", with_files), item("variables", last)];
            context.open(Chooser::new("Undo", items, |&request, _, context| {
                context.close();
                context.send(Op::Undo(request));
            }));
        }
        _ => context.send(Op::Undo(request(None))),
    }
}
