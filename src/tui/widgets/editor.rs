//! The text of the cell that is being edited.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;
use tui_textarea::{CursorMove, CursorRenderMode, TextArea, WrapMode};

use crate::tui::canvas::{Canvas, shifted};
use crate::tui::commands::Command;
use crate::tui::styled::python;
use crate::tui::theme::Theme;

const INDENT: usize = 4;
const MAX_UNDO: usize = 1000;
/// Each frame highlights from the first line, so those after this many stay plain.
const MAX_HIGHLIGHTED: usize = 1000;
const BLOCK_ENDS: [&str; 5] = ["return", "pass", "break", "continue", "raise"];

pub struct Editor {
    area: TextArea<'static>,
    is_python: bool,
    /// Drawn apart and copied in, since only part of it may be in sight.
    drawn: Buffer,
}

impl Editor {
    pub fn new(text: &str, is_python: bool) -> Self {
        let mut area = TextArea::new(text.replace("\r\n", "\n").split('\n').map(str::to_owned).collect());
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_render_mode(CursorRenderMode::Hidden);
        area.set_cursor_line_style(Style::new());
        area.set_max_histories(MAX_UNDO);
        area.set_undo_coalescing(true);
        area.move_cursor(CursorMove::Bottom);
        area.move_cursor(CursorMove::End);
        Self { area, is_python, drawn: Buffer::default() }
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// It can be undone.
    pub fn replace(&mut self, text: &str) {
        self.area.clear();
        self.insert(text);
    }

    pub fn insert(&mut self, text: &str) {
        self.area.insert_str(text.replace("\r\n", "\n").replace('\r', "\n"));
    }

    fn before_cursor(&self) -> String {
        let (row, column) = self.area.cursor();
        self.area.lines()[row].chars().take(column).collect()
    }

    /// The dotted name that ends at the cursor, split at its dots.
    pub fn name_at_cursor(&self) -> Vec<String> {
        let before = self.before_cursor();
        let name = before.rsplit(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').next().unwrap_or_default();
        name.split('.').map(str::to_owned).collect()
    }

    /// False if the key was Up or Down, and the cursor could go no further.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        let before = self.before_cursor();
        let cursor = self.area.cursor();
        match (key.code, key.modifiers) {
            (KeyCode::Enter, _) => self.new_line(&before),
            // A line feed comes from text that is typed in by a program, with its indentation.
            (KeyCode::Char('j'), KeyModifiers::CONTROL) => self.area.insert_newline(),
            (KeyCode::Backspace, KeyModifiers::NONE)
                if !before.is_empty() && before.trim_matches(' ').is_empty() && !self.area.is_selecting() =>
            {
                self.delete_back((before.len() - 1) % INDENT + 1);
            }
            _ => drop(self.area.input(key)),
        }
        !matches!(key.code, KeyCode::Up | KeyCode::Down)
            || key.modifiers != KeyModifiers::NONE
            || self.area.cursor() != cursor
    }

    fn new_line(&mut self, before: &str) {
        let code = before.trim();
        let mut indent = before[..before.len() - before.trim_start().len()].to_owned();
        if self.is_python && code.ends_with([':', '(', '[', '{']) && !code.starts_with('#') {
            indent += &" ".repeat(INDENT);
        } else if self.is_python && BLOCK_ENDS.contains(&code.split(' ').next().unwrap_or_default()) {
            indent.truncate(indent.floor_char_boundary(indent.len().saturating_sub(INDENT)));
        }
        self.area.insert_str(format!("\n{indent}"));
    }

    fn delete_back(&mut self, characters: usize) {
        for _ in 0..characters {
            self.area.move_cursor(CursorMove::Back);
        }
        self.area.delete_str(characters);
    }

    pub fn indent(&mut self) {
        self.area.insert_tab();
    }

    fn dedent(&mut self) {
        let (row, column) = self.area.cursor();
        let spaces = self.area.lines()[row].chars().take(INDENT).take_while(|&c| c == ' ').count();
        self.area.move_cursor(CursorMove::Head);
        self.area.delete_str(spaces);
        for _ in spaces..column {
            self.area.move_cursor(CursorMove::Forward);
        }
    }

    pub fn perform(&mut self, command: Command) {
        match command {
            Command::Complete => self.indent(),
            Command::Dedent => self.dedent(),
            Command::UndoText => drop(self.area.undo()),
            Command::RedoText => drop(self.area.redo()),
            _ => {}
        }
    }

    /// Lays it out for [`Self::draw`], in at least one row.
    pub fn arrange(&mut self, width: u16, most_rows: u16, theme: &Theme) {
        let height = self.area.measure(width.max(1)).content_rows.min(most_rows).max(1);
        self.area.set_selection_style(theme.selection);
        if self.is_python {
            self.highlight_near_cursor(height.into(), theme);
        }
        self.drawn = Buffer::empty(Rect::new(0, 0, width.max(1), height));
        self.drawn.set_style(self.drawn.area, theme.base);
        self.area.render(self.drawn.area, &mut self.drawn);
    }

    fn highlight_near_cursor(&mut self, reach: usize, theme: &Theme) {
        let cursor = self.area.cursor().0;
        let lines = self.area.lines().iter().take(MAX_HIGHLIGHTED.min(cursor + reach + 1));
        let source =
            lines.map(|line| &line[..line.floor_char_boundary(python::MAX_LINE)]).collect::<Vec<_>>().join("\n");
        self.area.clear_custom_highlight();
        for (row, line) in python::lines(&source, theme).into_iter().enumerate().skip(cursor.saturating_sub(reach)) {
            let mut start = 0;
            for span in line {
                let end = start + span.content.len();
                if start < end && span.style != Style::new() {
                    self.area.custom_highlight(((row, start), (row, end)), span.style, 1);
                }
                start = end;
            }
        }
    }

    pub fn height(&self) -> usize {
        self.drawn.area.height.into()
    }

    /// Its first row is `offset` rows into `area`. Returns where the cursor belongs, if that is in sight.
    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect, offset: isize) -> Option<Position> {
        canvas.copy(&self.drawn, area, offset);
        shifted(self.area.rendered_cursor_position()?, area, offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(keys: &str) -> String {
        let mut editor = Editor::new("", true);
        for key in keys.chars() {
            let code = [('\n', KeyCode::Enter), ('\x08', KeyCode::Backspace)]
                .iter()
                .find(|pair| pair.0 == key)
                .map_or(KeyCode::Char(key), |pair| pair.1);
            editor.key(code.into());
        }
        editor.text()
    }

    #[test]
    fn blocks_indent_and_end() {
        assert_eq!(typed("def f():\nif a:\nreturn 1\nb\n\x08c"), "def f():\n    if a:\n        return 1\n    b\nc");
    }
}
