//! The cells, and the new cell under them. `cursor` edits and runs them, and `list` scrolls through the rows that
//! `layout` makes of each.

mod border;
mod calls;
mod completion;
mod cursor;
mod details;
mod files;
mod finder;
mod layout;
mod list;
mod output;
mod pictures;
mod row;
mod stale;
mod welcome;

use border::Border;
use completion::Completion;
use crossterm::event::KeyEvent;
use cursor::Cursor;
use finder::Finder;
use list::{CellList, ListInput};
use ratatui::layout::{Position, Rect};
use ratatui_image::picker::Picker;
use row::{Edge, Fold, Target};

use crate::protocol::{CellId, Found, Name};
use crate::session::replay;
use crate::tui::canvas::{Canvas, row_of, take_bottom, take_top};
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Component, Context, Effect};
use crate::tui::filter::Filter;
use crate::tui::model::Model;
use crate::tui::styled::{self, Styled, line};

const SIGNATURE_ROWS: usize = 3;

#[derive(Default)]
pub struct Notebook {
    cursor: Cursor,
    completion: Completion,
    finder: Finder,
    list: CellList,
    is_covered: bool,
    draft_area: Rect,
}

impl Notebook {
    /// Keeps what was typed into a cell.
    pub fn commit(&self, context: &mut Context<'_>) {
        self.cursor.commit(context);
    }

    /// After anything that may have removed the selected cell.
    pub fn repair_selection(&mut self, model: &Model) {
        self.cursor.repair_selection(model);
    }

    pub fn follow_edit(&mut self, cell: CellId, source: &str, context: &mut Context<'_>) {
        self.cursor.follow_edit(cell, source, context);
    }

    /// Whether the last thing that happened to the selected cell is an edit by code.
    fn is_on_fresh_edit(&self, model: &Model) -> bool {
        self.cursor
            .cell(model)
            .is_some_and(|cell| cell.can_revert() && (cell.number.is_none() || cell.ran_source.is_some()))
    }

    /// For another session's cells.
    pub fn reset(&mut self, model: &Model) {
        self.cursor.repair_selection(model);
        self.finder = Finder::default();
        self.list.forget_layouts();
        self.list.show(self.cursor.selected());
    }

    pub fn restyle(&mut self) {
        self.list.forget_layouts();
    }

    pub fn needs_picker(&mut self) -> bool {
        self.list.needs_picker()
    }

    pub fn draw_pictures_with(&mut self, picker: Picker) {
        self.list.draw_pictures_with(picker);
    }

    pub fn set_covered(&mut self, is_covered: bool) {
        self.is_covered = is_covered;
    }

    pub fn is_in_empty_draft(&self) -> bool {
        self.cursor.is_in_draft() && self.cursor.draft().is_empty()
    }

    /// For the status line.
    pub fn notes(&self, model: &Model) -> Vec<String> {
        let filter = self.finder.filter().map(|filter| format!("only {filter}"));
        if self.list.follows() {
            return Vec::from_iter(filter);
        }
        let running = model.running().and_then(|cell| model.elapsed(cell)).map(border::running);
        running.into_iter().chain(filter).chain(["not following".into()]).collect()
    }

    pub fn insert_call(&mut self, call: &str, signature: Option<String>) {
        self.cursor.insert_text(call);
        self.completion.set_signature(signature);
        self.list.show(self.cursor.selected());
    }

    pub fn replace_text(&mut self, text: &str) {
        if let Some(editor) = self.cursor.editor_mut() {
            editor.replace(text);
        }
    }

    pub fn search(&mut self, text: String, context: &mut Context<'_>) {
        self.finder.set_search(text);
        self.perform(Command::SearchNext, context);
    }

    pub fn filter(&mut self, filter: Option<Filter>, context: &mut Context<'_>) {
        let passes = |cell| filter.as_ref().is_none_or(|filter| filter.passes(cell));
        if self.cursor.cell(context.model).is_some_and(|cell| !passes(cell)) {
            self.cursor.select(None, context);
        }
        self.finder.set_filter(filter);
        self.list.show(self.cursor.selected());
    }

