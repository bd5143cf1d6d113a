use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::protocol::{
    Call, CellId, CellKind, ChangedFiles, Event, Failure, Lookup, NamedDisplay, Names, Rule, SentReply, Shown,
};
use crate::util::files;
use crate::util::text::{push_line, size};

/// Jupyter's own way to start a cell of shell commands.
pub const SHELL_MARK: &str = "%%sh\n";
/// What is said of a run that [`Cell::had_unrecorded_input`].
pub const UNRECORDED_INPUT: &str = "was a script with arguments or input, which are not recorded";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cell {
    pub id: CellId,
    pub kind: CellKind,
    pub source: String,
    /// Who ran it last.
    pub author: Option<String>,
    /// Whose code wrote its text, with `add_cell` or `edit_cell`.
    pub written_by: Option<String>,
    /// What each of those edits replaced, oldest first. `None` is for the one that added the cell.
    pub(crate) replaced: Vec<Option<ReplacedText>>,
    pub number: Option<u64>,
    pub state: CellState,
    pub micros: Option<u64>,
    pub outputs: Vec<Output>,
    /// The `display_id` of each output that has one, by its place.
    pub(crate) display_ids: BTreeMap<usize, String>,
    /// A later cell has changed an output, so running this one again would not give the same.
    pub was_updated_later: bool,
    pub failure: Option<Failure>,
    pub calls: Vec<Call>,
    pub lookups: Vec<Lookup>,
    pub names: Names,
    pub files: ChangedFiles,
    pub has_undone_files: bool,
    /// For a resume. It may hold keys that the cell made, so no export has it.
    pub clock_and_random: Option<Arc<str>>,
    pub had_unrecorded_input: bool,
    pub rules: Vec<Rule>,
    /// A long cell has several.
    pub replies: Vec<SentReply>,
    /// The code that ran, if the cell has been edited since.
    pub ran_source: Option<String>,
    /// The runs before this one, oldest first, each with its own code.
    pub earlier: Vec<Cell>,
    /// Whether `number` tells its place among the other cells' runs, as it does within one session.
    pub(crate) is_in_sequence: bool,
    /// The cell's JSON in the file that it came from, so that saving keeps what sandbook does not understand.
    pub stored: Map<String, Value>,
    /// Changes whenever the cell does, so that views know what to redo.
    pub revision: u64,
    /// About how many bytes the outputs and calls hold.
    pub(crate) weight: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReplacedText {
    pub source: String,
    pub written_by: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CellState {
    /// Not run in this session.
    #[default]
    Idle,
    Queued,
    Running,
    Finished,
    Undone,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Text(String),
    /// This many bytes are not kept.
    Gap(u64),
    Shown(Shown),
}

impl Cell {
    pub fn is_busy(&self) -> bool {
        matches!(self.state, CellState::Queued | CellState::Running)
    }

    /// Whether it shows a container tool's command, which is not Python.
    pub fn is_shell(&self) -> bool {
        self.source.starts_with(SHELL_MARK) && self.author.as_ref().is_some_and(|author| author.starts_with("sandbox "))
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        let tags = self.stored.get("metadata").and_then(|metadata| metadata["tags"].as_array());
        tags.is_some_and(|tags| tags.iter().any(|other| other == tag))
    }

    /// Whether [`crate::protocol::Edit::Reverted`] has anything to take back.
    pub fn can_revert(&self) -> bool {
        !self.replaced.is_empty()
    }

    pub(super) fn push_text(&mut self, text: &str) {
        match self.outputs.last_mut() {
            Some(Output::Text(before)) => before.push_str(text),
            _ => self.outputs.push(Output::Text(text.to_owned())),
        }
    }

    pub(super) fn skip_to(&mut self, bytes: u64, tail: String) {
        if let [.., Output::Gap(_), Output::Text(_)] = self.outputs[..] {
            self.outputs.truncate(self.outputs.len() - 2);
        }
        self.outputs.extend([Output::Gap(bytes), Output::Text(tail)]);
    }

    pub(super) fn push_display(&mut self, display_id: String, shown: Shown) {
        self.display_ids.insert(self.outputs.len(), display_id);
        self.outputs.push(Output::Shown(shown));
    }

    pub(super) fn update_display(&mut self, display_id: &str, shown: &Shown) {
        for (&place, _) in self.display_ids.iter().filter(|(_, id)| *id == display_id) {
            if let Some(output) = self.outputs.get_mut(place) {
                *output = Output::Shown(shown.clone());
            }
        }
    }

    pub(super) fn clear_outputs(&mut self) {
        self.outputs = Vec::new();
        self.display_ids.clear();
        self.was_updated_later = false;
    }

    pub(super) fn call_mut(&mut self, id: u64) -> Option<&mut Call> {
        self.calls.iter_mut().rfind(|call| call.id == id)
    }

    pub(super) fn write(&mut self, source: String) {
        let before = std::mem::replace(&mut self.source, source);
        let ran = self.ran_source.take().unwrap_or(before);
        self.ran_source = Some(ran).filter(|ran| self.number.is_some() && *ran != self.source);
    }

    /// Makes way for a new run. The last one is kept, since later cells may rest on what it did.
    pub(super) fn retire_run(&mut self) {
        let mut earlier = std::mem::take(&mut self.earlier);
        earlier.retain(|run| run.is_in_sequence);
        if self.is_in_sequence && self.number.is_some() && !self.is_busy() {
            let source = self.ran_source.take().unwrap_or_else(|| self.source.clone());
            earlier.push(Self { source, stored: Map::new(), replaced: Vec::new(), ..self.clone() });
        }
        self.earlier = earlier;
        self.clear_run();
    }

    /// Drops the earlier runs, and the requests of code that has been edited since.
    pub(super) fn forget_history(&mut self) {
        self.earlier.clear();
        // What `runtime.cells` gave has the other cells as they were then.
        self.lookups.retain(|lookup| &*lookup.request != r#"{"cells":{}}"#);
        if self.ran_source.take().is_some() {
            self.calls.clear();
            self.lookups.clear();
        }
    }

    /// Frees what takes most of its memory.
    pub(super) fn drop_content(&mut self) {
        self.clear_outputs();
        self.calls = Vec::new();
        self.lookups = Vec::new();
        self.replies = Vec::new();
    }

    pub(super) fn clear_run(&mut self) {
        self.drop_content();
        self.names = Names::default();
        self.files = ChangedFiles::default();
        self.has_undone_files = false;
        self.had_unrecorded_input = false;
        self.rules.clear();
        self.ran_source = None;
        self.number = None;
        self.micros = None;
        self.failure = None;
        self.state = CellState::Idle;
        self.clock_and_random = None;
        self.stored.shift_remove("outputs");
        self.stored.shift_remove("execution_count");
    }

    /// The events that fold to this run, for another session's journal.
    pub fn events(&self) -> Vec<Event> {
        let cell = self.id;
        let number = self.number.unwrap_or_default();
        let author = self.author.clone().unwrap_or_default();
        let mut events =
            vec![Event::Queued { cell, number, author, source: self.source.clone() }, Event::Started { cell }];
        if !self.rules.is_empty() {
            events.push(Event::Ruled { cell, rules: self.rules.clone() });
        }
        if self.had_unrecorded_input {
            events.push(Event::UnrecordedInput { cell });
        }
        events.extend(self.outputs.iter().cloned().enumerate().map(|(place, output)| match output {
            Output::Text(text) => Event::Output { cell, text },
            Output::Gap(bytes) => Event::Skipped { cell, bytes, tail: String::new() },
            Output::Shown(shown) => match self.display_ids.get(&place).cloned() {
                Some(display_id) => {
                    Event::Displayed { cell, shown, named: NamedDisplay { display_id, is_update: false } }
                }
                None => Event::Shown { cell, shown },
            },
        }));
        for call in &self.calls {
            events.push(Call { decision: None, micros: None, answer: None, ..call.clone() }.start_event(cell));
            events.extend(call.decision.map(|decision| Event::Decided { cell, call: call.id, decision }));
            let micros = call.micros.unwrap_or_default();
            events.extend(call.answer.clone().map(|answer| Event::CallEnded { cell, call: call.id, micros, answer }));
        }
        events.extend(self.lookups.iter().cloned().map(|lookup| Event::LookedUp { cell, lookup }));
        events.extend(self.clock_and_random.clone().map(|record| Event::ClockAndRandom { cell, record }));
        events.push(Event::Touched { cell, names: self.names.clone() });
        events.push(Event::Finished {
            cell,
            micros: self.micros.unwrap_or_default(),
            failure: self.failure.clone(),
            reply_bytes: 0,
        });
        events
    }

    /// The outputs and the error as plain text. An image is a line that differs when the image does.
    pub fn output_text(&self) -> String {
        self.output_text_with(self.failure.as_ref())
    }

    pub fn output_text_with(&self, failure: Option<&Failure>) -> String {
        let mut text = String::new();
        for output in &self.outputs {
            match output {
                Output::Text(printed) => text += printed,
                Output::Gap(bytes) => push_line(&mut text, &format!("{}\n", gap_note(*bytes))),
                Output::Shown(Shown::Value { text: value, .. }) => push_line(&mut text, &format!("{value}\n")),
                Output::Shown(Shown::Image(image)) => {
                    push_line(&mut text, &format!("[{} {}]\n", image.mime_type, &files::digest(&*image.base64)[..8]))
                }
            }
        }
        if let Some(failure) = failure {
            push_line(&mut text, &format!("{}\n", failure.text));
        }
        text
    }
}

pub fn gap_note(bytes: u64) -> String {
    format!("[{} of output not kept here]", size(bytes))
}
