//! The host's end of the broker: it has each change recorded for undo, and only then lets it be made.
//! `sandbook_mounter/host.py` is the other end. The work blocks, so it has a thread of its own.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::protocol::ChangedFiles;
use crate::sandbox::BrokerLink;
use crate::undo::{self, CellName, Change, Openers, Recorder, Saved, Store};
use crate::util::hex_path::HexPath;

/// A file is recorded as the cell left it soon after it is closed, so that the person's next edit is told apart.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// Asking what is open takes at most one part in this of the time.
const REPORT_SHARE: u32 = 10;
const MAX_REFUSALS: usize = 100;

/// What a cell did to the workspace.
#[derive(Default)]
pub struct CellChanges {
    pub files: ChangedFiles,
    /// For its reply.
    pub lines: Vec<String>,
    pub openers: Openers,
}

enum Request {
    Begin(u64, oneshot::Sender<Result<()>>),
    End(oneshot::Sender<CellChanges>),
}

pub struct Recording(mpsc::UnboundedSender<Request>);

impl Recording {
    pub fn start(broker: BrokerLink, store: Store, cell: CellName) -> Result<Self> {
        let (requests, received) = mpsc::unbounded_channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let worker = Worker {
            broker,
            store,
            cell,
            is_in_cell: false,
            recorders: Vec::new(),
            is_paused: false,
            report: Report::default(),
            may_have_open_files: false,
            refusals: BTreeMap::new(),
        };
        std::thread::Builder::new().name("undo".into()).spawn(move || runtime.block_on(worker.run(received)))?;
        Ok(Self(requests))
    }

    /// After an error the cell must not run, because it could change an open file that is not kept.
    pub async fn begin_cell(&self, number: u64) -> Result<()> {
        let (sender, begun) = oneshot::channel();
        let _ = self.0.send(Request::Begin(number, sender));
        begun.await.context("its changes can no longer be recorded")?
    }

