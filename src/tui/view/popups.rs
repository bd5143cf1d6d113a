//! What is drawn over the rest: completions and overlays.

use ratatui::layout::{Position, Rect, Size};
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Padding, Widget};
use unicode_width::UnicodeWidthStr;

use super::{Canvas, Target};
use crate::tui::app::App;
use crate::tui::overlay::window;
use crate::tui::styled::{Styled, clip, fit, line, span};
use crate::tui::theme::Theme;

const COMPLETION_ROWS: usize = 8;
const SMALL_WIDTH: u16 = 84;

/// Returns the room inside the frame.
fn frame(canvas: &mut Canvas<'_>, area: Rect, block: Block<'_>, theme: &Theme) -> Rect {
    let block = block
        .border_type(BorderType::Rounded)
        .border_style(theme.accent)
        .padding(Padding::horizontal(1))
        .style(theme.base);
    let inside = block.inner(area);
    Clear.render(area, canvas.buffer);
    block.render(area, canvas.buffer);
    inside
}

pub fn completions(app: &App, canvas: &mut Canvas<'_>, body: Rect) {
    let (choices, theme) = (&app.completion.choices, &app.theme);
    let Some(cursor) = canvas.cursor.filter(|_| !choices.is_empty()) else { return };
    let size = Size::new(body.width.min(SMALL_WIDTH), choices.len().min(COMPLETION_ROWS) as u16 + 2);
    let y = if cursor.y + size.height < body.bottom() { cursor.y + 1 } else { cursor.y.saturating_sub(size.height) };
    let inside = frame(
        canvas,
        Rect::from((Position::new(cursor.x.saturating_sub(4), y), size)).clamp(body),
        Block::bordered(),
        theme,
    );
    let name_width = choices.iter().map(|choice| choice.name.width()).max().unwrap_or(0).min(30);
    let row = |index: usize| {
        let (choice, is_selected) = (&choices[index], index == app.completion.selected);
        let detail = if choice.kind == "tool" {
            choice.detail.find('(').map_or("", |start| &choice.detail[start..])
        } else {
            &choice.detail
        };
        let name = format!("{}{}", if is_selected { "›" } else { " " }, fit(&choice.name, name_width));
        let detail = clip(
            if detail.is_empty() { &choice.kind } else { detail },
            usize::from(inside.width).saturating_sub(name_width + 2),
        );
        Styled::from(vec![
            span(name, if is_selected { theme.selection } else { Style::new() }),
            span(format!(" {detail}"), theme.muted),
        ])
    };
    canvas.put_all(
        inside,
        &window(app.completion.selected, choices.len(), inside.height.into()).map(row).collect::<Vec<_>>(),
    );
}

pub fn overlays(app: &mut App, canvas: &mut Canvas<'_>, body: Rect) {
    let theme = &app.theme;
    for overlay in &mut app.overlays {
        let width = if overlay.is_large() { body.width } else { body.width.saturating_sub(4).min(SMALL_WIDTH) };
        let content = overlay.content(Size::new(width.saturating_sub(4).max(1), body.height.saturating_sub(2)), theme);
        let height = if overlay.is_large() { body.height } else { body.height.min(content.rows.len() as u16 + 2) };
        let area = Rect {
            x: body.x + (body.width - width) / 2,
            y: body.y + (body.height - height).min(body.height / 6),
            width,
            height,
        };
        let title =
            line(format!(" {} ", clip(&content.title, usize::from(width).saturating_sub(6))), Style::new().bold());
        let block = Block::bordered()
            .title(title)
            .title_bottom(line(format!(" {} ", content.footer), theme.muted).right_aligned());
        let inside = frame(canvas, area, block, theme);
        canvas.targets.extend([(body, Target::OutsideOverlay), (area, Target::Overlay)]);
        canvas.cursor = None;
        for (index, (row, number)) in content.rows.iter().enumerate() {
            let place = canvas.put(inside, index, row);
            canvas.targets.extend(number.map(|number| (place, Target::OverlayRow(number))));
            if content.cursor == Some(index) {
                canvas.cursor = Some(Position::new(place.x + row.width() as u16, place.y));
            }
        }
        canvas.mark(inside, &content.marks);
    }
}