    /// True if the list of completions took the key.
    pub fn complete_with(&mut self, key: KeyEvent) -> bool {
        self.cursor.editor_mut().is_some_and(|editor| self.completion.take_key(key, editor))
    }

    pub fn offer_names(&mut self, id: u32, names: Vec<Name>, context: &mut Context<'_>) {
        if let Some(editor) = self.cursor.editor_mut() {
            self.completion.offer_names(id, names, editor, context);
        }
    }

    pub fn offer_tools(&mut self, server: &str, found: &Found, context: &mut Context<'_>) {
        if let Some(editor) = self.cursor.editor_mut() {
            self.completion.offer_tools(server, found, editor, context);
        }
    }

    fn edit_text(&mut self, command: Command, context: &mut Context<'_>) {
        if command == Command::ExternalEditor {
            self.cursor.perform(Command::Edit, context);
        }
        let Some(editor) = self.cursor.editor_mut() else { return };
        match command {
            Command::Complete => self.completion.start(editor, context),
            Command::ExternalEditor => context.emit(Effect::EditOutside(editor.text())),
            _ => editor.perform(command),
        }
    }

    fn act_on_selected(&mut self, command: Command, context: &mut Context<'_>) {
        let Some(cell) = self.cursor.selected() else { return context.say("Select a cell first: Esc, then Up.") };
        match command {
            Command::Diff => files::ask_for_diff(cell, None, context),
            Command::Fold => self.list.toggle(cell, Fold::Hidden),
            Command::Unfold => self.list.toggle(cell, Fold::Full),
            Command::ReplayCell | Command::ReplayCellLive => {
                let live = command == Command::ReplayCellLive;
                context.emit(Effect::Replay(replay::Scope { live, only: Some(cell) }));
            }
            _ => details::perform(command, cell, self.finder.search(), context),
        }
    }

    fn draw_draft(&self, canvas: &mut Canvas<'_>) {
        let theme = canvas.theme();
        let area = self.draft_area;
        let is_selected = self.cursor.selected().is_none();
        let style = border::style(is_selected, self.cursor.is_in_draft(), theme);
        let border = Border { style, is_selected, heading: border::new_heading(theme), footing: Styled::default() };
        let cursor = self.cursor.draft().draw(canvas, border::content(area), 1);
        if self.cursor.is_in_draft() {
            canvas.set_cursor(cursor);
        }
        if self.cursor.draft().is_empty() {
            let placeholder = line("Python, in the same session as the agent", theme.muted.italic());
            canvas.put(border::content(area), 1, &placeholder);
        }
        for row in 0..area.height {
            let edge = match row {
                0 => Edge::Top,
                _ if row + 1 == area.height => Edge::Bottom,
                _ => Edge::Sides,
            };
            border.draw(canvas, row_of(area, row.into()), &edge);
        }
    }
}

