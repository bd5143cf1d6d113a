//! The servers and the variables, beside the notebook.

use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::protocol::{Name, ServerState};
use crate::tui::canvas::{Canvas, take_right, take_top};
use crate::tui::commands::Command;
use crate::tui::model::Model;
use crate::tui::styled::{Styled, clip, fit, line, server_mark, span};
use crate::tui::widgets::frame;
use crate::util::text;

const WIDTH: u16 = 34;
const WIDTH_TO_SHOW: u16 = 124;

#[derive(Default)]
pub struct Sidebar {
    /// `None` shows it if there is room.
    choice: Option<bool>,
    is_shown: bool,
}

impl Sidebar {
    pub fn toggle(&mut self) {
        self.is_shown = !self.is_shown;
        self.choice = Some(self.is_shown);
    }

    pub fn is_shown(&self) -> bool {
        self.is_shown
    }

    /// Takes its part of `room`.
    pub fn draw(&mut self, canvas: &mut Canvas<'_>, room: &mut Rect, model: &Model) {
        let theme = canvas.theme();
        self.is_shown = self.choice.unwrap_or(room.width >= WIDTH_TO_SHOW);
        let mut area = take_right(room, if self.is_shown { WIDTH.min(room.width / 2).into() } else { 0 });
        let width = usize::from(frame::inside(area).width);
        let servers = model.report().servers.iter().map(|server| {
            let detail = match (server.state, server.tools) {
                (ServerState::Ready | ServerState::Idle, Some(count)) => text::counted(count, "tool"),
                (state, _) => state.word().into(),
            };
            let name = span(fit(&server.name, width.saturating_sub(detail.width() + 2)), Style::new());
            vec![server_mark(server.state, theme), name, span(detail, theme.muted)].into()
        });
        let variables = model.variables().iter().map(|variable| {
            let name = clip(&variable.name, width / 2);
            let room = width.saturating_sub(name.width() + 1);
            let detail = clip(&summary(variable, room), room);
            vec![span(fit(&name, width.saturating_sub(detail.width())), theme.call), span(detail, theme.muted)].into()
        });
        let server_rows = (servers.len().max(1) + 2).min(usize::from(area.height) / 2);
        section(canvas, take_top(&mut area, server_rows), "Servers", Command::Explorer, servers);
        section(canvas, area, "Variables", Command::Variables, variables);
    }
}

/// The value if it fits, and else what is known about it.
fn summary(Name { kind, size, detail, .. }: &Name, room: usize) -> String {
    if !detail.is_empty() && (size.is_empty() || detail.width() <= room) && kind != "DataFrame" {
        detail.clone()
    } else if size.is_empty() {
        kind.clone()
    } else {
        format!("{kind}, {size}")
    }
}

fn section(
    canvas: &mut Canvas<'_>,
    area: Rect,
    title: &str,
    on_click: Command,
    rows: impl ExactSizeIterator<Item = Styled>,
) {
    let theme = canvas.theme();
    let count = rows.len();
    let room = usize::from(frame::inside(area).height);
    let more = if count > room { format!("{} more", count - room) } else { String::new() };
    let inside = frame::draw(canvas, area, theme.border, title, &more);
    let rows = if count == 0 { vec![line("none", theme.muted)] } else { rows.take(room).collect() };
    canvas.put_all(inside, &rows);
    canvas.on_click(area, Some(on_click));
}
