//! One resume under way: the runs that are left, and what is to be said of those that are done.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use super::comparison;
use super::record::Record;
use crate::kernel::Task;
use crate::notebook::session_magics::without_session_magics;
use crate::notebook::{Cell, UNRECORDED_INPUT};
use crate::protocol::{Answer, CellId, Edit, Event, FailureKind, new_cell_id};
use crate::session::state::cells::queue::Queue;
use crate::session::state::cells::variables::listed;
use crate::session::state::effects::Effects;
use crate::session::state::resume::history::RecordedSession;
use crate::util::{secrets, text};

const MAX_REMARKS: usize = 30;
/// What `names.py` gives for a value that it cannot look into. Older journals have it for more kinds of values.
const DIGEST_OF_UNKNOWN: u16 = 45041;

/// What the kernel is to run next.
pub struct Step {
    /// Its id in the record.
    pub cell: CellId,
    pub number: u64,
    pub task: Task,
    pub timeout: Option<Duration>,
}

pub struct Rebuild {
    from: String,
    left: VecDeque<Cell>,
    /// With the numbers that the cells had in their own session.
    titles: Vec<String>,
    done: usize,
    /// Whether the run under way has used the clock or randomness past its record.
    has_unrecorded_values: bool,
    is_over: bool,
    /// What was amiss before anything ran.
    warnings: Vec<String>,
    remarks: Vec<String>,
}

impl Rebuild {
    /// `present` has the variables that the sandbox holds already.
    pub fn new(
        mut recorded: RecordedSession,
        is_own: bool,
        present: &BTreeSet<String>,
        queue: &mut Queue,
        out: &mut Effects,
    ) -> (Self, Record) {
        let is_set_again = |name: &&String| recorded.runs.iter().any(|run| run.names.changed.contains_key(*name));
        let replaced: Vec<_> = present.iter().filter(is_set_again).collect();
        if !replaced.is_empty() {
            recorded.warnings.push(format!("Its values replace this session's: {}.", listed(&replaced)));
        }
        let titles = recorded.runs.iter().map(|run| comparison::title(run.number.unwrap_or_default(), run)).collect();
        if !is_own {
            copy_into_journal(&mut recorded, queue, out);
        }
        let record = Record::of(&recorded.runs);
        let rebuild = Self {
            from: recorded.id,
            left: recorded.runs.into(),
            titles,
            done: 0,
            has_unrecorded_values: false,
            is_over: false,
            warnings: recorded.warnings,
            remarks: Vec::new(),
        };
        (rebuild, record)
    }

    pub fn progress(&self) -> String {
        format!("the resume, at {} of {}", self.done, text::counted(self.done + self.left.len(), "cell"))
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// If the run under way has this number.
    pub fn title_of_running(&self, number: u64) -> Option<&String> {
        if self.left.front()?.number == Some(number) { self.titles.get(self.done) } else { None }
    }

    /// `None` when it is over.
    pub fn next(&mut self, queue: &mut Queue) -> Option<Step> {
        match self.left.front() {
            Some(run) => Some(Step {
                cell: self.done as CellId + 1,
                number: run.number.unwrap_or_default(),
                task: Task::Rerun {
                    source: without_session_magics(&run.source),
                    clock_and_random: run.clock_and_random.clone().unwrap_or_default(),
                },
                timeout: comparison::timeout_for(run),
            }),
            None if self.is_over => None,
            None => Some(Step { cell: 0, number: queue.number_ahead_of_queue(), task: Task::EndResume, timeout: None }),
        }
    }

    pub fn note_unrecorded_values(&mut self) {
        self.has_unrecorded_values = true;
    }

    /// Takes the outcome of the last step.
    pub fn ran(&mut self, after: &Cell) {
        let Some(before) = self.left.pop_front() else {
            self.remarks.extend(after.output_text().lines().map(|line| text::shorten(line, 300)));
            self.is_over = true;
            return;
        };
        if let Some(remark) = remark(&before, after, std::mem::take(&mut self.has_unrecorded_values)) {
            self.remarks.push(format!("{} → {remark}", self.titles[self.done]));
        }
        self.done += 1;
        if after.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Interrupted) {
            let left = text::counted(std::mem::take(&mut self.left).len(), "cell");
            self.warnings.insert(0, format!("The person interrupted it, with {left} still to run."));
        }
    }

