use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use crate::protocol::Op;
use crate::tui::canvas::Canvas;
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Component, Context};
use crate::tui::model::Model;
use crate::tui::widgets::{Editor, frame};

/// A window in which a paused agent's cell is edited before it runs.
pub struct Amend {
    question: u64,
    title: String,
    editor: Editor,
}

impl Amend {
    pub fn new(question: u64, author: &str, source: &str) -> Self {
        let title = format!("Edit the cell from {author}, who will be told what ran");
        Self { question, title, editor: Editor::new(source, true) }
    }
}

impl Component for Amend {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Amending, Scope::Editing]
    }

    fn offers(&self, command: Command, _: &Model) -> bool {
        matches!(command, Command::Run | Command::Back)
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        match command {
            Command::Back => context.close(),
            Command::Run => {
                context.close();
                context.send(Op::Amend { question: self.question, source: self.editor.text() });
            }
            _ => self.editor.perform(command),
        }
    }

    fn type_key(&mut self, key: KeyEvent, _: &mut Context<'_>) {
        self.editor.key(key);
    }

    fn paste(&mut self, text: &str, _: &mut Context<'_>) {
        self.editor.insert(text);
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, _: &Model) {
        let inside = frame::draw(canvas, room, canvas.theme().accent, &self.title, "");
        self.editor.arrange(inside.width, inside.height, canvas.theme());
        let cursor = self.editor.draw(canvas, inside, 0);
        canvas.set_cursor(cursor);
    }
}
