//! Servers, their tools, and where discovery looked: a list, and what is known of the selected row. `rows` words
//! both.

mod rows;

use std::collections::HashMap;

use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};
use rows::Row;

use crate::protocol::{Found, Op, Query, Ranking, Report, ServerReport, ToolInfo};
use crate::tui::canvas::{Canvas, take_left, take_top};
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Action, Component, Context, Effect};
use crate::tui::model::Model;
use crate::tui::styled::{self, line};
use crate::tui::widgets::{LineInput, Scroll, Selection, frame};
use crate::tui::windows::Confirm;

/// On a narrower screen the details go below the list.
const WIDTH_FOR_TWO: u16 = 100;

#[derive(Default)]
pub struct Explorer {
    search: LineInput,
    /// `None` until the session has answered.
    ranking: Option<Ranking>,
    /// The tools of the servers that have been opened.
    open: HashMap<String, Vec<ToolInfo>>,
    shows_absent_files: bool,
    /// The last answer about a row.
    answer: Option<(Query, Found)>,
    /// The call is to be inserted as soon as the tool's page comes.
    inserts: Option<Query>,
    selection: Selection,
    list_area: Rect,
    detail_scroll: Scroll,
}

impl Explorer {
    fn is_searching(&self) -> bool {
        !self.search.text().trim().is_empty()
    }

    fn rows<'a>(&'a self, report: &'a Report) -> Vec<Row<'a>> {
        if self.is_searching() {
            return self.ranking.as_ref().map(Row::all_of).unwrap_or_default();
        }
        let with_tools = |server: &'a ServerReport| {
            let tools = self.open.get(&server.name);
            let own = Row::Server { server, is_open: tools.is_some() };
            [own].into_iter().chain(tools.into_iter().flatten().map(Row::Tool))
        };
        let (found, missing): (Vec<_>, Vec<_>) = report.files.iter().partition(|file| file.found);
        let mut files: Vec<_> = found.into_iter().map(Row::File).collect();
        if !missing.is_empty() {
            files.push(Row::AbsentFiles { count: missing.len(), is_open: self.shows_absent_files });
        }
        if self.shows_absent_files {
            files.extend(missing.into_iter().map(Row::File));
        }
        let changed = report.changed.iter().map(Row::Changed);
        let servers = report.servers.iter().flat_map(with_tools);
        changed.chain(servers).chain(report.skipped.iter().map(Row::Skipped)).chain(files).collect()
    }

    fn selected<'a>(&'a self, model: &'a Model) -> Option<Row<'a>> {
        self.rows(model.report()).get(self.selection.index()).copied()
    }

    /// Asks again about the selected row, after anything that may have changed the rows.
    pub fn refresh(&mut self, context: &mut Context<'_>) {
        self.selection.set_count(self.rows(context.model.report()).len());
        if let Some(query) = self.selected(context.model).and_then(Row::query) {
            context.send(Op::Explore(query));
        }
    }

    fn moved(&mut self, context: &mut Context<'_>) {
        self.detail_scroll.to(0);
        self.refresh(context);
    }

    fn search_changed(&mut self, context: &mut Context<'_>) {
        if self.is_searching() {
            context.send(Op::Explore(Query::Search(self.search.text().into())));
        } else {
            self.ranking = None;
        }
        self.selection.select(0);
        self.moved(context);
    }

    pub fn found(&mut self, query: Query, found: Found, context: &mut Context<'_>) {
        let selected = self.selected(context.model);
        match (query, found) {
            (Query::Search(words), Found::Ranking(ranking)) if words == self.search.text() => {
                self.ranking = Some(ranking);
                self.refresh(context);
            }
            (Query::Trust(_), Found::Nothing(reason)) => context.say(reason),
            (Query::Tools { server }, Found::Tools(tools)) if self.open.contains_key(&server) => {
                self.open.insert(server, tools);
                self.refresh(context);
            }
            (query, Found::Page { call, .. }) if self.inserts.as_ref() == Some(&query) => {
                let signature = selected.and_then(Row::tool).map(|tool| tool.signature.clone());
                self.inserts = None;
                context.request(Action::Insert { call, signature });
            }
            (query, found) if selected.and_then(Row::query).as_ref() == Some(&query) => {
                self.answer = Some((query, found))
            }
            _ => {}
        }
    }

    fn choose(&mut self, context: &mut Context<'_>) {
        let query = match self.selected(context.model) {
            Some(Row::Server { server, .. }) => {
                let server = server.name.clone();
                if self.open.remove(&server).is_some() {
                    return self.refresh(context);
                }
                self.open.insert(server.clone(), Vec::new());
                Query::Tools { server }
            }
            Some(Row::AbsentFiles { is_open, .. }) => {
                self.shows_absent_files = !is_open;
                return self.refresh(context);
            }
            Some(Row::Changed(change)) => {
                let question = format!("Trust {}.{} as it is now?", change.server, change.tool);
                let trust = Effect::Send(Op::Explore(Query::Trust(change.clone())));
                return context.open(Confirm::new(question, trust));
            }
            row => {
                self.inserts = row.and_then(Row::query);
                self.inserts.clone().unwrap_or(Query::Refresh)
            }
        };
        context.send(Op::Explore(query));
    }

    fn draw_detail(&mut self, canvas: &mut Canvas<'_>, area: Rect, model: &Model) {
        let theme = canvas.theme();
        let lines = match self.selected(model) {
            Some(row) => {
                let answer = self.answer.as_ref().filter(|(query, _)| row.query().as_ref() == Some(query));
                row.detail(answer.map(|pair| &pair.1), theme)
            }
            None => vec![line(if self.ranking.is_some() { "No tool was found." } else { "" }, theme.muted)],
        };
        let inside = frame::inside(area);
        let rows: Vec<_> = lines.into_iter().flat_map(|line| styled::wrap(line, inside.width.into())).collect();
        self.detail_scroll.arrange(rows.len(), inside.height.into());
        let shown = self.detail_scroll.shown();
        frame::draw(canvas, area, theme.border, "", if shown.end < rows.len() { "PageDown for more" } else { "" });
        canvas.put_all(inside, &rows[shown.clone()]);
        canvas.scrollbar(frame::to_border(inside), shown, rows.len());
    }
}

