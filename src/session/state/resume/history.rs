//! Chooses from a journal's events the runs that made its session's variables.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use super::comparison;
use crate::notebook::{Cell, CellState, Notebook};
use crate::protocol::{Call, CellId, Decision, Event, Rewind};
use crate::session::state::cells::variables::listed;

/// The latest are named, since they are the ones that an agent would try again.
const MAX_CUT_SHORT: usize = 5;

/// What a resume is to run again.
pub struct RecordedSession {
    /// The session's id.
    pub id: String,
    pub servers: BTreeMap<String, String>,
    /// In the order in which they ran.
    pub runs: Vec<Cell>,
    /// The cells that code added and nobody ran, each with the run or added cell above it.
    pub added: Vec<(Option<CellId>, Cell)>,
    /// Why the variables may not come back as they were.
    pub warnings: Vec<String>,
}

impl RecordedSession {
    /// Replaces the runs from `first_number` on, which are a partial copy of `whole`.
    pub fn complete_from(&mut self, whole: Self, first_number: u64) {
        self.runs.retain(|run| run.number.is_none_or(|number| number < first_number));
        self.runs.extend(
            whole.runs.into_iter().zip(first_number..).map(|(run, number)| Cell { number: Some(number), ..run }),
        );
        self.servers.extend(whole.servers);
        self.added.extend(whole.added);
        self.warnings.extend(whole.warnings);
    }
}

/// What one journal says, before any run is chosen.
#[derive(Default)]
pub struct History {
    notebook: Notebook,
    /// The cells as they were left, without their runs.
    edited: Notebook,
    has_succeeded: bool,
    /// The number of the last run before the last restart.
    restarted_after: Option<u64>,
    /// Of the last resume: the session that it took, and the numbers of the runs that it copied.
    copy: Option<(String, Range<u64>)>,
}

impl History {
    pub fn apply(&mut self, event: Event) {
        if matches!(event, Event::Queued { .. }) {
            self.edited.apply(event.clone());
        }
        match event {
            // Whatever was done to the cells afterwards, these are the runs that there were.
            Event::Edited(_) | Event::EditedBy { .. } => self.edited.apply(event),
            Event::Rewound { cause: Rewind::Restart, .. } => {
                self.restarted_after = self
                    .runs()
                    .filter(|run| has_started(run))
                    .filter_map(|run| run.number)
                    .max()
                    .or(self.restarted_after);
                self.copy = None;
            }
            Event::Resumed { from, numbers } => self.copy = Some((from, numbers)),
            event => {
                self.has_succeeded |= matches!(event, Event::Finished { failure: None, .. });
                self.notebook.apply(event);
            }
        }
    }

    pub fn to_repeat(&self, id: &str, takes_raised: bool) -> RecordedSession {
        let (runs, warnings) = choose(self.runs(), takes_raised);
        let repeated: HashSet<_> = runs.iter().map(|run| run.id).collect();
        let mut added = Vec::new();
        let mut above = None;
        for cell in self.edited.cells() {
            if cell.written_by.is_some() && cell.number.is_none() && cell.stored.is_empty() {
                added.push((above.replace(cell.id), cell.clone()));
            } else if repeated.contains(&cell.id) {
                above = Some(cell.id);
            }
        }
        RecordedSession { id: id.into(), servers: self.notebook.servers.clone(), runs, added, warnings }
    }

    pub fn has_succeeded(&self) -> bool {
        self.has_succeeded
    }

    pub fn has_lost_calls(&self) -> bool {
        self.runs().any(|run| run.is_busy() && !run.calls.is_empty())
    }

    pub fn cut_short_warnings(&self) -> impl Iterator<Item = String> {
        self.runs().rev().filter_map(cut_short).take(MAX_CUT_SHORT)
    }

    /// Those of Python since the last restart, in their order.
    fn runs(&self) -> impl DoubleEndedIterator<Item = &Cell> {
        self.notebook.runs().into_iter().filter(|run| run.number > self.restarted_after && !run.is_shell())
    }

