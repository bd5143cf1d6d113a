//! The cells that one cell depends on, for `export --for`. In doubt a cell is kept.
//!
//! The kernel has recorded the variables that each run read and set. `reading` adds what its text tells, and `graph`
//! follows values that are shared or changed in place, and all that happens outside the variables.

mod graph;
mod reading;
mod tokens;

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result};

use super::{Cell, CellState, Notebook, ipynb};
use crate::protocol::{Call, Event, Names, new_cell_id};

/// The most that some code may change, besides the variables that it sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    #[default]
    None,
    /// The values that it uses.
    Values,
    /// Also files, packages, the environment, or a module's state.
    Outside,
}

/// What a variable holds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Constant,
    Data,
    /// That a cell defined.
    Function,
    /// Or a name from one.
    PureModule,
    Imported,
    /// Such as a file or an iterator, which any use may change.
    Unknown,
}

/// Every run of a session with the code that ran, whatever was done to its cell afterwards.
#[derive(Default)]
pub struct Runs(Notebook);

impl Runs {
    pub fn apply(&mut self, event: Event) {
        if !matches!(event, Event::Edited(_) | Event::EditedBy { .. }) {
            self.0.apply(event);
        }
    }

    /// A notebook with a cell for each run that `wanted` needs, and warnings. `wanted` is a number, or an id among the
    /// cells of `shown`.
    pub fn needed_by(mut self, wanted: &str, shown: &Notebook) -> Result<(Notebook, Vec<String>)> {
        self.0.abandon_busy_cells();
        let mut taken = HashSet::new();
        let by_id = shown.cells().find(|cell| ipynb::id_in_file(cell, &mut taken) == wanted);
        let number =
            wanted.parse().ok().or(by_id.filter(|cell| self.0.get(cell.id).is_some()).and_then(|cell| cell.number));
        let mut runs = self.0.runs();
        let place = runs.iter().position(|run| run.number == number);
        let place = place.with_context(|| format!("no cell {wanted} has run in this session"))?;
        let last = runs[place];
        runs.truncate(place);
        runs.retain(|run| run.state != CellState::Undone && !run.is_shell() && has_begun(run));

        let needed = |earlier: Vec<_>| needed_among(earlier, last);
        // A failed cell would stop a job, so it is kept only if it left variables.
        let kept =
            needed(runs.iter().copied().filter(|run| run.failure.is_none() || !run.names.changed.is_empty()).collect());
        let failed = needed(runs.clone()).into_iter().filter(|run| run.failure.is_some() && run.number != last.number);
        let mut warnings: Vec<_> = failed
            .filter_map(|run| {
                Some(format!("Cell {} failed part of the way, and what it did until then may be needed.", run.number?))
            })
            .collect();
        warnings.extend(runs.iter().filter_map(|run| calls_left_out(run, &kept)));

        let mut notebook = Notebook { stored: shown.stored.clone(), ..Notebook::default() };
        let Notebook { servers, tools, hash_seed, .. } = &self.0;
        notebook.apply(Event::SetUp { servers: servers.clone(), tools: tools.clone(), hash_seed: *hash_seed });
        for run in kept {
            // For its tags.
            let stored = shown.get(run.id).filter(|cell| cell.number == run.number).map(|cell| cell.stored.clone());
            let cell =
                Cell { id: new_cell_id(), earlier: Vec::new(), stored: stored.unwrap_or_default(), ..run.clone() };
            notebook.insert(notebook.order.len(), cell);
        }
        Ok((notebook, warnings))
    }
}

fn has_begun(run: &Cell) -> bool {
    run.failure.as_ref().is_none_or(|failure| run.micros != Some(0) && failure.kind.name() != "SyntaxError")
}

fn needed_among<'a>(mut runs: Vec<&'a Cell>, last: &'a Cell) -> Vec<&'a Cell> {
    runs.push(last);
    // The oldest journals have no names, and neither has a cell that crashed.
    let lacks_names = |run: &&Cell| run.names == Names::default();
    if runs.iter().all(lacks_names) && runs.iter().any(|run| run.source.contains('='))
        || last.failure.as_ref().is_some_and(|failure| !failure.kind.is_raised())
    {
        return runs;
    }
    graph::needed_by_last(&runs).into_iter().map(|place| runs[place]).collect()
}

/// Keeping a call for what it may have done at its server would have a job send it again each time.
fn calls_left_out(run: &Cell, kept: &[&Cell]) -> Option<String> {
    if kept.iter().any(|other| other.number == run.number) {
        return None;
    }
    let later = || kept.iter().filter(|other| other.number > run.number).flat_map(|other| &other.calls);
    let shares_server = |call: &&Call| call.server().is_some() && later().any(|other| other.server() == call.server());
    let names: BTreeSet<_> = run.calls.iter().filter(shares_server).map(Call::name).collect();
    let names = Vec::from_iter(names).join(", ");
    let number = run.number?;
    (!names.is_empty()).then(|| {
        format!("Cell {number} is left out. It called {names}, which matters if that changed what later calls get.")
    })
}