    pub async fn end_cell(&self) -> CellChanges {
        let (sender, ended) = oneshot::channel();
        let _ = self.0.send(Request::End(sender));
        ended.await.unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Change(Change),
    Report(Report),
}

#[derive(Default, Deserialize)]
struct Report {
    /// Those that the sandbox has open for writing, each with the offset from which it can change them unannounced.
    files: Vec<(HexPath, Option<u64>)>,
    processes: Vec<i32>,
}

struct Worker {
    broker: BrokerLink,
    store: Store,
    /// The last one that could write. What its processes change later is its work too.
    cell: CellName,
    is_in_cell: bool,
    /// That cell's. It gets another whenever it changes a file again that somebody else has changed meanwhile.
    recorders: Vec<Recorder>,
    is_paused: bool,
    /// The last one.
    report: Report,
    may_have_open_files: bool,
    /// By reason.
    refusals: BTreeMap<String, Vec<String>>,
}

impl Worker {
    async fn run(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
        let mut pause = FIRST_PAUSE;
        let mut earliest_report = Instant::now();
        loop {
            let needs_report = !self.is_paused && !self.is_in_cell && !self.recorders.is_empty()
                || self.recorders.iter().any(Recorder::is_unsettled);
            let due = (Instant::now() + pause).clamp(earliest_report, earliest_report + LONGEST_PAUSE);
            tokio::select! {
                biased;
                request = requests.recv() => match request {
                    Some(Request::Begin(number, reply)) => drop(reply.send(self.begin_cell(number).await)),
                    Some(Request::End(reply)) => drop(reply.send(self.end_cell().await)),
                    None => break,
                },
                Some(line) = self.broker.receive(), if !needs_report || Instant::now() < due => {
                    self.handle(&line).await;
                    pause = FIRST_PAUSE;
                    if !needs_report {
                        earliest_report = Instant::now();
                    }
                }
                () = sleep_until(due), if needs_report => {
                    let began = Instant::now();
                    self.ask_what_is_open().await;
                    earliest_report = Instant::now() + (began.elapsed() * REPORT_SHARE).min(LONGEST_PAUSE / 2);
                    self.settle();
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
        self.end_records();
        self.drop_unchanged();
    }

    /// True for a report.
    async fn handle(&mut self, line: &str) -> bool {
        let answer = match serde_json::from_str(line) {
            Ok(Message::Report(report)) => {
                self.may_have_open_files = !report.files.is_empty();
                self.report = report;
                return true;
            }
            Ok(Message::Change(change)) => self.answer(&change),
            Err(_) => libc::EIO.to_string(),
        };
        self.broker.send(answer).await;
        false
    }

    /// A word that lets the change be made, or the number of an error in the sandbox, which is Linux.
    fn answer(&mut self, change: &Change) -> String {
        const NO_SPACE: &str = "28";
        const OVER_QUOTA: &str = "122";
        const NOT_ALLOWED: &str = "13";
        self.may_have_open_files = true;
        let error = match self.prepare(change) {
            Ok(Saved::WholeFile) => return "whole".into(),
            Ok(Saved::Enough) => return "go".into(),
            Err(error) => error,
        };
        let kind = error.downcast_ref().map(io::Error::kind);
        let reason =
            if kind.is_some() { format!("undo cannot keep what is there: {error:#}") } else { format!("{error:#}") };
        if self.refusals.values().map(Vec::len).sum::<usize>() < MAX_REFUSALS {
            let names = self.refusals.entry(reason).or_default();
            let name = undo::name(change.path());
            if !names.contains(&name) {
                names.push(name);
            }
        }
        match kind {
            Some(io::ErrorKind::StorageFull) => NO_SPACE.into(),
            Some(io::ErrorKind::PermissionDenied) => NOT_ALLOWED.into(),
            _ => OVER_QUOTA.into(),
        }
    }

    fn prepare(&mut self, change: &Change) -> Result<Saved> {
        self.resume();
        if let Some(recorder) = self.recorders.last_mut()
            && let Some(saved) = recorder.try_prepare(change)?
        {
            return Ok(saved);
        }
        self.recorders.push_mut(Recorder::for_cell(&self.store, self.cell.clone())?).prepare(change)
    }

    fn resume(&mut self) {
        if std::mem::take(&mut self.is_paused) {
            self.recorders.retain_mut(Recorder::resume);
        }
    }

    /// The changes that come before the broker's report are handled as ever.
    async fn ask_what_is_open(&mut self) {
        self.broker.send("report".into()).await;
        while let Some(line) = self.broker.receive().await {
            if self.handle(&line).await {
                return;
            }
        }
        // The broker has gone, and its sandbox with it.
        self.report = Report::default();
    }

    /// Right after a report. Between cells, the records are then left ready for an undo.
    fn settle(&mut self) {
        self.resume();
        let open: Vec<_> = self.report.files.iter().map(|(path, _)| path.0.as_path()).collect();
        for recorder in &mut self.recorders {
            warn_of(recorder.note_open(&open));
            if !self.is_in_cell {
                warn_of(recorder.pause());
            }
        }
        self.is_paused = !self.is_in_cell;
    }

    async fn begin_cell(&mut self, number: u64) -> Result<()> {
        if self.is_in_cell && number == self.cell.number {
            return Ok(());
        }
        if self.may_have_open_files || self.recorders.iter().any(Recorder::is_unsettled) {
            self.ask_what_is_open().await;
        }
        let unwatched =
            self.report.files.iter().filter_map(|(path, start)| Some(Change::Open(path.0.clone(), (*start)?)));
        let unwatched: Vec<_> = unwatched.collect();
        self.end_records();
        let spare = self.recorders.pop_if(|last| !unwatched.is_empty() && !last.has_changes());
        self.drop_unchanged();
        self.cell.number = number;
        self.is_in_cell = true;
        self.is_paused = false;
        if let Some(mut spare) = spare
            && spare.resume()
        {
            spare.give_to(self.cell.clone())?;
            self.recorders.push(spare);
        }
        for change in unwatched {
            let name = undo::name(change.path());
            self.prepare(&change).with_context(|| format!("{name} is open for writing (%restart closes it)"))?;
        }
        Ok(())
    }

    fn end_records(&mut self) {
        self.resume();
        for recorder in &mut self.recorders {
            warn_of(recorder.end());
        }
        self.is_paused = true;
    }

    /// The others stay in the store.
    fn drop_unchanged(&mut self) {
        for recorder in std::mem::take(&mut self.recorders) {
            if !recorder.has_changes() {
                recorder.discard();
            }
        }
    }

    async fn end_cell(&mut self) -> CellChanges {
        if self.may_have_open_files {
            self.ask_what_is_open().await;
        }
        self.end_records();
        let mut changes = CellChanges::default();
        if std::mem::take(&mut self.is_in_cell) {
            let summary = Recorder::summarize(&self.recorders);
            changes.files = summary.files;
            changes.lines.extend(summary.line);
        }
        for (reason, names) in std::mem::take(&mut self.refusals) {
            changes.lines.push(format!("A change to {} was refused, because {reason}.", undo::listed(&names)));
        }
        changes.openers.processes.extend(&self.report.processes);
        changes.openers.paths.extend(self.report.files.iter().map(|(path, _)| path.0.clone()));
        changes
    }
}

/// The changes were kept before they were made. What is missing now is how they ended, which an undo works out.
fn warn_of(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!("a cell's record for undo is not complete: {error:#}");
    }
}