impl Component for Explorer {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Explorer]
    }

    fn offers(&self, command: Command, model: &Model) -> bool {
        command == Command::Back || self.selected(model).and_then(Row::server_name).is_some()
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        match command {
            Command::Back if self.search.text().is_empty() => context.close(),
            Command::Back => {
                self.search = LineInput::default();
                self.search_changed(context);
            }
            Command::Choose => self.choose(context),
            Command::Reconnect => {
                let server = self.selected(context.model).and_then(Row::server_name);
                context.send(Op::Explore(
                    server.map_or(Query::Refresh, |server| Query::Reconnect { server: server.into() }),
                ));
            }
            Command::PageUp | Command::PageDown => self.detail_scroll.perform(command),
            _ => {
                self.selection.perform(command);
                if matches!(self.selected(context.model), Some(Row::Divider(_))) {
                    self.selection.perform(command);
                }
                self.moved(context);
            }
        }
    }

    fn has_text(&self) -> bool {
        !self.search.text().is_empty()
    }

    fn type_key(&mut self, key: KeyEvent, context: &mut Context<'_>) {
        if self.search.key(key) {
            self.search_changed(context);
        }
    }

    fn paste(&mut self, text: &str, context: &mut Context<'_>) {
        self.search.paste(text);
        self.search_changed(context);
    }

    fn click(&mut self, place: Position, context: &mut Context<'_>) {
        if self.selection.click(place) { self.choose(context) } else { self.moved(context) }
    }

    fn scroll(&mut self, rows: isize, place: Position, context: &mut Context<'_>) {
        if self.list_area.contains(place) {
            self.selection.step(rows.signum());
            self.moved(context);
        } else {
            self.detail_scroll.by(rows);
        }
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, model: &Model) {
        let theme = canvas.theme();
        let mut rest = room;
        let count = self.rows(model.report()).len();
        let is_wide = room.width >= WIDTH_FOR_TWO;
        let list_width = if is_wide { usize::from(room.width) * 9 / 20 } else { room.width.into() };
        let notes = self.ranking.iter().flat_map(|ranking| &ranking.notes);
        let notes = notes.flat_map(|note| styled::rows(note, theme.warning, list_width.saturating_sub(4)));
        let notes: Vec<_> = notes.take(usize::from(room.height) / 6).collect();
        self.list_area = if is_wide {
            take_left(&mut rest, list_width)
        } else {
            take_top(&mut rest, (count + notes.len() + 3).min(usize::from(room.height) * 3 / 5))
        };
        let mut list = frame::inside(self.list_area);
        let search_row = take_top(&mut list, 1);
        let notes_area = take_top(&mut list, notes.len());
        self.selection.arrange(count, list);
        frame::draw(canvas, self.list_area, theme.border, "Servers and tools", &self.selection.position());
        let cursor = self.search.draw(canvas, search_row, "Search as the agent does; @tool shows its rank");
        canvas.set_cursor(cursor);
        canvas.put_all(notes_area, &notes);
        let rows = self.rows(model.report());
        self.selection.draw(canvas, |index| Some(rows.get(index)?.label(self.selection.width(), theme)));
        self.draw_detail(canvas, rest, model);
    }
}
