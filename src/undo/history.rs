//! Undo, redo and diff: choosing a cell, and reverting its records so that a kill at any point loses nothing.
//!
//! Reverting a record writes a new one, and then removes the old. One that was cut short is itself reverted first.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::patch::{self, PatchOptions};
use super::plan::{Plan, Reason};
use super::record::{CellName, Record};
use super::recorder::Recorder;
use super::restore::{RestoreOptions, Restorer};
use super::store::{Header, RecordId, Store, UnderWay};
use super::summary::{listed, name};
use super::tree::{RawPath, Tree};
use crate::util::secrets::Fingerprints;

/// Between cells, a session holds a record only for a moment.
const LOCK_TRIES: usize = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// Marks the error of an undo or a redo that has changed some files all the same.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PartlyDone(String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

impl Direction {
    pub fn verb(self) -> &'static str {
        if self == Self::Undo { "undo" } else { "redo" }
    }
}

/// Without a number it is the last cell that has changes to take back. Without a session, any may have it.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub session: Option<String>,
    pub number: Option<u64>,
}

#[derive(Default)]
pub struct Outcome {
    restored: BTreeSet<PathBuf>,
    kept: BTreeMap<PathBuf, Reason>,
    occupied: BTreeSet<PathBuf>,
    force_would_help: bool,
}

pub struct History {
    store: Store,
    tree: Tree,
    _lock: Option<File>,
}

impl History {
    pub fn open(store: &Store) -> Result<Self> {
        let history = Self { store: store.clone(), tree: Tree::open(store.workspace())?, _lock: store.lock_history()? };
        history.mend().context("an undo was cut short, and cannot be taken back yet")?;
        Ok(history)
    }

    /// What to say when no cell is found.
    pub fn nothing_to(verb: &str, number: Option<u64>) -> String {
        match number {
            Some(number) => format!("cell {number} has no changes of files to {verb}, or they are no longer kept"),
            None => format!("there are no changes of files to {verb}"),
        }
    }

    /// Completes or cancels each undo that was cut short, the newest first.
    fn mend(&self) -> Result<()> {
        while let Some((id, header)) = self.store.headers()?.into_iter().rfind(|(_, it)| it.under_way.is_some()) {
            if header.under_way.as_ref().is_some_and(|under_way| under_way.kept.is_some()) {
                self.complete(id, header)?;
            } else {
                self.revert(id, &header, &RestoreOptions::default(), true)?;
            }
        }
        Ok(())
    }

    fn load(&self, id: RecordId, header: &Header) -> Result<Record> {
        for _ in 0..LOCK_TRIES {
            match Record::open(&self.store.folder_of(id), header.remaining.as_deref())? {
                Some(record) if record.has_ended() => return Ok(record),
                Some(record) => return Recorder::recover(&self.store, id, header.clone(), record),
                None => std::thread::sleep(LOCK_PAUSE),
            }
        }
        bail!("cell {} is still running, and may change more files. Wait for it, or interrupt it", header.cell.number)
    }

    /// Oldest first.
    fn headers(&self, is_undo: bool, is_wanted: impl Fn(&CellName) -> bool) -> Result<Vec<(RecordId, Header)>> {
        let mut headers = self.store.headers()?;
        headers.retain(|(_, header)| header.is_undo == is_undo && is_wanted(&header.cell));
        Ok(headers)
    }

    /// Each session numbers its cells from 1, so a number means one of the session that last changed a file.
    fn session_of(&self, choice: &Choice) -> Result<Option<String>> {
        Ok(choice.session.clone().or(self.store.headers()?.pop().map(|(_, header)| header.cell.session)))
    }