    /// The disk filled, or sandbook was killed, while a resume was being copied.
    pub fn partial_copy(&self) -> Option<&(String, Range<u64>)> {
        let (_, numbers) = self.copy.as_ref()?;
        let is_copied = |run: &&Cell| !run.is_busy() && run.number.is_some_and(|number| numbers.contains(&number));
        if (self.runs().filter(is_copied).count() as u64) < numbers.end.saturating_sub(numbers.start) {
            self.copy.as_ref()
        } else {
            None
        }
    }
}

fn has_started(run: &Cell) -> bool {
    run.state != CellState::Queued && (run.failure.is_none() || run.micros != Some(0))
}

/// What to say of a run that was stopped part of the way, if nobody may have been told, or it had sent calls.
fn cut_short(run: &Cell) -> Option<String> {
    let was_stopped =
        run.state == CellState::Finished && run.failure.as_ref().is_some_and(|failure| !failure.kind.is_raised());
    if !(run.state == CellState::Running || was_stopped && has_started(run)) {
        return None;
    }
    let was_sent = |call: &&Call| {
        call.decision.is_none_or(|decision| matches!(decision, Decision::Allowed | Decision::AllowedForSession))
    };
    let sent: BTreeSet<_> = run.calls.iter().filter(was_sent).map(Call::name).collect();
    let calls = if sent.is_empty() {
        "It had sent no call.".into()
    } else {
        format!("It had sent: {}.", listed(&Vec::from_iter(sent)))
    };
    let title = comparison::title(run.number.unwrap_or_default(), run);
    Some(format!("{title} → was cut short, and was not run again. {calls}"))
}

/// The runs to repeat, and a warning for each other one that had set variables.
///
/// An exception keeps the variables, so a run that raised is taken too: always if `takes_raised`, and else if a later
/// one used what it had set.
fn choose<'a>(all: impl DoubleEndedIterator<Item = &'a Cell>, takes_raised: bool) -> (Vec<Cell>, Vec<String>) {
    let mut runs = Vec::new();
    let mut warnings = Vec::new();
    let mut needed = HashSet::new();
    let mut set_later = HashSet::new();
    for run in all.rev().filter(|run| run.state == CellState::Finished) {
        let is_needed = run.names.changed.keys().any(|name| takes_raised || needed.contains(name));
        if run.failure.as_ref().is_none_or(|failure| failure.kind.is_raised() && is_needed) {
            needed.retain(|name| !run.names.changed.contains_key(*name));
            needed.extend(&run.names.read);
            set_later.extend(run.names.changed.keys());
            runs.push(Cell { earlier: Vec::new(), ..run.clone() });
            continue;
        }
        let lost: Vec<_> = run.names.changed.keys().filter(|name| !set_later.contains(name)).collect();
        if !lost.is_empty() {
            warnings.push(format!("A cell that failed there was not run again. It had set: {}.", listed(&lost)));
        }
    }
    runs.reverse();
    warnings.reverse();
    (runs, warnings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Failure, FailureKind, Names};

    fn run(read: &[&str], changed: &str, failure: Option<FailureKind>) -> Cell {
        let names = Names {
            read: read.iter().map(|name| name.to_string()).collect(),
            changed: [(changed.into(), 0)].into(),
            ..Names::default()
        };
        let failure = failure.map(|kind| Failure::new(kind, ""));
        Cell { state: CellState::Finished, source: changed.into(), names, failure, ..Cell::default() }
    }

    #[test]
    fn a_run_that_raised_is_taken_only_for_a_variable_that_a_later_one_got_from_it() {
        let raised = || Some(FailureKind::Raised("KeyError".into()));
        let all = [
            run(&[], "rows", raised()),
            run(&[], "unused", raised()),
            run(&[], "again", raised()),
            run(&[], "again", None),
            run(&[], "slow", Some(FailureKind::Timeout)),
            run(&["rows", "again", "slow"], "total", None),
        ];
        let (runs, warnings) = choose(all.iter(), false);
        assert_eq!(runs.iter().map(|run| &run.source).collect::<Vec<_>>(), ["rows", "again", "total"]);
        assert!(matches!(&warnings[..], [unused, slow] if unused.ends_with(": unused.") && slow.ends_with(": slow.")));
        assert_eq!(choose(all.iter(), true).0.len(), 5);
    }
}
