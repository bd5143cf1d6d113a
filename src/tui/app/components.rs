//! The components together: which are in sight, where, and which has the keys.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::protocol::{Op, Query};
use crate::tui::canvas::{Canvas, ClickAreas, take_bottom, take_top};
use crate::tui::commands::{self, Command, Entry, Scope};
use crate::tui::component::{Component, Context, Effect, WindowPurpose};
use crate::tui::model::{ALL_VARIABLES, Model};
use crate::tui::panes::{Access, Explorer, Hints, Notebook, Questions, Sidebar, Tab, Variables, bars};

struct Window {
    component: Box<dyn Component>,
    purpose: WindowPurpose,
}

#[derive(Default)]
pub struct Components {
    pub notebook: Notebook,
    pub explorer: Explorer,
    pub variables: Variables,
    pub questions: Questions,
    pub hints: Hints,
    /// The first of two keys in a row.
    pub pending_key: Option<String>,
    access: Access,
    tab: Tab,
    windows: Vec<Window>,
    sidebar: Sidebar,
    /// What the front pane and the windows share.
    body: Rect,
    /// Of the last frame.
    click_areas: ClickAreas,
}

impl Components {
    /// For another session, whose questions may have the same ids.
    pub fn reset(&mut self, model: &Model) {
        self.notebook.reset(model);
        self.explorer = Explorer::default();
        self.variables = Variables::default();
        self.questions = Questions::default();
    }

    pub fn tab(&self) -> Tab {
        self.tab
    }

    pub fn active_pane(&self) -> &dyn Component {
        match self.tab {
            Tab::Notebook => &self.notebook,
            Tab::Explorer => &self.explorer,
            Tab::Variables => &self.variables,
            Tab::Access => &self.access,
        }
    }

    fn active_pane_mut(&mut self) -> &mut dyn Component {
        match self.tab {
            Tab::Notebook => &mut self.notebook,
            Tab::Explorer => &mut self.explorer,
            Tab::Variables => &mut self.variables,
            Tab::Access => &mut self.access,
        }
    }

    /// The top window, or else the front pane.
    pub fn focused(&self) -> &dyn Component {
        self.windows.last().map_or(self.active_pane(), |window| &*window.component)
    }

    pub fn focused_mut(&mut self) -> &mut dyn Component {
        match self.windows.len().checked_sub(1) {
            Some(top) => &mut *self.windows[top].component,
            None => self.active_pane_mut(),
        }
    }

    pub fn has_window(&self) -> bool {
        !self.windows.is_empty()
    }

    pub fn top_purpose(&self) -> Option<WindowPurpose> {
        Some(self.windows.last()?.purpose)
    }

    pub fn switch_to(&mut self, tab: Tab, context: &mut Context<'_>) {
        self.tab = tab;
        self.variables.stop_waiting();
        match tab {
            Tab::Explorer => {
                context.send(Op::Explore(Query::Refresh));
                self.explorer.refresh(context);
            }
            Tab::Variables => self.ask_for_variables(context),
            Tab::Notebook | Tab::Access => {}
        }
    }

    pub fn toggle_sidebar(&mut self, context: &mut Context<'_>) {
        self.sidebar.toggle();
        self.ask_for_variables(context);
    }

    /// Only if they are in sight, since the kernel answers between cells.
    pub fn ask_for_variables(&self, context: &mut Context<'_>) {
        if context.model.status().cells > 0 && (self.sidebar.is_shown() || self.tab == Tab::Variables) {
            context.send(Op::Inspect { id: ALL_VARIABLES, path: Vec::new(), prefix: None });
        }
    }

    pub fn open(&mut self, mut component: Box<dyn Component>, purpose: WindowPurpose, context: &mut Context<'_>) {
        // This lays it out, since its first key may come before the next frame.
        component.draw(&mut Canvas::new(&mut Buffer::default(), context.theme), self.body, context.model);
        self.windows.push(Window { component, purpose });
    }

    pub fn close(&mut self, context: &mut Context<'_>) {
        if self.windows.pop().is_none() {
            self.switch_to(Tab::Notebook, context);
        }
        self.click_areas.clear();
    }

