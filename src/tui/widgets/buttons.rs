//! Labels that can be clicked.

use ratatui::layout::Rect;

use crate::tui::canvas::{Canvas, take_left, take_top};
use crate::tui::commands::Command;
use crate::tui::styled::Styled;

pub type Button = (Command, Styled);

/// Fills `area` row by row, and leaves out those for which there is no room.
fn place(mut area: Rect, buttons: &[Button]) -> Vec<(Rect, &Button)> {
    let mut placed = Vec::new();
    let mut row = take_top(&mut area, 1);
    for button in buttons {
        let width = button.1.width();
        if width > row.width.into() && !area.is_empty() {
            row = take_top(&mut area, 1);
        }
        if width <= row.width.into() {
            placed.push((take_left(&mut row, width), button));
        }
    }
    placed
}

/// How many rows they fill.
pub fn rows_for(buttons: &[Button], width: u16) -> usize {
    place(Rect::new(0, 0, width, buttons.len() as u16), buttons).last().map_or(0, |last| last.0.bottom().into())
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, buttons: &[Button]) {
    for (area, (command, label)) in place(area, buttons) {
        canvas.put(area, 0, label);
        canvas.on_click(area, Some(*command));
    }
}
