use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::tui::canvas::Canvas;
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Component, Context, Effect};
use crate::tui::model::Model;
use crate::tui::styled;
use crate::tui::widgets::frame;

/// Asks before something that loses work.
pub struct Confirm {
    question: String,
    effect: Option<Effect>,
}

impl Confirm {
    pub fn new(question: String, effect: Effect) -> Self {
        Self { question, effect: Some(effect) }
    }
}

impl Component for Confirm {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Confirm, Scope::Window]
    }

    fn offers(&self, command: Command, _: &Model) -> bool {
        command != Command::Choose
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        if matches!(command, Command::Yes | Command::Back) {
            context.close();
        }
        if command == Command::Yes
            && let Some(effect) = self.effect.take()
        {
            context.emit(effect);
        }
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, _: &Model) {
        let rows = styled::rows(&self.question, Style::new(), frame::small_width(room));
        let area = frame::small(room, rows.len());
        let inside = frame::draw(canvas, area, canvas.theme().accent, "Are you sure?", "y yes · n no");
        canvas.put_all(inside, &rows);
    }
}
