//! Runs a notebook again in a fresh sandbox, and compares the outputs.

use anyhow::{Context, Result, bail, ensure};

use super::handle::Session;
use super::link::Link;
use super::resources::Resources;
use crate::kernel::Setup;
use crate::notebook::{Cell, CellState, Notebook, UNRECORDED_INPUT};
use crate::protocol::{
    CellId, CellKind, Event, Failure, FailureKind, Hello, Notice, Op, PERSON, Role, Rule, Rules, Submission,
    SubmissionKind,
};
use crate::sandbox::Progress;
use crate::session::io::actor::Kind;
use crate::session::state::resume::comparison;
use crate::session::state::resume::record::Record;
use crate::util::text;

pub struct Outcome {
    /// Such as `cell 3`.
    pub title: String,
    /// A unified diff, if the output is not the same.
    pub difference: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Scope {
    /// Calls go to the servers.
    pub live: bool,
    /// The one cell to compare. Those above it run first, from the record, to make its variables.
    pub only: Option<CellId>,
}

/// Each with its place in the record, from 1, and whether it is compared.
fn replayed_runs<'a>(runs: &[&'a Cell], only: Option<CellId>) -> Vec<(CellId, &'a Cell, bool)> {
    // Cells that were typed and never run are drafts, unless that is true of them all.
    let has_run = runs.iter().any(|run| run.number.is_some());
    let chosen = runs.iter().rposition(|run| Some(run.id) == only).map(|place| place as CellId + 1);
    let counts = |&(place, run): &(CellId, &Cell)| {
        let took_effect =
            run.state != CellState::Undone && !run.is_busy() && !run.failure.as_ref().is_some_and(Failure::was_stopped);
        let is_wanted = Some(place) == chosen || (took_effect && run.number.is_some() == has_run);
        run.kind == CellKind::Code && !run.is_shell() && is_wanted && chosen.is_none_or(|chosen| place <= chosen)
    };
    let runs = (1..).zip(runs.iter().copied()).filter(counts);
    runs.map(|(place, run)| (place, run, chosen.is_none_or(|chosen| chosen == place))).collect()
}

pub async fn run(
    resources: Resources,
    notebook: &Notebook,
    scope: Scope,
    progress: Progress<'_>,
) -> Result<Vec<Outcome>> {
    let runs = notebook.runs();
    let setup = Setup { servers: notebook.servers.clone(), tools: notebook.tools.clone() };
    let kind = Kind::Replay { record: Record::of(runs.iter().copied()), setup, hash_seed: notebook.hash_seed };
    let session = Session::spawn(resources, kind);
    let link = session.link(Hello { role: Role::Script, rules: Rules::default(), resume: false });
    let outcomes = compare(link, &runs, scope, progress).await;
    session.stop().await;
    outcomes
}

async fn compare(mut link: Link, runs: &[&Cell], scope: Scope, progress: Progress<'_>) -> Result<Vec<Outcome>> {
    let runs = replayed_runs(runs, scope.only);
    for &(place, run, is_compared) in &runs {
        // Without its `--dry-run`, say, it would send other calls.
        ensure!(
            !(scope.live && is_compared && run.had_unrecorded_input),
            "cell {} {UNRECORDED_INPUT}, so it is not replayed live. Run it again with `sandbook run`",
            run.number.unwrap_or(place)
        );
    }
    let mut outcomes = Vec::new();
    let mut rules = &[][..];
    for (done, &(place, before, is_compared)) in runs.iter().enumerate() {
        progress(format!("replaying cell {} of {}", done + 1, runs.len()));
        change_rules(&link, std::mem::replace(&mut rules, &before.rules), &before.rules)?;
        let after = run_cell(&mut link, place, before, !(scope.live && is_compared)).await?;
        if let Some(failure) = after.failure.as_ref().filter(|failure| failure.kind == FailureKind::NoSandbox) {
            bail!("{}", failure.text);
        }
        let mut title = comparison::title(before.number.unwrap_or(place), before);
        if before.had_unrecorded_input {
            title += &format!("\nIt {UNRECORDED_INPUT}.");
        }
        if is_compared {
            outcomes.push(Outcome { title, difference: comparison::difference(before, &after) });
        }
    }
    Ok(outcomes)
}

/// Code runs under the rules that it ran under before, as well as under today's.
fn change_rules(link: &Link, old: &[Rule], new: &[Rule]) -> Result<()> {
    let removed = old.iter().filter(|rule| !new.contains(rule)).cloned().map(Op::RemoveRule);
    let added = new.iter().filter(|rule| !old.contains(rule)).cloned().map(Op::AddRule);
    for op in removed.chain(added) {
        link.ops.send(op)?;
    }
    Ok(())
}

async fn run_cell(link: &mut Link, id: CellId, cell: &Cell, from_record: bool) -> Result<Cell> {
    link.ops.send(Op::Run(Submission {
        cell: id,
        source: cell.source.clone(),
        author: cell.author.clone().unwrap_or(PERSON.into()),
        timeout: comparison::timeout_for(cell),
        kind: if from_record { SubmissionKind::Replay } else { SubmissionKind::Single },
        ..Default::default()
    }))?;
    let mut replayed = Notebook::default();
    loop {
        match link.notices.recv().await.context("the replay's session ended")? {
            Notice::Event(event) => {
                let is_last = matches!(event, Event::Finished { .. });
                replayed.apply(event);
                if is_last && let Some(cell) = replayed.get(id) {
                    return Ok(cell.clone());
                }
            }
            Notice::Reply { reply, .. } => bail!(reply.text),
            _ => {}
        }
    }
}

/// The outcomes as people read them, with a count at the end.
pub fn report(outcomes: &[Outcome]) -> String {
    let differences: Vec<_> = outcomes
        .iter()
        .filter_map(|outcome| Some(format!("{}\n{}\n", outcome.title, outcome.difference.as_ref()?)))
        .collect();
    let verdict = if differences.is_empty() {
        "no differences".into()
    } else {
        format!("{} with differences", differences.len())
    };
    format!("{}{} replayed, {verdict}.", differences.concat(), text::counted(outcomes.len(), "cell"))
}
