//! The frame that is being drawn. Nothing is written outside it, however small it is.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::commands::Command;
use super::styled::{Styled, line};
use super::theme::Theme;

/// The joiner, the emoji selector and the skin tones. Terminals disagree on the width of what has them.
fn varies_in_width(character: char) -> bool {
    matches!(character, '\u{200d}' | '\u{fe0f}' | '\u{1f3fb}'..='\u{1f3ff}')
}

/// What a click in each area does. A later area covers an earlier one.
pub type ClickAreas = Vec<(Rect, Option<Command>)>;

pub struct Canvas<'a> {
    buffer: &'a mut Buffer,
    theme: &'a Theme,
    cursor: Option<Position>,
    click_areas: ClickAreas,
}

impl<'a> Canvas<'a> {
    pub fn new(buffer: &'a mut Buffer, theme: &'a Theme) -> Self {
        buffer.set_style(buffer.area, theme.base);
        Self { buffer, theme, cursor: None, click_areas: Vec::new() }
    }

    pub fn theme(&self) -> &'a Theme {
        self.theme
    }

    pub fn cursor(&self) -> Option<Position> {
        self.cursor
    }

    pub fn set_cursor(&mut self, cursor: Option<Position>) {
        self.cursor = cursor;
    }

    /// With `None`, the click is for the pane or window that has the keys.
    pub fn on_click(&mut self, area: Rect, command: Option<Command>) {
        self.click_areas.push((area, command));
    }

    pub fn render(&mut self, widget: impl Widget, area: Rect) {
        let area = area.intersection(self.buffer.area);
        if !area.is_empty() {
            widget.render(area, self.buffer);
        }
    }

    pub fn tint(&mut self, area: Rect, style: Style) {
        self.buffer.set_style(area, style);
    }

    pub fn put(&mut self, area: Rect, row: usize, line: &Styled) {
        self.render(line, row_of(area, row));
    }

    pub fn put_all(&mut self, area: Rect, lines: &[Styled]) {
        for (row, line) in lines.iter().take(area.height.into()).enumerate() {
            self.put(area, row, line);
        }
    }

    /// Copies what was drawn apart, with its first row `offset` rows into `area`, which may be above it.
    pub fn copy(&mut self, drawn: &Buffer, area: Rect, offset: isize) {
        for from in drawn.area.positions() {
            if let Some(cell) = shifted(from, area, offset).and_then(|to| self.buffer.cell_mut(to)) {
                *cell = drawn[from].clone();
            }
        }
    }

    /// A thumb in the last column of `area`, if `shown` is not all of `count`.
    pub fn scrollbar(&mut self, area: Rect, shown: std::ops::Range<usize>, count: usize) {
        let height = usize::from(area.height);
        if shown.len() < count && !area.is_empty() {
            let length = (height * shown.len() / count).max(1);
            let start = (height - length) * shown.start / (count - shown.len());
            let column = Rect { x: area.right() - 1, width: 1, ..area };
            for row in start..start + length {
                self.put(column, row, &line("┃", self.theme.muted));
            }
        }
    }

    /// Shows where `wanted` is in what has been drawn.
    pub fn mark(&mut self, area: Rect, wanted: &str) {
        if wanted.is_empty() {
            return;
        }
        let wanted = wanted.to_lowercase();
        for row in area.intersection(self.buffer.area).rows() {
            let mut text = String::new();
            let mut starts = Vec::new();
            let mut x = row.x;
            while x < row.right() {
                let symbol = self.buffer[(x, row.y)].symbol();
                starts.push((text.len(), x));
                text += &symbol.to_lowercase();
                x = x.saturating_add(symbol.width().clamp(1, 2) as u16);
            }
            for (found, _) in text.match_indices(&wanted) {
                for (_, x) in starts.iter().filter(|(start, _)| (found..found + wanted.len()).contains(start)) {
                    self.buffer[(*x, row.y)].modifier |= Modifier::REVERSED;
                }
            }
        }
    }

    /// Also returns where the cursor is.
    pub fn finish(self, has_colour: bool) -> (ClickAreas, Option<Position>) {
        for cell in &mut self.buffer.content {
            if let Some(end) = cell.symbol().find(varies_in_width).filter(|&end| end > 0) {
                let base = cell.symbol()[..end].to_owned();
                cell.set_symbol(&base);
            }
            if !has_colour {
                cell.fg = Color::Reset;
                cell.bg = Color::Reset;
            }
        }
        (self.click_areas, self.cursor.filter(|&cursor| self.buffer.area.contains(cursor)))
    }
}

/// Where `place` lands in `area` when moved down by `offset` rows, if it is in sight.
pub fn shifted(place: Position, area: Rect, offset: isize) -> Option<Position> {
    let row = u16::try_from(place.y as isize + offset).ok()?;
    Some(Position::new(area.x.checked_add(place.x)?, area.y.checked_add(row)?)).filter(|&place| area.contains(place))
}

pub fn row_of(area: Rect, row: usize) -> Rect {
    let row = row.min(area.height.into()) as u16;
    Rect { y: area.y + row, height: u16::from(row < area.height), ..area }
}

/// Without `columns` at each side.
pub fn inset(area: Rect, columns: u16) -> Rect {
    Rect { x: area.x + columns.min(area.width), width: area.width.saturating_sub(2 * columns), ..area }
}

pub fn take_top(area: &mut Rect, rows: usize) -> Rect {
    let taken = Rect { height: rows.min(area.height.into()) as u16, ..*area };
    area.y = taken.bottom();
    area.height -= taken.height;
    taken
}

pub fn take_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

pub fn take_left(area: &mut Rect, columns: usize) -> Rect {
    let taken = Rect { width: columns.min(area.width.into()) as u16, ..*area };
    area.x = taken.right();
    area.width -= taken.width;
    taken
}

pub fn take_right(area: &mut Rect, columns: usize) -> Rect {
    let width = columns.min(area.width.into()) as u16;
    area.width -= width;
    Rect { x: area.right(), width, ..*area }
}
