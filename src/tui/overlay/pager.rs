use ratatui::style::Style;

use super::{Content, Outcome, Overlay, Prompt, Purpose, movement};
use crate::text;
use crate::tui::app::Effect;
use crate::tui::styled::{self, Styled};

pub struct Pager {
    title: String,
    text: String,
    /// The text as rows, and the width that they are for.
    rows: (usize, Vec<Styled>),
    top: usize,
    height: usize,
    search: String,
    /// The row of the last match, which near the end is not the top one.
    found: usize,
}

impl Pager {
    pub fn new(title: &str, text: String) -> Self {
        Self { title: title.into(), text, rows: (0, Vec::new()), top: 0, height: 1, search: String::new(), found: 0 }
    }

    pub fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows).min(self.rows.1.len().saturating_sub(self.height));
    }

    pub fn search(&mut self, text: String) {
        self.search = text.to_lowercase();
        self.found = (self.top + self.rows.1.len()).saturating_sub(1);
        self.find(true);
    }

    fn find(&mut self, forward: bool) {
        let rows = &self.rows.1;
        let mut places =
            (1..=rows.len()).map(|step| (self.found + if forward { step } else { rows.len() - step }) % rows.len());
        if let Some(row) = places.find(|&row| rows[row].to_string().to_lowercase().contains(&self.search)) {
            (self.top, self.found) = (row, row);
        }
    }

    pub fn key(&mut self, key: &str) -> Outcome {
        match key {
            "q" | "?" | "F1" => return Outcome::Close,
            "c" => return Outcome::Do(Effect::Copy(text::printable(&self.text))),
            "/" => return Outcome::Open(Overlay::Prompt(Prompt::new("Search", "", Purpose::SearchPager)).into()),
            "n" | "N" => self.find(key == "n"),
            _ => self.scroll(movement(key, self.height).unwrap_or(0)),
        }
        Outcome::Stay
    }

    pub fn content(&mut self, width: usize, height: usize) -> Content {
        if self.rows.0 != width {
            self.rows = (width, styled::rows(&self.text, Style::new(), width));
        }
        self.height = height;
        self.scroll(0);
        let rows: Vec<_> = self.rows.1.iter().skip(self.top).take(height).map(|row| (row.clone(), None)).collect();
        let [last, all] = [self.top + rows.len(), self.rows.1.len()].map(|count| text::grouped(count as u64));
        let footer = format!("{last} of {all} · / search · c copy · Esc close");
        Content { title: self.title.clone(), footer, rows, cursor: None, marks: self.search.clone() }
    }
}