    pub fn report(mut self) -> String {
        self.remarks.splice(..0, self.warnings);
        let cells = text::counted(self.done, "cell");
        let hidden = self.remarks.len().saturating_sub(MAX_REMARKS);
        self.remarks.truncate(MAX_REMARKS);
        if hidden > 0 {
            self.remarks.push(format!("and {hidden} more"));
        }
        let lines: String = self.remarks.iter().map(|remark| format!("\n- {remark}")).collect();
        let but = if lines.is_empty() { "" } else { " But:" };
        format!(
            "Resumed the session {}: {cells} ran again from the record, and no call was sent.{but}{lines}",
            self.from
        )
    }
}

/// The runs join this session's journal as they were, so that it can be exported and resumed in turn.
fn copy_into_journal(recorded: &mut RecordedSession, queue: &mut Queue, out: &mut Effects) {
    let first = queue.numbered() + 1;
    out.emit(Event::Resumed { from: recorded.id.clone(), numbers: first..first + recorded.runs.len() as u64 });
    let mut new_ids = HashMap::new();
    for run in &mut recorded.runs {
        let id = new_cell_id();
        new_ids.insert(std::mem::replace(&mut run.id, id), id);
        run.number = Some(queue.number_ahead_of_queue());
        for event in run.events() {
            out.emit(event);
        }
    }
    // They keep their ids, which the variables may hold.
    for (above, Cell { id, kind, source, written_by, .. }) in std::mem::take(&mut recorded.added) {
        let after = above.map(|above| new_ids.get(&above).copied().unwrap_or(above));
        let edit = Edit::Inserted { cell: id, after, kind, source };
        out.emit(Event::EditedBy { author: written_by.unwrap_or_default(), edit });
    }
}

fn remark(before: &Cell, after: &Cell, has_unrecorded_values: bool) -> Option<String> {
    if before.had_unrecorded_input {
        let set: Vec<_> = before.names.changed.keys().collect();
        let names = if set.is_empty() { "whatever it did".into() } else { listed(&set) };
        return Some(format!("{UNRECORDED_INPUT}. It ran without them, so this may differ or be missing: {names}"));
    }
    let differs = comparison::difference(before, after).is_some();
    if differs && let Some(failure) = &after.failure {
        return Some(format!(
            "could not be run: {}",
            text::shorten(&text::one_line(comparison::summary(failure)), 300)
        ));
    }
    let has_other_value = |name: &&String| {
        let earlier = before.names.changed[*name];
        earlier != DIGEST_OF_UNKNOWN && after.names.changed.get(*name).is_some_and(|digest| *digest != earlier)
    };
    let changed: Vec<_> = before.names.changed.keys().filter(has_other_value).collect();
    let answers = before
        .calls
        .iter()
        .filter_map(|call| call.answer.as_ref())
        .chain(before.lookups.iter().map(|lookup| &lookup.answer));
    let is_masked =
        |answer: &Answer| matches!(answer, Answer::Value(text) | Answer::Text(text) if text.contains(secrets::MASK));
    let set: Vec<_> = after.names.changed.keys().collect();
    if has_unrecorded_values && !set.is_empty() {
        Some(format!("used the clock or randomness past what is recorded, so these may differ: {}", listed(&set)))
    } else if !changed.is_empty() {
        Some(format!("came out differently: other values in {}", listed(&changed)))
    } else if before.source.contains(secrets::MASK) || answers.into_iter().any(is_masked) {
        Some(format!("may have come out differently: its record has {} in place of a secret", secrets::MASK))
    } else {
        differs.then(|| "came out differently: its output is not the same".into())
    }
}