    pub fn find(&self, direction: Direction, choice: &Choice) -> Result<Option<CellName>> {
        let session = if choice.number.is_some() { self.session_of(choice)? } else { choice.session.clone() };
        let is_wanted = |cell: &CellName| {
            session.as_ref().is_none_or(|session| *session == cell.session)
                && choice.number.is_none_or(|number| number == cell.number)
        };
        for (id, header) in self.headers(direction == Direction::Redo, is_wanted)?.into_iter().rev() {
            let record = self.load(id, &header)?;
            if record.changes().any(|(path, _)| !record.is_trivial(path)) {
                return Ok(Some(header.cell));
            }
        }
        Ok(None)
    }

    pub fn apply(&self, direction: Direction, cell: &CellName, options: &RestoreOptions) -> Result<Outcome> {
        let mut whole = Outcome::default();
        for (id, header) in self.headers(direction == Direction::Redo, |other| other == cell)?.into_iter().rev() {
            let outcome = match self.revert(id, &header, options, false) {
                Ok(outcome) => outcome,
                Err(error) => {
                    let cannot_go_back =
                        || PartlyDone(format!("{error:#}. What was done so far cannot be taken back yet"));
                    self.mend().with_context(cannot_go_back)?;
                    if whole.restored.is_empty() {
                        return Err(error);
                    }
                    let names: Vec<_> = whole.restored.iter().map(|path| name(path)).collect();
                    return Err(error.context(PartlyDone(format!("It stopped after changing {}", listed(&names)))));
                }
            };
            whole.restored.extend(outcome.restored);
            whole.kept.extend(outcome.kept);
            whole.occupied.extend(outcome.occupied);
            whole.force_would_help |= outcome.force_would_help;
        }
        whole.restored.retain(|path| !whole.kept.contains_key(path));
        whole.occupied.retain(|path| !whole.restored.contains(path));
        Ok(whole)
    }

    fn revert(&self, id: RecordId, header: &Header, options: &RestoreOptions, cancels: bool) -> Result<Outcome> {
        let record = self.load(id, header)?;
        let mut plan = Plan::new(&record, &self.tree, self.store.workspace(), options)?;
        let under_way = UnderWay { source: id, cancels, kept: None };
        let own_header = Header {
            is_undo: !header.is_undo,
            is_forced: header.is_forced || options.force,
            under_way: Some(under_way.clone()),
            remaining: None,
            ..header.clone()
        };
        let mut recorder = Recorder::create(&self.store, own_header)?;
        let keeps_time = |path: &Path| cancels || options.openers.paths.contains(path);
        let restored = Restorer::new(&record, &plan, &self.tree, &mut recorder).run(keeps_time);
        restored.and(recorder.end())?;
        let kept = Some(plan.kept.keys().cloned().map(RawPath).collect());
        let done = Header { under_way: Some(UnderWay { kept, ..under_way }), ..recorder.header().clone() };
        self.store.set_header(recorder.id(), &done)?;
        self.complete(recorder.id(), done)?;
        if !recorder.has_changes() {
            recorder.discard();
        }
        // A folder is told of by what is in it.
        let parents: BTreeSet<_> = plan.restored.iter().filter_map(|path| Some(path.parent()?.to_owned())).collect();
        plan.restored.retain(|path| !record.is_trivial(path) && !parents.contains(path));
        plan.kept
            .retain(|path, reason| matches!(reason, Reason::Changed | Reason::NotKept) || !record.is_trivial(path));
        let force_would_help = plan.force_would_help && !plan.kept.is_empty();
        Ok(Outcome { restored: plan.restored, kept: plan.kept, occupied: plan.occupied, force_would_help })
    }

    /// For a record that has restored all that it could. Each step may be repeated.
    fn complete(&self, id: RecordId, header: Header) -> Result<()> {
        let Some(UnderWay { source, cancels, kept: Some(kept) }) = header.under_way.clone() else { return Ok(()) };
        match self.store.header(source)? {
            Some(rest) if !kept.is_empty() => {
                self.store.set_header(source, &Header { remaining: Some(kept), under_way: None, ..rest })?;
            }
            _ => self.store.remove(source),
        }
        if cancels {
            self.store.remove(id);
            return Ok(());
        }
        self.store.set_header(id, &Header { under_way: None, ..header })
    }

