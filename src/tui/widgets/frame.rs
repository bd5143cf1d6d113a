//! A border with a title, over whatever is behind it.

use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear};

use crate::tui::canvas::Canvas;
use crate::tui::styled::{clip, line};

const SMALL_WIDTH: u16 = 96;

pub fn inside(area: Rect) -> Rect {
    area.inner(Margin::new(2, 1))
}

/// Rows of a frame's inside, with the border at their right.
pub fn to_border(rows: Rect) -> Rect {
    Rect { width: rows.width + 2, ..rows }
}

/// The area of a frame around `rows` rows, high up in the middle of `room`.
pub fn small(room: Rect, rows: usize) -> Rect {
    let width = room.width.saturating_sub(4).min(SMALL_WIDTH);
    let height = (rows + 2).min(room.height.into()) as u16;
    let above = (room.height - height).min(room.height / 6);
    Rect { x: room.x + (room.width - width) / 2, y: room.y + above, width, height }
}

/// The width inside a [`small`] one.
pub fn small_width(room: Rect) -> usize {
    inside(small(room, 1)).width.into()
}

/// Returns its inside.
pub fn draw(canvas: &mut Canvas<'_>, area: Rect, border: Style, title: &str, footer: &str) -> Rect {
    let theme = canvas.theme();
    let room = usize::from(area.width).saturating_sub(6);
    let spaced = |text: &str| if text.is_empty() { String::new() } else { format!(" {} ", clip(text, room)) };
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(border)
        .style(theme.base)
        .title(line(spaced(title), if border == theme.border { theme.plain() } else { border }.bold()))
        .title_bottom(line(spaced(footer), theme.muted).right_aligned());
    canvas.render(Clear, area);
    canvas.render(block, area);
    canvas.on_click(area, None);
    inside(area)
}
