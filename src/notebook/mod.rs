//! A notebook is what folding a session's events gives. It is plain data, with its file formats and its `storage`.

mod cell;
pub mod dependencies;
pub mod export;
pub mod ipynb;
mod non_finite;
pub mod parameters;
mod script;
pub mod session_magics;
pub mod storage;

use std::collections::{BTreeMap, HashMap};

use cell::ReplacedText;
pub use cell::{Cell, CellState, Output, SHELL_MARK, UNRECORDED_INPUT, gap_note};
use serde_json::{Map, Value};

use crate::protocol::{CellId, CellKind, Edit, Event, Failure, FailureKind, PERSON, Rewind, Shown};

const MAX_DELETED: usize = 50;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notebook {
    cells: HashMap<CellId, Cell>,
    order: Vec<CellId>,
    /// Each with its place.
    deleted: Vec<(usize, Cell)>,
    /// The file's JSON apart from its cells.
    pub stored: Map<String, Value>,
    pub servers: BTreeMap<String, String>,
    pub tools: BTreeMap<String, String>,
    pub hash_seed: Option<u32>,
    /// Whether the cells are as a file had them, with none run since.
    is_as_opened: bool,
    /// The size of all tool results, and of all replies to agents.
    pub result_bytes: u64,
    pub reply_bytes: u64,
    weight: usize,
    revision: u64,
}

impl FromIterator<Event> for Notebook {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        let mut notebook = Self::default();
        events.into_iter().for_each(|event| notebook.apply(event));
        notebook
    }
}

