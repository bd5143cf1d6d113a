//! A cell is laid out as rows.

use std::rc::Rc;
use std::time::Duration;

use ratatui::text::Span;

use super::pictures::Picture;
use crate::tui::commands::{Command, key_of};
use crate::tui::styled::{Styled, line, span};
use crate::tui::theme::Theme;

const FULL_LINES: usize = 1000;

pub struct Row {
    pub edge: Edge,
    pub body: Body,
    pub target: Target,
}

/// Code is in a box. What came of it is below, told apart by a mark at its left.
pub enum Edge {
    Top,
    Sides,
    Bottom,
    Mark(Span<'static>),
    None,
    /// Between cells.
    Gap,
}

pub enum Body {
    Text(Styled),
    /// These two take this row and the blank ones after it.
    Picture(Rc<Picture>),
    Editor,
    Blank,
}

/// What a click on a row means, beyond selecting its cell.
#[derive(Clone, Copy)]
pub enum Target {
    Cell,
    Source,
    Command(Command),
    Call(u64),
    /// Its place among the cell's files.
    File(usize),
}

impl Row {
    pub fn new(body: Body, target: Target) -> Self {
        Self { edge: Edge::None, body, target }
    }

    pub fn text(text: Styled, target: Target) -> Self {
        Self::new(Body::Text(text), target)
    }

    /// Says what is left out, and which command shows it.
    pub fn omitted(what: &str, command: Command, theme: &Theme) -> Self {
        Self::text(line(format!("… {what} ({})", key_of(command)), theme.muted), Target::Command(command))
    }

    pub fn edge(edge: Edge) -> Self {
        Self { edge, body: Body::Blank, target: Target::Cell }
    }

    pub fn beside(self, mark: Span<'static>) -> Self {
        Self { edge: Edge::Mark(mark), ..self }
    }
}

/// Joins rows to their cell, as the branches of a tree.
pub fn as_branches(rows: Vec<Row>, theme: &Theme) -> Vec<Row> {
    let last = rows.len();
    let branch = |(row, number): (Row, usize)| row.beside(span(if number == last { "╰─" } else { "├─" }, theme.border));
    rows.into_iter().zip(1..).map(branch).collect()
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Fold {
    #[default]
    Preview,
    Full,
    Hidden,
}

/// All that a cell's rows depend on.
#[derive(Clone, Copy, PartialEq)]
pub struct LayoutKey {
    pub revision: u64,
    pub width: usize,
    pub fold: Fold,
    pub editor_rows: Option<usize>,
    pub elapsed: Option<Duration>,
}

impl LayoutKey {
    /// How many of something to show, given the number for a preview.
    pub fn most(&self, preview: usize) -> usize {
        if self.fold == Fold::Full { FULL_LINES } else { preview }
    }
}
