//! The whole screen, without a terminal: input and notices go in, and frames and [`Effect`]s come out.
//! `components` lays the panes and windows out, and `input` and `notices` route to them.

mod components;
mod dialogs;
mod input;
mod notices;
mod picker;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use components::Components;
use crossterm::event::Event;
use ratatui::buffer::Buffer;
use ratatui::layout::Position;
use ratatui_image::picker::Picker;

use super::component::{Action, Context, Effect, SessionEntry, WindowPurpose};
use super::model::{History, Model};
use super::panes::Tab;
use super::styled;
use super::theme::Theme;
use super::windows::{Confirm, Item, Pager};
use crate::protocol::{Edit, Notice};
use crate::util::text;

/// While a cell runs, its clock moves.
const TICK: Duration = Duration::from_millis(100);

pub struct App {
    model: Model,
    theme: Theme,
    components: Components,
    effects: VecDeque<Effect>,
}

impl App {
    pub fn new(model: Model) -> Self {
        Self { model, theme: Theme::built_in_default(), components: Components::default(), effects: VecDeque::new() }
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn model_mut(&mut self) -> &mut Model {
        &mut self.model
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// When the screen will look different although nothing happens. `None` is never.
    pub fn next_change(&self) -> Option<Instant> {
        let tick = self.model.running().map(|_| self.model.now() + TICK);
        tick.into_iter().chain(self.components.questions.ready_at(&self.model)).min()
    }

    pub fn input(&mut self, event: Event) {
        self.act(|components, context| input::handle(event, components, context));
    }

    pub fn handle_notice(&mut self, notice: Notice) {
        self.act(|components, context| notices::handle_notice(notice, components, context));
    }

    /// Starts over with a session's history.
    pub fn reset(&mut self, history: History) {
        self.model.reset(history);
        self.components.close_answered(&self.model);
        self.components.reset(&self.model);
    }

    pub fn edit(&mut self, edit: Edit) {
        self.act(|_, context| context.edit(edit));
        self.components.notebook.repair_selection(&self.model);
    }

    /// Keeps what was typed into a cell.
    pub fn commit(&mut self) {
        self.act(|components, context| components.notebook.commit(context));
    }

    pub fn replace_text(&mut self, text: &str) {
        self.components.notebook.replace_text(text);
    }

    /// Shown until the next key.
    pub fn say(&mut self, message: impl Into<String>) {
        self.components.hints.say(message.into());
    }

    /// For a message that a person who is typing must not miss: it outlasts the keys of the next seconds.
    pub fn warn(&mut self, message: impl Into<String>) {
        self.components.hints.warn(message.into(), self.model.now());
    }

    pub fn use_theme(&mut self, theme: Theme) {
        self.theme = theme;
        self.components.notebook.restyle();
    }

    pub fn draw_pictures_with(&mut self, picker: Picker) {
        self.components.notebook.draw_pictures_with(picker);
    }

    pub fn offer_themes(&mut self, names: Vec<String>) {
        self.act(|_, context| dialogs::themes(names, context));
    }

    pub fn offer_sessions(&mut self, sessions: Vec<Item<SessionEntry>>) {
        self.act(|_, context| picker::open(sessions, context));
    }

    pub fn show_replay(&mut self, report: &str) {
        self.components.hints.dismiss(self.model.now());
        let lines = styled::difference(&text::printable(report), &self.theme);
        self.act(|_, context| context.open(Pager::styled("Replay", lines)));
    }

    pub fn confirm(&mut self, question: String, effect: Effect) {
        self.act(|_, context| context.open(Confirm::new(question, effect)));
    }

    /// Asks first if something would be lost. `agents` would lose their variables.
    pub fn quit(&mut self, agents: &[String]) {
        let mut reasons = String::new();
        if !agents.is_empty() {
            reasons += &format!("{} is connected, and will lose its variables. ", agents.join(", "));
        }
        if self.model.has_unsaved_changes() {
            reasons += "The notebook has changes that are not saved. ";
        }
        if reasons.is_empty() {
            return self.effects.push_back(Effect::Quit);
        }
        self.act(|_, context| {
            context.open_for(WindowPurpose::Quitting, Confirm::new(reasons + "Quit anyway?", Effect::Quit))
        });
    }

    /// Returns where the cursor is.
    pub fn draw(&mut self, buffer: &mut Buffer, has_colour: bool) -> Option<Position> {
        self.act(|components, context| components.draw(buffer, has_colour, context))
    }

    /// Lets components work, then does what they asked for.
    fn act<T>(&mut self, work: impl FnOnce(&mut Components, &mut Context<'_>) -> T) -> T {
        let mut context = Context::new(&mut self.model, &self.theme);
        let outcome = work(&mut self.components, &mut context);
        while let Some(action) = context.next_action() {
            let components = &mut self.components;
            let context = &mut context;
            match action {
                Action::Effect(effect) => self.effects.push_back(effect),
                Action::Say(message) => components.hints.say(message),
                Action::Perform(command) => input::perform(command, components, context),
                Action::Open(window, purpose) => components.open(window, purpose, context),
                Action::Close => components.close(context),
                Action::Search(text) => components.notebook.search(text, context),
                Action::Filter(filter) => components.notebook.filter(filter, context),
                Action::Insert { call, signature } => {
                    components.switch_to(Tab::Notebook, context);
                    components.notebook.insert_call(&call, signature);
                }
            }
        }
        outcome
    }
}
