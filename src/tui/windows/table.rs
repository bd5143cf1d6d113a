use ratatui::layout::{Position, Rect};
use serde_json::Value;

use super::tree::Tree;
use crate::tui::canvas::{Canvas, take_right, take_top};
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Component, Context, Effect};
use crate::tui::model::Model;
use crate::tui::styled::table::{Columns, field_text};
use crate::tui::widgets::{Selection, frame};

/// Records to scroll through both ways. The heading and the first column stay in sight.
#[derive(Default)]
pub struct Table {
    title: String,
    records: Vec<Value>,
    columns: Columns,
    /// How many columns after the first have scrolled out of sight.
    skipped: usize,
    selection: Selection,
}

impl Table {
    pub fn new(title: &str, value: Value) -> Self {
        let records = if let Value::Array(records) = value { records } else { Vec::new() };
        Self { title: title.into(), columns: Columns::of(&records), records, ..Self::default() }
    }

    fn shown_columns(&self) -> Vec<usize> {
        self.columns.fitting(self.skipped, self.selection.width())
    }

    fn has_more_columns(&self) -> bool {
        self.shown_columns().last().is_some_and(|last| last + 1 < self.columns.count())
    }

    /// As spreadsheets read it.
    fn with_tabs(&self) -> String {
        let quoted = |field: String| {
            if field.contains(['\t', '\n', '\r', '"']) { format!("\"{}\"", field.replace('"', "\"\"")) } else { field }
        };
        let line = |field: &dyn Fn(&str) -> String| {
            self.columns.names().map(field).map(quoted).collect::<Vec<_>>().join("\t") + "\n"
        };
        let rows = self.records.iter().map(|record| line(&|name| record.get(name).map(field_text).unwrap_or_default()));
        [line(&str::to_owned)].into_iter().chain(rows).collect()
    }
}

impl Component for Table {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Table, Scope::Reading, Scope::Window]
    }

    fn offers(&self, command: Command, _: &Model) -> bool {
        command != Command::Right || self.has_more_columns()
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        match (command, self.records.get(self.selection.index())) {
            (Command::Back, _) => context.close(),
            (Command::Left, _) => self.skipped = self.skipped.saturating_sub(1),
            (Command::Right, _) => self.skipped += usize::from(self.has_more_columns()),
            (Command::Copy, _) => context.emit(Effect::Copy(self.with_tabs())),
            (Command::Choose, Some(record)) => {
                context.open(Tree::new(&format!("Row {}", self.selection.position()), record.clone()))
            }
            _ => self.selection.perform(command),
        }
    }

    fn click(&mut self, place: Position, context: &mut Context<'_>) {
        if self.selection.click(place) {
            self.perform(Command::Choose, context);
        }
    }

    fn scroll(&mut self, rows: isize, _: Position, _: &mut Context<'_>) {
        self.selection.step(rows);
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, _: &Model) {
        let theme = canvas.theme();
        let mut rows = frame::inside(room);
        let mut heading = take_top(&mut rows, 2);
        self.selection.arrange(self.records.len(), rows);
        let chosen = self.shown_columns();
        let columns = match (chosen.len() < self.columns.count(), chosen.last()) {
            (true, Some(last)) => format!(" · columns to {} of {}", last + 1, self.columns.count()),
            _ => String::new(),
        };
        frame::draw(canvas, room, theme.accent, &self.title, &format!("row {}{columns}", self.selection.position()));
        canvas.put_all(take_right(&mut heading, self.selection.width()), &self.columns.heading(&chosen, theme));
        self.selection.draw(canvas, |index| Some(self.columns.row(self.records.get(index)?, &chosen, theme)));
    }
}
