//! What every pane and window is, and what it can ask for. None of them does input or output.

use std::collections::VecDeque;
use std::path::PathBuf;

use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};

use super::canvas::Canvas;
use super::commands::{Command, Scope};
use super::filter::Filter;
use super::model::Model;
use super::theme::Theme;
use crate::notebook::storage::stored::StoredSession;
use crate::protocol::{Edit, Event, Op};
use crate::session::replay;

pub trait Component {
    /// The parts of the key table that apply to it now, the narrowest first.
    fn scopes(&self) -> &'static [Scope];

    /// Whether the hint bar should offer a command now.
    fn offers(&self, _command: Command, _model: &Model) -> bool {
        true
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>);

    /// Whether `?` would be part of what is being typed.
    fn has_text(&self) -> bool {
        false
    }

    /// A key that is no command.
    fn type_key(&mut self, _key: KeyEvent, _context: &mut Context<'_>) {}

    fn paste(&mut self, _text: &str, _context: &mut Context<'_>) {}

    fn click(&mut self, _place: Position, _context: &mut Context<'_>) {}

    fn scroll(&mut self, rows: isize, _place: Position, context: &mut Context<'_>) {
        self.perform(if rows < 0 { Command::Previous } else { Command::Next }, context);
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, model: &Model);
}

/// Input and output, which the driver carries out.
pub enum Effect {
    Send(Op),
    Copy(String),
    /// Gets the attention of a person who is looking elsewhere.
    Notify(String),
    EditOutside(String),
    /// Asks the terminal how it draws images.
    FindGraphics,
    Suspend,
    /// Quits, after asking if something would be lost.
    RequestQuit,
    Quit,
    ListSessions,
    /// Attaches to a running session, or opens a stored one's cells, with its variables if `resume`.
    Enter {
        session: SessionEntry,
        resume: bool,
    },
    Export(SessionEntry, PathBuf),
    /// Asks first if the notebook's file has changed on disk.
    Save(PathBuf),
    Overwrite(PathBuf),
    Replay(replay::Scope),
    ListThemes,
    UseTheme(String),
}

/// A session in the picker.
#[derive(Clone)]
pub enum SessionEntry {
    Running { socket: PathBuf, workspace: PathBuf },
    Stored(StoredSession),
}

/// What a window is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WindowPurpose {
    /// It answers this question.
    Answering(u64),
    /// It shows all of this question.
    Reading(u64),
    /// It holds this question's code, to be edited.
    Amending(u64),
    Quitting,
    Other,
}

impl WindowPurpose {
    pub fn question(self) -> Option<u64> {
        match self {
            Self::Answering(id) | Self::Reading(id) | Self::Amending(id) => Some(id),
            Self::Quitting | Self::Other => None,
        }
    }
}

/// What a component asks of the app.
pub enum Action {
    Effect(Effect),
    /// Shown until the next key.
    Say(String),
    Perform(Command),
    Open(Box<dyn Component>, WindowPurpose),
    /// Closes the top window, or else goes back to the notebook.
    Close,
    /// Types a call into the notebook.
    Insert {
        call: String,
        signature: Option<String>,
    },
    Search(String),
    Filter(Option<Filter>),
}

impl Action {
    pub fn open(window: Box<dyn Component>) -> Self {
        Self::Open(window, WindowPurpose::Other)
    }
}

pub struct Context<'a> {
    pub model: &'a mut Model,
    pub theme: &'a Theme,
    actions: VecDeque<Action>,
}

impl<'a> Context<'a> {
    pub fn new(model: &'a mut Model, theme: &'a Theme) -> Self {
        Self { model, theme, actions: VecDeque::new() }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn request(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub fn emit(&mut self, effect: Effect) {
        self.request(Action::Effect(effect));
    }

    pub fn send(&mut self, op: Op) {
        self.emit(Effect::Send(op));
    }

    /// Applied here at once, so that typing never waits for the session.
    pub fn edit(&mut self, edit: Edit) {
        self.model.apply(Event::Edited(edit.clone()));
        self.send(Op::Edit(edit));
    }

    pub fn say(&mut self, message: impl Into<String>) {
        self.request(Action::Say(message.into()));
    }

    pub fn open(&mut self, window: impl Component + 'static) {
        self.open_for(WindowPurpose::Other, window);
    }

    pub fn open_for(&mut self, purpose: WindowPurpose, window: impl Component + 'static) {
        self.request(Action::Open(Box::new(window), purpose));
    }

    pub fn close(&mut self) {
        self.request(Action::Close);
    }
}
