//! The last row: the keys that matter now, or a message until the next key.

use std::time::{Duration, Instant};

use ratatui::layout::{Position, Rect};

use crate::tui::canvas::{Canvas, inset, take_bottom, take_right};
use crate::tui::commands::Command;
use crate::tui::styled::{self, Styled, span};
use crate::tui::theme::Theme;
use crate::tui::widgets::Buttons;

const MESSAGE_ROWS: usize = 4;
const WARNING_TIME: Duration = Duration::from_secs(10);

/// A command, its key and its word.
pub type Hint = (Command, &'static str, &'static str);

#[derive(Default)]
pub struct Hints {
    message: Option<String>,
    kept_until: Option<Instant>,
    rows: Vec<Styled>,
    area: Rect,
    buttons: Buttons,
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

    pub fn command_at(&self, place: Position) -> Option<Command> {
        self.buttons.at(place)
    }

    /// Takes its part of `room`. The hints that lead to all others keep their place at the right.
    pub fn arrange(&mut self, room: &mut Rect, hints: &[Hint], theme: &Theme) {
        let width = inset(*room, 1).width.into();
        self.rows = styled::rows(self.message.as_deref().unwrap_or_default(), theme.warning, width);
        self.area = take_bottom(room, self.rows.len().clamp(1, MESSAGE_ROWS));
        self.buttons = Buttons::default();
        if self.rows.is_empty() {
            let label = |&(command, key, word): &Hint| {
                (
                    command,
                    Styled::from(vec![span(format!(" {key} "), theme.accent), span(format!("{word} "), theme.muted)]),
                )
            };
            let (right, left): (Vec<_>, Vec<_>) =
                hints.iter().map(label).partition(|label| matches!(label.0, Command::Palette | Command::Help));
            let mut row = self.area;
            self.buttons.place(take_right(&mut row, right.iter().map(|label| label.1.width()).sum()), right);
            self.buttons.place(row, left);
        }
    }

    pub fn view(&self, canvas: &mut Canvas<'_>) {
        canvas.put_all(inset(self.area, 1), &self.rows);
        self.buttons.view(canvas);
    }
}
