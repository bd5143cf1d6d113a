//! The box around a cell's code, and the words in its top and bottom.

use std::time::Duration;

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::row::Edge;
use crate::notebook::{Cell, CellState};
use crate::protocol::{CellKind, PERSON};
use crate::tui::canvas::{Canvas, inset, take_left};
use crate::tui::commands::{Command, key_of};
use crate::tui::model::Model;
use crate::tui::styled::{Styled, about_tokens, clip, line, span};
use crate::tui::theme::Theme;
use crate::util::text;

const SPINNER: [&str; 4] = ["◐", "◓", "◑", "◒"];

/// Where a cell's text goes: inside the selection mark, the border and a space.
pub fn content(area: Rect) -> Rect {
    inset(area, 3)
}

pub struct Border {
    pub style: Style,
    pub is_selected: bool,
    pub heading: Styled,
    pub footing: Styled,
}

impl Border {
    /// `row` is one row high.
    pub fn draw(&self, canvas: &mut Canvas<'_>, row: Rect, edge: &Edge) {
        if self.is_selected && !matches!(edge, Edge::Gap) {
            canvas.put(row, 0, &line("▌", canvas.theme().accent));
        }
        let mut area = inset(row, 1);
        let between = usize::from(area.width).saturating_sub(2);
        let rule = |left, right| line(format!("{left}{}{right}", "─".repeat(between)), self.style);
        match edge {
            Edge::Top => {
                canvas.put(area, 0, &rule('╭', '╮'));
                self.write(canvas, inset(area, 1), self.heading.clone());
            }
            Edge::Bottom => {
                canvas.put(area, 0, &rule('╰', '╯'));
                let mut area = inset(area, 2);
                let before = usize::from(area.width).saturating_sub(self.footing.width());
                take_left(&mut area, before);
                self.write(canvas, area, self.footing.clone());
            }
            Edge::Sides => {
                canvas.put(area, 0, &line("│", self.style));
                canvas.put(area, 0, &line("│", self.style).right_aligned());
            }
            Edge::Mark(mark) => canvas.put(take_left(&mut area, 2), 0, &mark.clone().into()),
            Edge::None | Edge::Gap => {}
        }
    }

    /// Over the rule, whose style must not show through.
    fn write(&self, canvas: &mut Canvas<'_>, mut area: Rect, words: Styled) {
        let place = take_left(&mut area, words.width());
        canvas.tint(place, Style::reset().patch(canvas.theme().base));
        canvas.put(place, 0, &words);
    }
}

pub fn style(is_selected: bool, is_editing: bool, theme: &Theme) -> Style {
    match (is_selected, is_editing) {
        (true, true) => theme.person,
        (true, false) => theme.accent,
        (false, _) => theme.border,
    }
}

pub fn author_style(author: &str, theme: &Theme) -> Style {
    if author == PERSON { theme.person } else { theme.agent }
}

/// Such as `◐ running 2.0 s`.
pub fn running(elapsed: Duration) -> String {
    let spinner = SPINNER[elapsed.as_millis() as usize / 200 % SPINNER.len()];
    let time = if elapsed.as_secs() > 0 { format!(" {}", text::duration(elapsed)) } else { String::new() };
    format!("{spinner} running{time}")
}

pub fn number(cell: &Cell) -> String {
    match cell.kind {
        CellKind::Code => format!("[{}]", cell.number.map_or(" ".into(), |number| number.to_string())),
        CellKind::Markdown => "markdown".into(),
        CellKind::Raw => "raw".into(),
    }
}

/// Each part that has any text, with a space before and after.
fn spaced(parts: impl IntoIterator<Item = (String, Style)>) -> Styled {
    let parts = parts.into_iter().filter(|part| !part.0.is_empty());
    let mut words: Styled = parts.map(|(text, style)| span(format!(" {}", clip(&text, 80)), style)).collect();
    if words.width() > 0 {
        words.push_span(" ");
    }
    words
}

pub fn heading(cell: &Cell, stale: Option<&str>, model: &Model, theme: &Theme) -> Styled {
    let took = cell.micros.filter(|&micros| micros > 0).map(|micros| text::duration(Duration::from_micros(micros)));
    let awaited = || model.waiting_for(cell).map(|awaited| format!("· {awaited}"));
    let (state, style, detail) = match (cell.state, &cell.failure) {
        (CellState::Queued, _) => ("… queued".into(), theme.muted, awaited()),
        (CellState::Running, _) => (running(model.elapsed(cell.id).unwrap_or_default()), theme.warning, awaited()),
        (CellState::Undone, _) => ("↶ undone".into(), theme.warning, None),
        (_, Some(failure)) => (format!("✗ {}", clip(failure.kind.name(), 40)), theme.error, took),
        (CellState::Finished, None) => ("✓".into(), theme.ok, took),
        (CellState::Idle, None) => (String::new(), theme.muted, cell.number.map(|_| "earlier run".into()).or(took)),
    };
    let author = cell.author.as_deref().unwrap_or_default();
    let writer = cell.written_by.as_deref().unwrap_or_default();
    let written = if writer.is_empty() { String::new() } else { format!("✎ written by {}", clip(writer, 40)) };
    let warning = match stale {
        _ if cell.ran_source.is_some() => "! edited since it ran".into(),
        Some(reason) => format!("! stale: {reason}"),
        None => String::new(),
    };
    spaced([
        (number(cell), theme.muted),
        (clip(author, 40), author_style(author, theme).bold()),
        (state, style),
        (detail.unwrap_or_default(), theme.muted),
        (written, author_style(writer, theme).bold()),
        (warning, theme.warning),
    ])
}

pub fn new_heading(theme: &Theme) -> Styled {
    spaced([("[ ]".into(), theme.muted), (PERSON.into(), theme.person.bold())])
}

pub fn footing(cell: &Cell, theme: &Theme) -> Styled {
    let versions = cell.earlier.last().map(|before| {
        let author = before.author.as_deref().filter(|&author| Some(author) != cell.author.as_deref());
        let count = text::counted(cell.earlier.len(), "earlier version");
        author.map_or(count.clone(), |author| format!("{count}, by {}", clip(author, 30)))
    });
    let bytes: usize = cell.replies.iter().map(|reply| reply.text.len()).sum();
    let mut parts = Vec::from_iter(versions);
    if !cell.replies.is_empty() {
        parts.push(format!("reply {}", about_tokens(bytes)));
    }
    if cell.can_revert() {
        parts.push(format!("{} undoes the edit", key_of(Command::Revert)));
    }
    spaced([(parts.join(" · "), theme.muted)])
}