impl Component for Notebook {
    fn scopes(&self) -> &'static [Scope] {
        if self.cursor.editor().is_some() { &[Scope::Editing] } else { &[Scope::Cells] }
    }

    fn offers(&self, command: Command, model: &Model) -> bool {
        match (command, self.cursor.cell(model)) {
            (Command::Back, _) => self.finder.filter().is_some() || !self.finder.search().is_empty(),
            (_, Some(cell)) => details::applies(command, cell),
            (_, None) => details::applies(command, &Default::default()),
        }
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        use Command as C;
        match command {
            C::PageUp => self.list.scroll(-self.list.page_rows()),
            C::PageDown => self.list.scroll(self.list.page_rows()),
            C::Complete | C::Dedent | C::UndoText | C::RedoText | C::ExternalEditor => self.edit_text(command, context),
            C::UndoCell if self.is_on_fresh_edit(context.model) => self.perform(C::Revert, context),
            C::UndoCell => files::undo(self.cursor.selected(), context),
            C::Search => finder::ask_for_search(context),
            C::Filter => finder::ask_for_filter(context),
            C::Back => self.finder = Finder::default(),
            C::First
            | C::Previous
            | C::Next
            | C::SearchNext
            | C::SearchPrevious
            | C::NextFailure
            | C::PreviousFailure => {
                let found = self.finder.step(command, self.cursor.selected(), context);
                self.cursor.select(found, context);
                self.list.show(found);
            }
            _ if self.cursor.perform(command, context) => {
                self.completion.set_signature(None);
                self.list.show(self.cursor.selected());
            }
            _ => self.act_on_selected(command, context),
        }
    }

    fn has_text(&self) -> bool {
        self.cursor.editor().is_some() && !self.is_in_empty_draft()
    }

    fn type_key(&mut self, key: KeyEvent, context: &mut Context<'_>) {
        self.cursor.type_key(key, context.model);
        if self.cursor.selected().is_some() && self.cursor.editor().is_some() {
            self.list.show(self.cursor.selected());
        }
    }

    fn paste(&mut self, text: &str, _: &mut Context<'_>) {
        self.completion.close();
        self.cursor.insert_text(text);
        self.list.show(self.cursor.selected());
    }

    fn click(&mut self, place: Position, context: &mut Context<'_>) {
        self.completion.close();
        match self.list.target_at(place) {
            None if place.y >= self.draft_area.y => self.perform(Command::Last, context),
            None => {}
            Some((cell, Target::Source)) if self.cursor.selected() == Some(cell) => {
                self.perform(Command::Edit, context)
            }
            Some((cell, Target::Call(call))) => details::open_call(cell, call, context),
            Some((cell, Target::File(place))) => files::ask_for_diff(cell, Some(place), context),
            Some((cell, target)) => {
                self.cursor.select(Some(cell), context);
                self.list.pin();
                if let Target::Command(command) = target {
                    self.perform(command, context);
                }
            }
        }
    }

    fn scroll(&mut self, rows: isize, _: Position, _: &mut Context<'_>) {
        self.list.scroll(rows);
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, model: &Model) {
        let theme = canvas.theme();
        let mut area = room;
        let width = border::content(room).width;
        let selected = self.cursor.selected();
        let signature = if self.cursor.editor().is_some() { self.completion.signature() } else { None };
        let signature = styled::rows(signature.unwrap_or_default(), theme.muted, width.into());
        canvas.put_all(border::content(take_bottom(&mut area, signature.len().min(SIGNATURE_ROWS))), &signature);

        let most = if self.cursor.is_in_draft() { area.height / 3 * 2 } else { area.height / 6 };
        self.cursor.draft_mut().arrange(width, most, theme);
        let draft_rows = self.cursor.draft().height() + 2;
        let list_area = Rect { height: area.height.saturating_sub(draft_rows as u16), ..area };
        let editor = if selected.is_some() { self.cursor.editor_mut() } else { None };
        let editor = editor.map(|editor| {
            editor.arrange(width, list_area.height.saturating_sub(3), theme);
            &*editor
        });
        let order = &self.finder.order(selected, model);
        let input = ListInput { model, theme, order, selected, editor, shows_pictures: !self.is_covered };
        let mut used = self.list.draw(canvas, list_area, input);
        if model.notebook().order().is_empty() {
            let welcome = welcome::rows(model.report(), theme);
            canvas.put_all(border::content(list_area), &welcome);
            used = welcome.len().min(list_area.height.into());
        }
        if self.cursor.editor().is_none() {
            canvas.mark(list_area, self.finder.search());
        }
        take_top(&mut area, used);
        self.draft_area = take_top(&mut area, draft_rows);
        self.draw_draft(canvas);
        self.completion.draw(canvas, room);
    }
}
