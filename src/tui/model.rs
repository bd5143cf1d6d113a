//! What the session has told this screen. Components read it, and keep their own state to themselves.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::config::Paths;
use crate::notebook::{Cell, Notebook};
use crate::protocol::{CellId, Event, Name, Question, Report, SandboxStatus, Status};
use crate::util::{files, text};

/// About how much output a screen holds. The journal has the rest.
const MAX_WEIGHT: usize = 64 << 20;

/// The ids of `Op::Inspect`. Completions count up from the last.
pub const ALL_VARIABLES: u32 = 0;
pub const ONE_VARIABLE: u32 = 1;
pub const FIRST_COMPLETION: u32 = 2;

pub struct Endpoint {
    pub url: String,
    pub key: String,
}

/// What stays the same for as long as the screen is open.
pub struct StartupInfo {
    pub paths: Paths,
    pub endpoint: Option<Endpoint>,
    /// The size of `run_python`'s own definition.
    pub tool_bytes: u64,
}

pub struct Model {
    startup: StartupInfo,
    /// The session's, which need not be where the screen was started.
    workspace: PathBuf,
    notebook: Notebook,
    /// Changes whenever the notebook does.
    revision: u64,
    /// Like `revision`, but for what a running cell prints, shows and calls.
    outline_revision: u64,
    status: Status,
    report: Report,
    variables: Vec<Name>,
    questions: Vec<Question>,
    /// The running cell, and since when.
    clock: Option<(CellId, Instant)>,
    now: Instant,
    /// With the revision that it holds.
    file: Option<(PathBuf, u64)>,
}

/// A session's events as a screen holds them.
#[derive(Default)]
pub struct History {
    notebook: Notebook,
    running: Option<CellId>,
}

impl FromIterator<Event> for History {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        let mut history = Self::default();
        for event in events {
            history.running = running_after(&event, history.running);
            history.notebook.apply(event.abridged());
            history.notebook.trim_to(MAX_WEIGHT);
        }
        history
    }
}

fn running_after(event: &Event, before: Option<CellId>) -> Option<CellId> {
    match event {
        Event::Started { cell, .. } => Some(*cell),
        Event::Finished { cell, .. } if before == Some(*cell) => None,
        _ => before,
    }
}

impl Model {
    pub fn new(startup: StartupInfo, now: Instant) -> Self {
        Self {
            workspace: startup.paths.workspace.clone(),
            startup,
            notebook: Notebook::default(),
            revision: 0,
            outline_revision: 0,
            status: Status::default(),
            report: Report::default(),
            variables: Vec::new(),
            questions: Vec::new(),
            clock: None,
            now,
            file: None,
        }
    }

    /// Starts over with a session's history.
    pub fn reset(&mut self, History { notebook, running }: History) {
        self.status = Status::default();
        self.questions.clear();
        self.variables.clear();
        self.notebook = notebook;
        self.clock = running.map(|cell| (cell, self.now));
        self.revision += 1;
        self.outline_revision += 1;
    }

    pub fn apply(&mut self, event: Event) {
        let running = running_after(&event, self.running());
        if running != self.running() {
            self.clock = running.map(|cell| (cell, self.now));
        }
        self.revision += 1;
        self.outline_revision += u64::from(!matches!(
            event,
            Event::Output { .. }
                | Event::Skipped { .. }
                | Event::Shown { .. }
                | Event::Displayed { .. }
                | Event::Cleared { .. }
                | Event::CallStarted { .. }
                | Event::ConnectionStarted { .. }
                | Event::CallEnded { .. }
        ));
        self.notebook.apply(event);
        self.notebook.trim_to(MAX_WEIGHT);
    }

    pub fn startup(&self) -> &StartupInfo {
        &self.startup
    }

    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub fn set_workspace(&mut self, workspace: PathBuf) {
        self.workspace = workspace;
    }

    pub fn notebook(&self) -> &Notebook {
        &self.notebook
    }

    pub fn cell(&self, id: CellId) -> Option<&Cell> {
        self.notebook.get(id)
    }

    pub fn outline_revision(&self) -> u64 {
        self.outline_revision
    }

    pub fn now(&self) -> Instant {
        self.now
    }

    pub fn set_now(&mut self, now: Instant) {
        self.now = now;
    }

    pub fn running(&self) -> Option<CellId> {
        self.clock.map(|clock| clock.0)
    }

    /// How long a cell has been running.
    pub fn elapsed(&self, cell: CellId) -> Option<Duration> {
        self.clock.filter(|clock| clock.0 == cell).map(|clock| self.now.saturating_duration_since(clock.1))
    }

    /// What holds up a cell that is queued or running, other than its own code.
    pub fn waiting_for(&self, cell: &Cell) -> Option<String> {
        if self.questions.iter().any(|question| question.cell == cell.id) {
            return Some("waits for you".into());
        }
        if let SandboxStatus::Starting(progress) = &self.status.sandbox {
            return Some(progress.clone());
        }
        let mut open = cell.calls.iter().filter(|call| call.answer.is_none());
        let calls = open.next().map(|first| match open.count() {
            0 => format!("waits for {}", first.name()),
            others => format!("waits for {} and {}", first.name(), text::counted(others, "more call")),
        });
        self.status.waiting_for.clone().or(calls)
    }

    pub fn status(&self) -> &Status {
        &self.status
    }

    pub fn set_status(&mut self, status: Status) {
        // A screen that attaches has not seen the running cell start.
        if let Some(((_, since), started_ms)) = self.clock.as_mut().zip(status.running_since_ms) {
            let elapsed = Duration::from_millis(files::unix_milliseconds().saturating_sub(started_ms));
            *since = self.now.checked_sub(elapsed).unwrap_or(*since);
        }
        self.status = status;
    }

    /// Whether the kernel would answer a question at once.
    pub fn is_idle(&self) -> bool {
        !self.status.busy && matches!(self.status.sandbox, SandboxStatus::Ready { .. })
    }

    pub fn report(&self) -> &Report {
        &self.report
    }

    pub fn set_report(&mut self, report: Report) {
        self.report = report;
    }

    pub fn variables(&self) -> &[Name] {
        &self.variables
    }

    pub fn set_variables(&mut self, variables: Vec<Name>) {
        self.variables = variables;
    }

    /// Oldest first.
    pub fn questions(&self) -> &[Question] {
        &self.questions
    }

    pub fn add_question(&mut self, question: Question) {
        self.questions.push(question);
    }

    pub fn settle_question(&mut self, id: u64) {
        self.questions.retain(|question| question.id != id);
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| file.0.as_path())
    }

    /// The file holds the notebook as it is now.
    pub fn set_file(&mut self, file: Option<PathBuf>) {
        self.file = file.map(|path| (path, self.revision));
    }

    pub fn has_unsaved_changes(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.1 != self.revision)
    }
}
