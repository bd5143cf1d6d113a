use std::path::PathBuf;

use crossterm::event::KeyEvent;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::{Content, Outcome, movement, type_into, typed_row, window};
use crate::notebook::CellId;
use crate::tui::commands::Command;
use crate::tui::styled::{Styled, clip, fit, line, span};
use crate::tui::theme::Theme;

const MAX_ROWS: usize = 16;

/// A list that narrows as one types.
pub struct Chooser {
    title: &'static str,
    items: Vec<Item>,
    pub filter: String,
    selected: usize,
}

pub struct Item {
    label: String,
    detail: String,
    choice: Choice,
}

#[derive(Clone)]
pub enum Choice {
    Command(Command),
    Call(CellId, u64),
    Running(PathBuf),
    Stored(String),
    Theme(String),
}

impl Item {
    pub fn new(label: impl Into<String>, detail: impl Into<String>, choice: Choice) -> Self {
        Self { label: label.into(), detail: detail.into(), choice }
    }
}

impl Chooser {
    pub fn new(title: &'static str, items: Vec<Item>) -> Self {
        Self { title, items, filter: String::new(), selected: 0 }
    }

    /// Those that have every word, with labels that start with the text first.
    fn matching(&self) -> Vec<&Item> {
        let filter = self.filter.to_lowercase();
        let has_all = |item: &&Item| {
            filter
                .split_whitespace()
                .all(|word| format!("{} {}", item.label, item.detail).to_lowercase().contains(word))
        };
        let mut items: Vec<_> = self.items.iter().filter(has_all).collect();
        items.sort_by_cached_key(|item| !item.label.to_lowercase().starts_with(&filter));
        items
    }

    pub fn scroll(&mut self, rows: isize) {
        self.selected = self.selected.saturating_add_signed(rows).min(self.matching().len().saturating_sub(1));
    }

    pub fn choose(&mut self, row: usize) -> Outcome {
        self.selected = row;
        self.matching().get(row).map_or(Outcome::Stay, |item| Outcome::Chose(item.choice.clone()))
    }

    pub fn key(&mut self, key: KeyEvent, name: &str) -> Outcome {
        match name {
            "Enter" => return self.choose(self.selected),
            _ if type_into(&mut self.filter, key) => self.selected = 0,
            _ => self.scroll(movement(name, MAX_ROWS).unwrap_or(0)),
        }
        Outcome::Stay
    }

    pub fn content(&self, width: usize, height: usize, theme: &Theme) -> Content {
        let items = self.matching();
        let row = |index: usize| {
            let detail = clip(&items[index].detail, width / 2);
            let label = fit(&items[index].label, width.saturating_sub(detail.width() + 3));
            let (cue, styles) =
                if index == self.selected { ("›", [theme.selection; 2]) } else { (" ", [Style::new(), theme.muted]) };
            (Styled::from(vec![span(format!("{cue} {label} "), styles[0]), span(detail, styles[1])]), Some(index))
        };
        let mut rows = vec![(typed_row(&self.filter, width, theme), None)];
        rows.extend(window(self.selected, items.len(), height.saturating_sub(1).min(MAX_ROWS)).map(row));
        rows.extend(items.is_empty().then(|| (line("  Nothing matches.", theme.muted), None)));
        Content {
            title: self.title.into(),
            footer: "Enter choose · Esc close".into(),
            rows,
            cursor: Some(0),
            ..Content::default()
        }
    }
}
