//! The last row: the keys that matter now, or a message until the next key.

use std::time::{Duration, Instant};

use ratatui::layout::Rect;

use crate::tui::canvas::{Canvas, inset, take_bottom, take_right};
use crate::tui::commands::Command;
use crate::tui::styled::{self, Styled, span};
use crate::tui::widgets::buttons;

const MESSAGE_ROWS: usize = 4;
const WARNING_TIME: Duration = Duration::from_secs(10);

/// A command, its key and its word.
pub type Hint = (Command, &'static str, &'static str);

#[derive(Default)]
pub struct Hints {
    message: Option<String>,
    kept_until: Option<Instant>,
}

impl Hints {
    pub fn say(&mut self, message: String) {
        self.message = Some(message);
        self.kept_until = None;
    }

    pub fn warn(&mut self, message: String, now: Instant) {
        self.message = Some(message);
        self.kept_until = Some(now + WARNING_TIME);
    }

    pub fn clear(&mut self) {
        self.message = None;
    }

    pub fn dismiss(&mut self, now: Instant) {
        if self.kept_until.is_none_or(|until| until <= now) {
            self.message = None;
        }
    }

    /// Takes its part of `room`. The hints that lead to all others keep their place at the right.
    pub fn draw(&self, canvas: &mut Canvas<'_>, room: &mut Rect, hints: &[Hint]) {
        let theme = canvas.theme();
        let width = inset(*room, 1).width.into();
        let rows = styled::rows(self.message.as_deref().unwrap_or_default(), theme.warning, width);
        let mut area = take_bottom(room, rows.len().clamp(1, MESSAGE_ROWS));
        if !rows.is_empty() {
            return canvas.put_all(inset(area, 1), &rows);
        }
        let button = |&(command, key, word): &Hint| {
            let label = vec![span(format!(" {key} "), theme.accent), span(format!("{word} "), theme.muted)];
            (command, Styled::from(label))
        };
        let (right, left): (Vec<_>, Vec<_>) =
            hints.iter().map(button).partition(|button| matches!(button.0, Command::Palette | Command::Help));
        buttons::draw(canvas, take_right(&mut area, right.iter().map(|button| button.1.width()).sum()), &right);
        buttons::draw(canvas, area, &left);
    }
}
