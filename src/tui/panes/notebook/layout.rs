//! One cell as rows: source, output, calls, files.

use super::pictures::Pictures;
use super::row::{Body, Edge, LayoutKey, Row, Target};
use super::{calls, files, output};
use crate::notebook::Cell;
use crate::protocol::CellKind;
use crate::tui::commands::Command;
use crate::tui::styled::{self, Styled, markdown, python};
use crate::tui::theme::Theme;
use crate::util::text;

const PREVIEW_SOURCE_LINES: usize = 30;
const MARKDOWN_LINES: usize = 1000;

/// Keeps a cell's rows until something that they depend on changes.
#[derive(Default)]
pub struct CellLayout {
    key: Option<LayoutKey>,
    rows: Vec<Row>,
}

impl CellLayout {
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub fn update(&mut self, cell: &Cell, key: LayoutKey, theme: &Theme, pictures: &mut Pictures) {
        if self.key.replace(key) == Some(key) {
            return;
        }
        let is_rendered =
            cell.kind == CellKind::Markdown && key.editor_rows.is_none() && !cell.source.trim().is_empty();
        let source = source_rows(cell, &key, is_rendered, theme);
        // The box says who wrote it.
        self.rows = if is_rendered && cell.written_by.is_none() {
            source
        } else {
            let inside = source.into_iter().map(|row| Row { edge: Edge::Sides, ..row });
            [Row::edge(Edge::Top)].into_iter().chain(inside).chain([Row::edge(Edge::Bottom)]).collect()
        };
        self.rows.extend(output::rows(cell, &key, theme, pictures));
        self.rows.extend(calls::rows(cell, &key, theme));
        self.rows.extend(files::rows(cell, &key, theme));
        if self.rows.last().is_none_or(|row| !matches!(row.edge, Edge::Bottom)) {
            self.rows.push(Row::edge(Edge::Gap));
        }
    }
}

fn source_rows(cell: &Cell, key: &LayoutKey, is_rendered: bool, theme: &Theme) -> Vec<Row> {
    if let Some(height) = key.editor_rows {
        let body = |index| if index == 0 { Body::Editor } else { Body::Blank };
        return (0..height).map(|index| Row::new(body(index), Target::Source)).collect();
    }
    let most = if is_rendered { MARKDOWN_LINES } else { key.most(PREVIEW_SOURCE_LINES) };
    let source = cell.source.trim_end();
    let text = python::tidy(source, most);
    let styled = match cell.kind {
        _ if is_rendered => markdown::lines(&text, theme),
        CellKind::Code if !cell.is_shell() => python::lines(&text, theme),
        _ => text.split('\n').map(|line| Styled::from(line.to_owned())).collect(),
    };
    let wrapped = styled.into_iter().flat_map(|line| styled::wrap(line, key.width));
    let mut rows: Vec<_> = wrapped.map(|line| Row::text(line, Target::Source)).collect();
    let hidden = source.lines().count().saturating_sub(most);
    if hidden > 0 {
        rows.push(Row::omitted(&text::counted(hidden, "more line"), Command::Unfold, theme));
    }
    rows
}
