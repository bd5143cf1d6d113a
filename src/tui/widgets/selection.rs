use ratatui::layout::{Position, Rect};

use super::frame;
use super::scroll::Scroll;
use crate::tui::canvas::{Canvas, row_of, take_left};
use crate::tui::commands::Command;
use crate::tui::styled::{Styled, line};
use crate::util::text;

/// The selected row's mark and a space.
const MARK_WIDTH: usize = 2;

/// A list's selected row, which stays in sight.
#[derive(Default)]
pub struct Selection {
    index: usize,
    scroll: Scroll,
    area: Rect,
}

impl Selection {
    pub fn index(&self) -> usize {
        self.index
    }

    /// The room that a row has.
    pub fn width(&self) -> usize {
        usize::from(self.area.width).saturating_sub(MARK_WIDTH)
    }

    pub fn arrange(&mut self, count: usize, area: Rect) {
        self.area = area;
        self.set_count(count);
    }

    pub fn set_count(&mut self, count: usize) {
        self.scroll.arrange(count, self.area.height.into());
        self.select(self.index);
    }

    pub fn select(&mut self, index: usize) {
        self.index = index.min(self.scroll.count().saturating_sub(1));
        self.scroll.reveal(self.index);
    }

    pub fn step(&mut self, rows: isize) {
        self.select(self.index.saturating_add_signed(rows));
    }

    pub fn perform(&mut self, command: Command) {
        self.step(self.scroll.distance(command).unwrap_or(0));
    }

    pub fn row_at(&self, place: Position) -> Option<usize> {
        if self.area.contains(place) { self.scroll.shown().nth((place.y - self.area.y).into()) } else { None }
    }

    /// Selects the row at `place`. True if it was selected already.
    pub fn click(&mut self, place: Position) -> bool {
        let before = self.index;
        let row = self.row_at(place);
        self.select(row.unwrap_or(before));
        row == Some(before)
    }

    /// Such as `3 of 20`.
    pub fn position(&self) -> String {
        let count = self.scroll.count();
        let [at, all] = [count.min(self.index + 1), count].map(|number| text::grouped(number as u64));
        format!("{at} of {all}")
    }

    /// With a scrollbar on the border of the frame that it is in.
    pub fn draw(&self, canvas: &mut Canvas<'_>, row: impl Fn(usize) -> Option<Styled>) {
        let theme = canvas.theme();
        let mut rest = self.area;
        take_left(&mut rest, MARK_WIDTH);
        for (place, index) in self.scroll.shown().enumerate() {
            canvas.put(rest, place, &row(index).unwrap_or_default());
            if index == self.index {
                canvas.put(self.area, place, &line("›", theme.accent));
                canvas.tint(row_of(self.area, place), theme.selected_row());
            }
        }
        canvas.scrollbar(frame::to_border(self.area), self.scroll.shown(), self.scroll.count());
    }
}
