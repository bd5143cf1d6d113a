//! Keys, the mouse and pastes, each to whatever should get it.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::app::{App, Focus};
use super::commands::{self, Command, Scope};
use super::view::Target;
use crate::notebook::PERSON;

const WHEEL_ROWS: isize = 3;

impl App {
    pub fn scope(&self) -> Scope {
        match self.focus {
            _ if self.is_exploring => Scope::Explorer,
            Focus::Selected(_) => Scope::Cells,
            _ => Scope::Editing,
        }
    }

    pub fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Mouse(mouse) => self.mouse(mouse),
            Event::Paste(text) => self.paste_text(&text),
            _ => {}
        }
    }

    fn key(&mut self, key: KeyEvent) {
        self.message = None;
        let name = commands::name_of(key);
        if let Some(command) = commands::bound(Scope::Question, &name).filter(|_| !self.questions.is_empty()) {
            return self.perform(command);
        }
        let anywhere = commands::bound(Scope::Anywhere, &name);
        if !self.overlays.is_empty() {
            return match anywhere {
                Some(command @ (Command::Quit | Command::Suspend)) => self.perform(command),
                _ => self.overlay_key(key),
            };
        }
        if self.completion_key(key) {
            return;
        }
        let scope = self.scope();
        let sequence = self.held_key.take().and_then(|first| commands::bound(scope, &format!("{first} {name}")));
        match sequence.or(commands::bound(scope, &name)).or(anywhere) {
            Some(command) => self.perform(command),
            None if name == "?" && self.has_no_text() => self.perform(Command::Help),
            None if name == "Ctrl+D" && self.has_no_text() && matches!(self.focus, Focus::Prompt) => {
                self.perform(Command::Quit)
            }
            None if self.is_exploring => self.explorer_key(key),
            None if commands::starts_sequence(scope, &name) => self.held_key = Some(name),
            None => self.type_key(key),
        }
    }

    pub fn has_no_text(&self) -> bool {
        match &self.focus {
            _ if self.is_exploring => self.explorer.query.is_empty(),
            Focus::Prompt => self.prompt.is_empty(),
            Focus::Selected(_) => true,
            Focus::Editing(..) => false,
        }
    }

    fn type_key(&mut self, key: KeyEvent) {
        self.viewport.reveals_focus = true;
        if self.editor().is_some_and(|editor| !editor.key(key)) && matches!(self.focus, Focus::Prompt) {
            self.recall_history(key.code == KeyCode::Up);
        }
    }

    fn recall_history(&mut self, earlier: bool) {
        let own = self.notebook.cells().rev().filter(|cell| cell.author.as_deref() == Some(PERSON));
        let mut history: Vec<_> = own.map(|cell| cell.source.as_str()).collect();
        history.dedup();
        let (steps, draft) = self.recall.take().unwrap_or((0, self.prompt.text()));
        let next = if earlier { (steps + 1).min(history.len()) } else { steps.saturating_sub(1) };
        if next != steps {
            self.prompt.replace(next.checked_sub(1).and_then(|index| history.get(index).copied()).unwrap_or(&draft));
        }
        self.recall = (next > 0).then_some((next, draft));
    }

    fn paste_text(&mut self, text: &str) {
        self.completion.close();
        if let Some(overlay) = self.overlays.last_mut() {
            overlay.paste(text);
        } else if self.is_exploring {
            self.search_tools(self.explorer.query.clone() + &crate::text::one_line(text));
        } else {
            if let Focus::Selected(_) = self.focus {
                self.focus_prompt();
            }
            self.editor().into_iter().for_each(|editor| editor.insert(text));
        }
    }

    fn mouse(&mut self, mouse: MouseEvent) {
        let target = self.viewport.target_at(Position::new(mouse.column, mouse.row));
        let rows = match mouse.kind {
            MouseEventKind::ScrollUp => -WHEEL_ROWS,
            MouseEventKind::ScrollDown => WHEEL_ROWS,
            MouseEventKind::Down(MouseButton::Left) => return target.into_iter().for_each(|target| self.click(target)),
            _ => return,
        };
        match (self.overlays.last_mut(), target) {
            (Some(overlay), _) => overlay.scroll(rows),
            (None, Some(Target::ExplorerRow(_))) => self.move_in_explorer(rows.signum()),
            (None, _) => self.scroll(rows),
        }
    }

    pub fn scroll(&mut self, rows: isize) {
        match self.is_exploring {
            true => self.explorer.detail_top = self.explorer.detail_top.saturating_add_signed(rows),
            false => self.viewport.scroll(rows),
        }
    }

    fn click(&mut self, target: Target) {
        self.message = None;
        self.completion.close();
        match target {
            Target::Overlay => {}
            Target::OverlayRow(row) => self.overlay_click(row),
            Target::OutsideOverlay => drop(self.overlays.pop()),
            Target::Command(command) => self.perform(command),
            Target::ExplorerRow(row) if row == self.explorer.selected => self.perform(Command::Choose),
            Target::ExplorerRow(row) => self.move_in_explorer(row as isize - self.explorer.selected as isize),
            Target::Prompt => self.focus_prompt(),
            Target::Source(id) if self.current().is_some_and(|cell| cell.id == id) => self.perform(Command::Edit),
            Target::Cell(id) | Target::Source(id) => {
                self.select(Some(id));
                self.viewport.reveals_focus = false;
            }
            Target::OnCell(id, command) => {
                self.select(Some(id));
                self.perform(command);
            }
            Target::Call(cell, call) => self.open_call(cell, call),
        }
    }
}
