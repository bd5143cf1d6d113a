use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use crate::tui::canvas::Canvas;
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Component, Context};
use crate::tui::model::Model;
use crate::tui::widgets::{LineInput, frame};

type Accept = Box<dyn Fn(&str, &mut Context<'_>)>;

/// One line to type.
pub struct Prompt {
    title: String,
    placeholder: &'static str,
    input: LineInput,
    is_hidden: bool,
    accept: Accept,
}

impl Prompt {
    pub fn new(title: &str, placeholder: &'static str, accept: impl Fn(&str, &mut Context<'_>) + 'static) -> Self {
        let accept = Box::new(accept);
        Self { title: title.into(), placeholder, input: LineInput::default(), is_hidden: false, accept }
    }

    pub fn with_text(self, text: &str) -> Self {
        Self { input: LineInput::new(text), ..self }
    }

    /// For a password.
    pub fn hidden(self) -> Self {
        Self { is_hidden: true, ..self }
    }
}

impl Component for Prompt {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Window]
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        if matches!(command, Command::Choose | Command::Back) {
            context.close();
        }
        if command == Command::Choose {
            (self.accept)(self.input.text(), context);
        }
    }

    fn type_key(&mut self, key: KeyEvent, _: &mut Context<'_>) {
        self.input.key(key);
    }

    fn paste(&mut self, text: &str, _: &mut Context<'_>) {
        self.input.paste(text);
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, _: &Model) {
        let inside = frame::draw(canvas, frame::small(room, 1), canvas.theme().accent, &self.title, "");
        let input = if self.is_hidden { &self.input.as_dots() } else { &self.input };
        let cursor = input.draw(canvas, inside, self.placeholder);
        canvas.set_cursor(cursor);
    }
}