impl Notebook {
    pub fn order(&self) -> &[CellId] {
        &self.order
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &Cell> {
        self.order.iter().filter_map(|id| self.cells.get(id))
    }

    /// The cells in the order in which they ran, earlier runs included. Where that is not known, from the top down.
    pub fn runs(&self) -> Vec<&Cell> {
        if !self.is_in_sequence() {
            return self.cells().collect();
        }
        let mut runs: Vec<_> = self.cells().flat_map(|cell| cell.earlier.iter().chain([cell])).collect();
        runs.sort_by_key(|run| run.number.unwrap_or(u64::MAX));
        runs
    }

    fn is_in_sequence(&self) -> bool {
        self.cells().all(|cell| cell.is_in_sequence || cell.number.is_none())
    }

    pub fn get(&self, id: CellId) -> Option<&Cell> {
        self.cells.get(&id)
    }

    pub fn position(&self, id: CellId) -> Option<usize> {
        self.order.iter().rposition(|&other| other == id)
    }

    /// The cell that [`Edit::Restored`] would bring back.
    pub fn last_deleted(&self) -> Option<CellId> {
        self.deleted.last().map(|(_, cell)| cell.id)
    }

    pub fn apply(&mut self, event: Event) {
        let size = event.size();
        match event {
            Event::Edited(edit) => self.edit(edit),
            Event::EditedBy { author, edit } => self.edit_by(author, edit),
            Event::SetUp { servers, tools, hash_seed } => {
                self.hash_seed = hash_seed;
                self.servers.extend(servers);
                if self.tools.is_empty() {
                    self.tools = tools;
                }
            }
            Event::Queued { cell, number, author, source } => {
                if !self.cells.contains_key(&cell) {
                    self.insert(self.order.len(), Cell { id: cell, ..Cell::default() });
                }
                if std::mem::take(&mut self.is_as_opened) {
                    // A file's runs belong to another session, whose numbers say nothing about this one's.
                    self.forget_sequence();
                }
                self.change(cell, 0, |cell| {
                    cell.retire_run();
                    cell.is_in_sequence = true;
                    cell.kind = CellKind::Code;
                    cell.state = CellState::Queued;
                    cell.number = Some(number);
                    cell.author = Some(author);
                    cell.source = source;
                });
            }
            Event::Started { cell } => self.change(cell, 0, |cell| cell.state = CellState::Running),
            Event::Granted { .. } | Event::Resumed { .. } => {}
            Event::ClockAndRandom { cell, record } => {
                self.change(cell, size, |cell| cell.clock_and_random = Some(record))
            }
            Event::Ruled { cell, rules } => self.change(cell, 0, |cell| cell.rules = rules),
            Event::UnrecordedInput { cell } => self.change(cell, 0, |cell| cell.had_unrecorded_input = true),
            Event::Touched { cell, names } => self.change(cell, 0, |cell| cell.names = names),
            Event::FilesChanged { cell, files } => self.change(cell, 0, |cell| cell.files = files),
            Event::FilesRestored { number, is_undone } => self.mark_files(number, is_undone),
            Event::Replied { cell, reply } => {
                self.reply_bytes += reply.text.len() as u64;
                self.change(cell, size, |cell| cell.replies.push(reply));
            }
            Event::Output { cell, text } => self.change(cell, size, |cell| cell.push_text(&text)),
            Event::Skipped { cell, bytes, tail } => self.change(cell, 0, |cell| cell.skip_to(bytes, tail)),
            Event::Shown { cell, shown } => self.change(cell, size, |cell| cell.outputs.push(Output::Shown(shown))),
            Event::Displayed { cell, shown, named } => {
                self.update_display(cell, &named.display_id, &shown);
                if !named.is_update {
                    self.change(cell, size, |cell| cell.push_display(named.display_id, shown));
                }
            }
            Event::Cleared { cell } => self.change(cell, 0, Cell::clear_outputs),
            Event::CallStarted { cell, call } => self.change(cell, size, |cell| cell.calls.push(call)),
            Event::ConnectionStarted { cell, connection } => {
                self.change(cell, size, |cell| cell.calls.push(connection.into()))
            }
            Event::Decided { cell, call, decision } => self.change(cell, 0, |cell| {
                if let Some(call) = cell.call_mut(call) {
                    call.decision = Some(decision);
                }
            }),
            Event::CallEnded { cell, call, micros, answer } => {
                self.result_bytes += answer.bytes();
                self.change(cell, size, |cell| {
                    if let Some(call) = cell.call_mut(call) {
                        call.micros = Some(micros);
                        call.answer = Some(answer);
                    }
                });
            }
            Event::LookedUp { cell, lookup } => {
                self.change(cell, size, |cell| cell.lookups.push(lookup));
            }
            Event::Finished { cell, micros, failure, reply_bytes } => {
                self.reply_bytes += reply_bytes;
                self.change(cell, 0, |cell| {
                    cell.state = CellState::Finished;
                    cell.micros = Some(micros);
                    cell.failure = failure;
                });
            }
            Event::Rewound { to, cause: Rewind::Undo } => self.undo_after(to),
            Event::Rewound { cause: Rewind::Restart, .. } => {}
        }
    }

    fn update_display(&mut self, running: CellId, display_id: &str, shown: &Shown) {
        let owners = self.cells().filter(|cell| cell.display_ids.values().any(|id| id == display_id));
        for owner in owners.map(|cell| cell.id).collect::<Vec<_>>() {
            self.change(owner, 0, |cell| {
                cell.update_display(display_id, shown);
                cell.was_updated_later |= owner != running;
            });
        }
    }

    fn undo_after(&mut self, number: u64) {
        let is_undone = |run: &Cell| run.state == CellState::Finished && run.number > Some(number);
        // The run is among the earlier ones if its cell has been queued again since.
        let changed = self.cells().filter(|cell| is_undone(cell) || cell.earlier.iter().any(is_undone));
        for id in changed.map(|cell| cell.id).collect::<Vec<_>>() {
            self.change(id, 0, |cell| {
                for run in cell.earlier.iter_mut().filter(|run| is_undone(run)) {
                    run.state = CellState::Undone;
                }
                if is_undone(cell) {
                    cell.state = CellState::Undone;
                }
            });
        }
    }

    fn mark_files(&mut self, number: u64, is_undone: bool) {
        let is_meant = |run: &Cell| run.number == Some(number) && !run.files.listed.is_empty();
        let cell = self.cells().find(|cell| is_meant(cell) || cell.earlier.iter().any(is_meant));
        let Some(id) = cell.map(|cell| cell.id) else { return };
        self.change(id, 0, |cell| match cell.earlier.iter_mut().find(|run| is_meant(run)) {
            Some(run) => run.has_undone_files = is_undone,
            None => cell.has_undone_files = is_undone,
        });
    }

    fn forget_sequence(&mut self) {
        for cell in self.cells.values_mut() {
            cell.is_in_sequence = false;
            for run in &mut cell.earlier {
                run.is_in_sequence = false;
            }
        }
    }

    fn edit(&mut self, edit: Edit) {
        match edit {
            Edit::Opened { file, ids } => {
                let revision = self.revision + 1;
                let (opened, cells) = ipynb::read(file, &ids);
                *self = Self { revision, is_as_opened: true, ..opened };
                cells.into_iter().for_each(|cell| self.insert(self.order.len(), Cell { revision, ..cell }));
            }
            Edit::Inserted { cell, after, kind, source } if !self.cells.contains_key(&cell) => {
                self.insert(self.place_after(after), Cell { id: cell, kind, source, ..Cell::default() });
            }
            Edit::Inserted { .. } => {}
            Edit::Written { cell, kind, source } => self.change(cell, 0, |cell| {
                if kind != cell.kind {
                    cell.clear_run();
                }
                if source != cell.source {
                    cell.written_by = None;
                    cell.replaced.clear();
                }
                cell.kind = kind;
                cell.write(source);
            }),
            Edit::Reverted { cell } => match self.get(cell).and_then(|cell| cell.replaced.last()) {
                Some(None) => self.edit(Edit::Deleted { cell }),
                _ => self.change(cell, 0, |cell| {
                    if let Some(ReplacedText { source, written_by }) = cell.replaced.pop().flatten() {
                        cell.written_by = written_by;
                        cell.write(source);
                    }
                }),
            },
            Edit::Moved { cell, after } => {
                if let Some(position) = self.position(cell) {
                    self.order.remove(position);
                    self.order.insert(self.place_after(after), cell);
                }
            }
            Edit::Deleted { cell } => {
                if let Some((position, cell)) = self.position(cell).zip(self.cells.remove(&cell)) {
                    self.order.remove(position);
                    self.weight -= cell.weight;
                    self.deleted.push((position, cell));
                    self.deleted.drain(..self.deleted.len().saturating_sub(MAX_DELETED));
                }
            }
            Edit::Restored => {
                if let Some((position, cell)) =
                    self.deleted.pop().filter(|(_, cell)| !self.cells.contains_key(&cell.id))
                {
                    self.insert(position.min(self.order.len()), cell);
                }
            }
        }
    }

    fn edit_by(&mut self, author: String, edit: Edit) {
        match edit {
            Edit::Inserted { cell, after, kind, source } if !self.cells.contains_key(&cell) => {
                let written_by = Some(author);
                let added = Cell { id: cell, kind, source, written_by, replaced: vec![None], ..Cell::default() };
                self.insert(self.place_after(after), added);
            }
            Edit::Written { cell, source, .. } => self.change(cell, 0, |cell| {
                let written_by = cell.written_by.replace(author);
                cell.replaced.push(Some(ReplacedText { source: cell.source.clone(), written_by }));
                cell.write(source);
            }),
            _ => {}
        }
    }

    fn place_after(&self, after: Option<CellId>) -> usize {
        after.map_or(0, |after| self.position(after).map_or(self.order.len(), |position| position + 1))
    }

    fn insert(&mut self, position: usize, cell: Cell) {
        self.order.insert(position, cell.id);
        self.weight += cell.weight;
        self.cells.insert(cell.id, cell);
    }

    /// `weight` is about how many bytes the change adds.
    fn change(&mut self, id: CellId, weight: usize, change: impl FnOnce(&mut Cell)) {
        if let Some(cell) = self.cells.get_mut(&id) {
            change(cell);
            self.revision += 1;
            cell.revision = self.revision;
            cell.weight += weight;
            self.weight += weight;
        } else if let Some((_, cell)) = self.deleted.iter_mut().find(|(_, cell)| cell.id == id) {
            change(cell);
        }
    }

    /// Takes back from the journal's fold what a screen abridged or dropped.
    pub fn complete_from(&mut self, mut whole: Self) {
        for cell in self.cells.values_mut() {
            if let Some(recorded) =
                whole.cells.remove(&cell.id).filter(|recorded| recorded.number == cell.number && !cell.is_busy())
            {
                // The journal's text has secrets masked. What the person wrote is theirs to keep.
                let is_an_agents = cell.written_by.is_some()
                    || (cell.stored.is_empty() && cell.author.as_ref().is_some_and(|author| author != PERSON));
                let source = if is_an_agents {
                    crate::util::secrets::known().redact_code(&cell.source)
                } else {
                    cell.source.clone()
                };
                if recorded.state == cell.state {
                    *cell = Cell { source, kind: cell.kind, stored: std::mem::take(&mut cell.stored), ..recorded };
                }
            }
        }
    }

    /// Without anything of the code that was replaced, edited out or deleted.
    pub fn without_history(&self) -> Self {
        let mut present = Self { deleted: Vec::new(), ..self.clone() };
        let cells = self.cells.values().chain(self.deleted.iter().map(|(_, cell)| cell));
        let runs = cells.flat_map(|cell| cell.earlier.iter().chain([cell]));
        let sources: Vec<_> = runs.flat_map(|run| run.ran_source.iter().chain([&run.source])).collect();
        // The stored form of a tool that a cell defines may be an earlier version of that cell.
        present.tools.retain(|name, _| !sources.iter().any(|source| source.contains(&format!("def {name}("))));
        if self.cells().any(|cell| !cell.earlier.is_empty()) {
            // With runs missing, the order of the rest would mislead a replay.
            present.forget_sequence();
        }
        present.cells.values_mut().for_each(Cell::forget_history);
        present
    }

    /// Marks cells that will never finish, because their session has ended.
    pub fn abandon_busy_cells(&mut self) {
        for cell in self.cells.values_mut().filter(|cell| cell.is_busy()) {
            let text = "The session ended before this cell did.".to_owned();
            cell.state = CellState::Finished;
            cell.failure = Some(Failure::new(FailureKind::Cancelled, text));
        }
    }

    /// Drops the outputs and calls of the first cells, until the rest hold about `budget` bytes.
    pub fn trim_to(&mut self, budget: usize) {
        if self.weight <= budget {
            return;
        }
        for id in self.order.clone() {
            let weight = self.cells.get(&id).map_or(0, |cell| cell.weight);
            if weight > 0 && self.weight > budget / 4 * 3 {
                self.weight -= weight;
                self.change(id, 0, |cell| {
                    cell.drop_content();
                    cell.outputs = vec![Output::Gap(weight as u64), Output::Text(String::new())];
                    cell.weight = 0;
                    cell.earlier.iter_mut().for_each(Cell::drop_content);
                });
            }
        }
    }
}
