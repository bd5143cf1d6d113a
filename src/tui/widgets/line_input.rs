use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;

use crate::tui::canvas::Canvas;
use crate::tui::styled::{self, Styled, span};
use crate::util::text;

/// One line of text, edited at its end.
#[derive(Default)]
pub struct LineInput(String);

impl LineInput {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// A dot for each character, to be shown in place of a password.
    pub fn as_dots(&self) -> Self {
        Self("•".repeat(self.0.chars().count()))
    }

    /// False if the key is not for editing.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        let text = &mut self.0;
        match (key.code, key.modifiers.difference(KeyModifiers::SHIFT)) {
            (KeyCode::Char(character), KeyModifiers::NONE) => text.push(character),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), KeyModifiers::CONTROL) => drop(text.pop()),
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => text.clear(),
            (KeyCode::Char('w'), KeyModifiers::CONTROL) => {
                text.truncate(text.trim_end().rfind(' ').map_or(0, |space| space + 1))
            }
            _ => return false,
        }
        true
    }

    pub fn paste(&mut self, text: &str) {
        self.0 += &text::one_line(text);
    }

    /// Shows the end of a text that is too long, and returns where the cursor belongs.
    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect, placeholder: &str) -> Option<Position> {
        let theme = canvas.theme();
        let last = styled::rows(&self.0, Style::new(), usize::from(area.width).saturating_sub(3)).pop();
        let mut row: Styled = [span("› ", theme.accent)].into_iter().chain(last.unwrap_or_default()).collect();
        let cursor = Position::new(area.x + row.width() as u16, area.y);
        if self.0.is_empty() {
            row.push_span(span(placeholder, theme.muted.italic()));
        }
        canvas.put(area, 0, &row);
        area.contains(cursor).then_some(cursor)
    }
}