    /// What a cell changed, even if that is undone. `None` if the store has nothing of it.
    pub fn diff(&self, choice: &Choice, options: &PatchOptions) -> Result<Option<Vec<u8>>> {
        for direction in [Direction::Undo, Direction::Redo] {
            if let Some(cell) = self.find(direction, choice)? {
                return self.patch(direction, |other| *other == cell, options).map(Some);
            }
            if choice.number.is_none() {
                break;
            }
        }
        Ok(None)
    }

    /// What a session's cells changed together, without those that are undone.
    pub fn diff_all(&self, choice: &Choice, options: &PatchOptions) -> Result<Option<Vec<u8>>> {
        let session = self.session_of(choice)?;
        let patch = self.patch(Direction::Undo, |cell| Some(&cell.session) == session.as_ref(), options)?;
        Ok(Some(patch).filter(|patch| !patch.is_empty()))
    }

    fn patch(&self, of: Direction, is_wanted: impl Fn(&CellName) -> bool, options: &PatchOptions) -> Result<Vec<u8>> {
        let is_undone = of == Direction::Redo;
        let mut records = Vec::new();
        let mut secrets = Fingerprints::of_granted();
        for (id, header) in self.headers(is_undone, is_wanted)? {
            ensure!(
                !(header.is_forced && options.is_for_cells),
                "a forced undo of cell {} kept files that cells may not read, so only `sandbook diff` shows it",
                header.cell.number
            );
            records.push(self.load(id, &header)?);
            secrets.add(header.fingerprints);
        }
        let records: Vec<_> = records.iter().collect();
        Ok(patch::write(&records, is_undone, &self.tree, self.store.workspace(), options, &secrets))
    }
}

impl Outcome {
    pub fn is_complete(&self) -> bool {
        self.kept.is_empty()
    }

    /// `command` is what the reader typed, such as `sandbook undo`.
    pub fn describe(&self, direction: Direction, cell: &str, command: &str) -> String {
        let names = |paths: &mut dyn Iterator<Item = &PathBuf>| listed(&paths.map(|it| name(it)).collect::<Vec<_>>());
        let verb = if direction == Direction::Undo { "Undid" } else { "Redid" };
        let mut lines = vec![match (self.restored.is_empty(), self.is_complete()) {
            (false, true) => format!("{verb} {cell}: {}.", names(&mut self.restored.iter())),
            (false, false) => format!("{verb} a part of {cell}: {}.", names(&mut self.restored.iter())),
            (true, true) => format!("{verb} {cell}. No file had to change."),
            (true, false) => format!("Could not {} {cell}.", direction.verb()),
        }];
        for reason in self.kept.values().collect::<BTreeSet<_>>() {
            let why = match reason {
                Reason::Changed => "changed since",
                Reason::Bound => "bound up with another that is kept",
                Reason::NoFolder => "the folder above is gone, or is now a file or a link",
                Reason::InUse => "a program has the database open. Close it, and try again",
                Reason::Guarded => "closed to cells. The user can restore that with `sandbook undo`",
                Reason::NotKept => "changed since, and too large to have been kept whole",
            };
            let mut paths = self.kept.iter().filter(|(_, own)| *own == reason).map(|(path, _)| path);
            lines.push(format!("Kept {}: {why}.", names(&mut paths)));
        }
        if self.force_would_help {
            let back = if direction == Direction::Undo { "redo" } else { "undo" };
            lines.push(format!("`{command} --force` replaces what has changed since, and {back} then brings it back."));
        }
        if !self.occupied.is_empty() {
            lines.push(format!("These folders hold other files, and stay: {}.", names(&mut self.occupied.iter())));
        }
        lines.join("\n")
    }
}
