use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;

use crate::tui::canvas::{Canvas, take_bottom};
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Component, Context, Effect};
use crate::tui::model::Model;
use crate::tui::styled::{self, Styled, ansi};
use crate::tui::widgets::{LineInput, Scroll, frame};
use crate::util::text;

/// Text to read, search and copy.
#[derive(Default)]
pub struct Pager {
    title: String,
    lines: Vec<Styled>,
    /// What is copied.
    text: String,
    /// The lines wrapped to `width`, each with the place of its line.
    rows: Vec<(usize, Styled)>,
    width: Option<usize>,
    scroll: Scroll,
    search: LineInput,
    is_typing: bool,
    /// The line of the last match, which near the end is not the top one.
    found: Option<usize>,
}

impl Pager {
    /// Colours are kept.
    pub fn new(title: &str, text: &str) -> Self {
        Self::styled(title, ansi::lines(text.lines(), Style::new())).copying(text::printable(text))
    }

    pub fn styled(title: &str, lines: Vec<Styled>) -> Self {
        let text = lines.iter().map(|line| format!("{line}\n")).collect();
        Self { title: title.into(), lines, text, ..Self::default() }
    }

    /// What is copied, where that is not what is shown.
    pub fn copying(self, text: String) -> Self {
        Self { text, ..self }
    }

    /// It opens at the first match.
    pub fn searching(self, wanted: &str) -> Self {
        Self { search: LineInput::new(wanted), ..self }
    }

    /// Wraps the lines anew if the width has changed, and keeps the top one in its place.
    fn fit(&mut self, area: Rect) {
        let width = usize::from(area.width).max(1);
        let top_line = self.top_line();
        let before = self.width.replace(width);
        if before != Some(width) {
            let wrapped = |(place, line): (usize, &Styled)| {
                styled::wrap(line.clone(), width).into_iter().map(move |row| (place, row))
            };
            self.rows = self.lines.iter().enumerate().flat_map(wrapped).collect();
        }
        self.scroll.arrange(self.rows.len(), area.height.into());
        match before {
            None if !self.search.text().is_empty() => drop(self.find(true)),
            Some(before) if before != width => self.scroll.to(self.first_row_of(top_line)),
            _ => {}
        }
    }

    fn top_line(&self) -> usize {
        self.rows.get(self.scroll.shown().start).map_or(0, |row| row.0)
    }

    fn first_row_of(&self, line: usize) -> usize {
        self.rows.partition_point(|row| row.0 < line)
    }

    /// False if no line has the text.
    fn find(&mut self, forward: bool) -> bool {
        let wanted = self.search.text().to_lowercase();
        let count = self.lines.len();
        let holds = |line: &Styled| !wanted.is_empty() && line.to_string().to_lowercase().contains(&wanted);
        let start = self.found.unwrap_or((self.top_line() + count).saturating_sub(1));
        let mut places = (1..=count).map(|step| (start + if forward { step } else { count - step }) % count);
        self.found = places.find(|&line| holds(&self.lines[line]));
        if let Some(line) = self.found {
            let first = self.first_row_of(line);
            let within = self.rows[first..self.first_row_of(line + 1)].iter().position(|row| holds(&row.1));
            self.scroll.to(first + within.unwrap_or(0));
        }
        self.found.is_some()
    }

    fn go_to_match(&mut self, forward: bool, context: &mut Context<'_>) {
        if !self.find(forward) && !self.search.text().is_empty() {
            context.say(format!("The text does not have {:?}.", self.search.text()));
        }
    }
}

impl Component for Pager {
    fn scopes(&self) -> &'static [Scope] {
        if self.is_typing { &[Scope::Window] } else { &[Scope::Pager, Scope::Reading, Scope::Window] }
    }

    fn offers(&self, command: Command, _: &Model) -> bool {
        match command {
            Command::Choose => self.is_typing,
            Command::SearchNext => self.found.is_some(),
            _ => true,
        }
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        match command {
            Command::Back if self.is_typing => {
                self.is_typing = false;
                self.search = LineInput::default();
            }
            Command::Back => context.close(),
            Command::Search => {
                self.is_typing = true;
                self.search = LineInput::default();
                self.found = None;
            }
            Command::Choose if self.is_typing => {
                self.is_typing = false;
                self.go_to_match(true, context);
            }
            Command::SearchNext | Command::SearchPrevious => self.go_to_match(command == Command::SearchNext, context),
            Command::Copy => context.emit(Effect::Copy(self.text.clone())),
            _ => self.scroll.perform(command),
        }
    }

    fn type_key(&mut self, key: KeyEvent, _: &mut Context<'_>) {
        if self.is_typing {
            self.search.key(key);
        }
    }

    fn paste(&mut self, text: &str, _: &mut Context<'_>) {
        if self.is_typing {
            self.search.paste(text);
        }
    }

    fn scroll(&mut self, rows: isize, _: Position, _: &mut Context<'_>) {
        self.scroll.by(rows);
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, _: &Model) {
        let mut body = frame::inside(room);
        let search_row = take_bottom(&mut body, self.is_typing.into());
        self.fit(body);
        let shown = self.scroll.shown();
        let [last, all] = [shown.end, self.rows.len()].map(|count| text::grouped(count as u64));
        frame::draw(canvas, room, canvas.theme().accent, &self.title, &format!("{last} of {all}"));
        for (place, (_, row)) in self.rows[shown.clone()].iter().enumerate() {
            canvas.put(body, place, row);
        }
        canvas.mark(body, self.search.text());
        canvas.scrollbar(frame::to_border(body), shown, self.rows.len());
        let cursor = self.search.draw(canvas, search_row, "Search");
        canvas.set_cursor(cursor);
    }
}