    /// Closes the windows about questions that no longer wait.
    pub fn close_answered(&mut self, model: &Model) {
        let waits = |id| model.questions().iter().any(|question| question.id == id);
        self.windows.retain(|window| window.purpose.question().is_none_or(waits));
    }

    /// Returns the command that is at that place, or else passes the click on.
    pub fn click(&mut self, place: Position, context: &mut Context<'_>) -> Option<Command> {
        let command = self.click_areas.iter().rfind(|(area, _)| area.contains(place)).and_then(|(_, command)| *command);
        if command.is_none() && self.body.contains(place) {
            self.focused_mut().click(place, context);
        }
        command
    }

    fn offered_hints(&self, model: &Model) -> Vec<(Command, &'static str, &'static str)> {
        let focused = self.focused();
        let status = model.status();
        let in_notebook = self.tab == Tab::Notebook;
        let own = commands::entries(focused.scopes()).filter(|entry| focused.offers(entry.command, model));
        let applies = |entry: &&Entry| match entry.command {
            _ if self.has_window() => false,
            Command::Interrupt => status.busy,
            Command::Pause => !status.agents.is_empty(),
            Command::Run | Command::Explorer | Command::Variables | Command::Access => in_notebook,
            _ => true,
        };
        let (urgent, rest): (Vec<_>, Vec<_>) = commands::entries(&[Scope::Anywhere])
            .filter(applies)
            .partition(|entry| matches!(entry.command, Command::Run | Command::Interrupt));
        let key =
            |entry: &Entry| if entry.command == Command::Help && !focused.has_text() { "?" } else { entry.keys[0] };
        let entries = urgent.into_iter().chain(own).chain(rest).filter(|entry| !entry.hint.is_empty());
        commands::distinct(entries).into_iter().map(|entry| (entry.command, key(entry), entry.hint)).collect()
    }

    /// Returns where the cursor is.
    pub fn draw(&mut self, buffer: &mut Buffer, has_colour: bool, context: &mut Context<'_>) -> Option<Position> {
        let mut room = buffer.area;
        let mut canvas = Canvas::new(buffer, context.theme);
        let model = &*context.model;
        let had_sidebar = self.sidebar.is_shown();
        self.hints.draw(&mut canvas, &mut room, &self.offered_hints(model));
        let title = take_top(&mut room, 1);
        let status = take_bottom(&mut room, 1);
        bars::draw_title(&mut canvas, title, self.tab, model);
        bars::draw_warnings(&mut canvas, &mut room, model);
        let window = self.top_purpose();
        self.questions.draw(&mut canvas, &mut room, window, model);
        self.body = room;
        if self.tab == Tab::Notebook {
            self.sidebar.draw(&mut canvas, &mut room, model);
        }
        self.notebook.set_covered(self.has_window());
        self.active_pane_mut().draw(&mut canvas, room, model);
        let (mode, notes) = self.mode_and_notes(model);
        bars::draw_status(&mut canvas, status, model, mode, &notes);
        for window in &mut self.windows {
            canvas.set_cursor(None);
            canvas.tint(self.body, context.theme.muted);
            canvas.on_click(title, None);
            canvas.on_click(self.body, Some(Command::Back));
            window.component.draw(&mut canvas, self.body, model);
        }
        if self.sidebar.is_shown() && !had_sidebar {
            self.ask_for_variables(context);
        }
        if self.notebook.needs_picker() {
            context.emit(Effect::FindGraphics);
        }
        let cursor;
        (self.click_areas, cursor) = canvas.finish(has_colour);
        cursor
    }

    /// For the status line.
    fn mode_and_notes(&self, model: &Model) -> (&'static str, Vec<String>) {
        match self.tab {
            Tab::Notebook if self.notebook.scopes() == [Scope::Cells] => ("CELLS", self.notebook.notes(model)),
            Tab::Notebook => ("EDIT", self.notebook.notes(model)),
            Tab::Explorer => ("TOOLS", Vec::new()),
            Tab::Variables => ("VARIABLES", Vec::new()),
            Tab::Access => ("ACCESS", Vec::new()),
        }
    }
}
