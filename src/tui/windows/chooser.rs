use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::tui::canvas::{Canvas, take_top};
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Component, Context};
use crate::tui::model::Model;
use crate::tui::styled::{clip, fit, line, span};
use crate::tui::widgets::{LineInput, Selection, frame};

const MAX_ROWS: usize = 20;

/// A list that narrows as one types.
pub struct Chooser<T> {
    title: &'static str,
    items: Vec<Item<T>>,
    /// Gets every command that is not about the list itself.
    act: fn(&T, Command, &mut Context<'_>),
    scopes: &'static [Scope],
    applies: fn(&T, Command) -> bool,
    filter: LineInput,
    /// Places in `items`.
    matching: Vec<usize>,
    selection: Selection,
}

pub struct Item<T> {
    pub label: String,
    pub detail: String,
    pub value: T,
}

impl<T> Chooser<T> {
    pub fn new(title: &'static str, items: Vec<Item<T>>, act: fn(&T, Command, &mut Context<'_>)) -> Self {
        Self {
            title,
            matching: (0..items.len()).collect(),
            items,
            act,
            scopes: &[Scope::Window],
            applies: |_, _| true,
            filter: LineInput::default(),
            selection: Selection::default(),
        }
    }

    /// For a list with more to do than choosing.
    pub fn with_commands(self, scopes: &'static [Scope], applies: fn(&T, Command) -> bool) -> Self {
        Self { scopes, applies, ..self }
    }

    /// Keeps those that have every word, with labels that start with the text first.
    fn narrow(&mut self) {
        let filter = self.filter.text().to_lowercase();
        let has_all = |item: &Item<T>| {
            let text = format!("{} {}", item.label, item.detail).to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
        };
        self.matching = (0..self.items.len()).filter(|&index| has_all(&self.items[index])).collect();
        self.matching.sort_by_cached_key(|&index| !self.items[index].label.to_lowercase().starts_with(&filter));
        self.selection.set_count(self.matching.len());
        self.selection.select(0);
    }

    fn item(&self, row: usize) -> Option<&Item<T>> {
        self.items.get(*self.matching.get(row)?)
    }
}

impl<T> Component for Chooser<T> {
    fn scopes(&self) -> &'static [Scope] {
        self.scopes
    }

    fn offers(&self, command: Command, _: &Model) -> bool {
        self.item(self.selection.index()).map_or(command == Command::Back, |item| (self.applies)(&item.value, command))
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        use Command::{First, Last, Next, PageDown, PageUp, Previous};
        match (command, self.item(self.selection.index())) {
            (Command::Back, _) => context.close(),
            (Previous | Next | PageUp | PageDown | First | Last, _) => self.selection.perform(command),
            (_, Some(item)) => (self.act)(&item.value, command, context),
            (_, None) => {}
        }
    }

    fn type_key(&mut self, key: KeyEvent, _: &mut Context<'_>) {
        if self.filter.key(key) {
            self.narrow();
        }
    }

    fn paste(&mut self, text: &str, _: &mut Context<'_>) {
        self.filter.paste(text);
        self.narrow();
    }

    fn click(&mut self, place: Position, context: &mut Context<'_>) {
        if let Some(row) = self.selection.row_at(place) {
            self.selection.select(row);
            self.perform(Command::Choose, context);
        }
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, _: &Model) {
        let theme = canvas.theme();
        let area = frame::small(room, self.matching.len().clamp(1, MAX_ROWS) + 1);
        let mut list = frame::inside(area);
        let first_row = take_top(&mut list, 1);
        self.selection.arrange(self.matching.len(), list);
        frame::draw(canvas, area, theme.accent, self.title, &self.selection.position());
        let cursor = self.filter.draw(canvas, first_row, "Type to narrow the list");
        canvas.set_cursor(cursor);
        if self.matching.is_empty() {
            canvas.put(list, 0, &line("  Nothing matches.", theme.muted));
        }
        let width = self.selection.width();
        self.selection.draw(canvas, |row| {
            let item = self.item(row)?;
            let detail = clip(&item.detail, width / 2);
            let label = fit(&item.label, width.saturating_sub(detail.width() + 1)) + " ";
            Some(vec![span(label, Style::new()), span(detail, theme.muted)].into())
        });
    }
}
