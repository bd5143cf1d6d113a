//! The cells that wait for their turn, and the numbers that cells get.

use std::collections::VecDeque;

use anyhow::{Result, ensure};

use crate::protocol::{CellId, Event, Failure, FailureKind, Invocation, Notice, Question, Role, Subject};
use crate::session::state::calls::policy::CellLimits;
use crate::session::state::effects::Effects;
use crate::session::state::peers::Sender;
use crate::util::text;

pub const MAX_CODE: usize = 4 << 20;
const MAX_CELLS: usize = 10_000;
const MAX_QUEUED_CODE: usize = 64 << 20;
const MAX_QUOTED_CODE: usize = 4000;

/// A cell that has been accepted.
#[derive(Clone, Debug)]
pub struct QueuedCell {
    pub cell: CellId,
    pub source: String,
    pub sender: Sender,
    pub limits: CellLimits,
    /// What its reply starts with.
    pub preface: Option<String>,
    pub invocation: Option<Invocation>,
}

struct Waiting {
    queued: QueuedCell,
    number: u64,
    /// Its agent is paused, so it is a question for the person, whose id is the cell's.
    is_held: bool,
}

#[derive(Default)]
pub struct Queue {
    waiting: VecDeque<Waiting>,
    numbered: u64,
    /// Of the last cell that went to the kernel. Numbers keep the order of the runs, which replay relies on.
    last_started: u64,
}

impl Queue {
    pub fn check(&self, cell: CellId, source: &str) -> Result<()> {
        check_size(source)?;
        let queued_code = || self.waiting.iter().map(|waiting| waiting.queued.source.len()).sum::<usize>();
        ensure!(
            self.waiting.len() < MAX_CELLS && queued_code() <= MAX_QUEUED_CODE,
            "Too many cells are waiting. Try again when they have run."
        );
        ensure!(self.number_of(cell).is_none(), "That cell is waiting to run already.");
        Ok(())
    }

    pub fn push(&mut self, queued: QueuedCell, is_held: bool, out: &mut Effects) {
        let mut waiting = Waiting { queued, number: 0, is_held: false };
        waiting.announce(self.next_number(), out);
        waiting.set_held(is_held, out);
        self.waiting.push_back(waiting);
    }

    pub fn next_number(&mut self) -> u64 {
        self.numbered += 1;
        self.numbered
    }

    /// For a run that goes ahead of all that wait.
    pub fn number_ahead_of_queue(&mut self) -> u64 {
        self.last_started = self.next_number();
        self.last_started
    }

    pub fn numbered(&self) -> u64 {
        self.numbered
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn number_of(&self, cell: CellId) -> Option<u64> {
        self.find(cell).map(|waiting| waiting.number)
    }

    pub fn is_held(&self, cell: CellId) -> bool {
        self.find(cell).is_some_and(|waiting| waiting.is_held)
    }

    fn find(&self, cell: CellId) -> Option<&Waiting> {
        self.waiting.iter().find(|waiting| waiting.queued.cell == cell)
    }

    /// Others pass a held cell, but its own author's cells keep their order.
    fn next_place(&self) -> Option<usize> {
        let mut held_up = Vec::new();
        self.waiting.iter().position(|Waiting { queued, is_held, .. }| {
            if *is_held && !held_up.contains(&&queued.sender.author) {
                held_up.push(&queued.sender.author);
            }
            !held_up.contains(&&queued.sender.author)
        })
    }

    pub fn peek(&self) -> Option<&QueuedCell> {
        self.next_place().map(|place| &self.waiting[place].queued)
    }

    /// The next cell to run, with its number.
    pub fn pop(&mut self, out: &mut Effects) -> Option<(QueuedCell, u64)> {
        let mut waiting = self.waiting.remove(self.next_place()?)?;
        if waiting.number < self.last_started {
            waiting.announce(self.next_number(), out);
        }
        self.last_started = waiting.number;
        Some((waiting.queued, waiting.number))
    }

    /// Ends cells without running them.
    pub fn fail(
        &mut self,
        is_failed: impl Fn(&QueuedCell) -> bool,
        failure: &Failure,
        out: &mut Effects,
    ) -> Vec<(QueuedCell, u64)> {
        let mut failed = Vec::new();
        for mut waiting in std::mem::take(&mut self.waiting) {
            if is_failed(&waiting.queued) {
                waiting.end(failure.clone(), out);
                failed.push((waiting.queued, waiting.number));
            } else {
                self.waiting.push_back(waiting);
            }
        }
        failed
    }

    pub fn hold(&mut self, agent: &str, is_held: bool, out: &mut Effects) {
        for waiting in &mut self.waiting {
            if waiting.queued.sender.role == Role::Agent && waiting.queued.sender.author == agent {
                waiting.set_held(is_held, out);
            }
        }
    }

    /// Lets a held cell run, perhaps with other code. The agent's version stays among the cell's earlier runs.
    pub fn release(&mut self, cell: CellId, source: Option<String>, out: &mut Effects) -> Result<()> {
        source.as_deref().map(check_size).transpose()?;
        let held = self.waiting.iter_mut().find(|waiting| waiting.queued.cell == cell && waiting.is_held);
        let Some(waiting) = held else { return Ok(()) };
        waiting.set_held(false, out);
        waiting.queued.preface = Some("[You are paused. The person read this cell and let it run.]".into());
        if let Some(source) = source.filter(|source| *source != waiting.queued.source) {
            let quoted = text::shorten(&source, MAX_QUOTED_CODE);
            waiting.queued.preface =
                Some(format!("[You are paused. The person edited this cell, and ran:\n{quoted}\n]"));
            waiting.end(Failure::new(FailureKind::Cancelled, "The person edited this cell before it ran."), out);
            waiting.queued.source = source;
            self.numbered += 1;
            waiting.announce(self.numbered, out);
        }
        Ok(())
    }

    pub fn questions(&self) -> impl Iterator<Item = Question> {
        self.waiting.iter().filter(|waiting| waiting.is_held).map(Waiting::question)
    }
}

impl Waiting {
    fn announce(&mut self, number: u64, out: &mut Effects) {
        self.number = number;
        let QueuedCell { cell, source, sender, .. } = &self.queued;
        out.emit(Event::Queued { cell: *cell, number, author: sender.author.clone(), source: source.clone() });
    }

    fn end(&mut self, failure: Failure, out: &mut Effects) {
        self.set_held(false, out);
        out.emit(Event::Finished { cell: self.queued.cell, micros: 0, failure: Some(failure), reply_bytes: 0 });
    }

    fn set_held(&mut self, is_held: bool, out: &mut Effects) {
        if std::mem::replace(&mut self.is_held, is_held) != is_held {
            out.tell_screens(if is_held { Notice::Asked(self.question()) } else { Notice::Settled(self.queued.cell) });
        }
    }

    fn question(&self) -> Question {
        let QueuedCell { cell, source, sender, .. } = &self.queued;
        Question {
            id: *cell,
            cell: *cell,
            about: Subject::Cell { author: sender.author.clone(), source: source.clone() },
        }
    }
}

pub fn check_size(source: &str) -> Result<()> {
    let [size, limit] = [source.len(), MAX_CODE].map(|bytes| text::size(bytes as u64));
    ensure!(source.len() <= MAX_CODE, "The code takes {size}, and the limit is {limit}.");
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use std::time::Duration;

    use super::*;

    pub fn queued_cell(cell: CellId, author: &str) -> QueuedCell {
        QueuedCell {
            cell,
            source: format!("x = {cell}"),
            sender: Sender { author: author.into(), ..Sender::agent(1) },
            limits: CellLimits { timeout: Duration::from_secs(10), max_calls: 3, wait: None },
            preface: None,
            invocation: None,
        }
    }

    fn pop(queue: &mut Queue) -> Option<(CellId, u64)> {
        queue.pop(&mut Effects::default()).map(|(queued, number)| (queued.cell, number))
    }

    #[test]
    fn a_held_cell_is_passed_by_others_only_and_numbers_follow_the_runs() {
        let mut queue = Queue::default();
        let out = &mut Effects::default();
        queue.push(queued_cell(10, "paused"), true, out);
        queue.push(queued_cell(20, "paused"), false, out);
        queue.push(queued_cell(30, "other"), false, out);
        assert_eq!([pop(&mut queue), pop(&mut queue)], [Some((30, 3)), None]);
        queue.release(10, None, out).unwrap();
        assert_eq!([pop(&mut queue), pop(&mut queue)], [Some((10, 4)), Some((20, 5))]);
    }

    #[test]
    fn an_amended_cell_runs_the_persons_code_and_says_so() {
        let mut queue = Queue::default();
        let out = &mut Effects::default();
        queue.push(queued_cell(10, "paused"), true, out);
        assert!(queue.release(10, Some("x".repeat(MAX_CODE + 1)), out).is_err() && queue.is_held(10));
        queue.release(10, Some("y = 2".into()), out).unwrap();
        let (queued, _) = queue.pop(out).unwrap();
        assert!(queued.source == "y = 2" && queued.preface.unwrap().contains("edited this cell, and ran:\ny = 2"));
    }

    #[test]
    fn too_much_code_and_a_second_copy_are_refused() {
        let mut queue = Queue::default();
        queue.push(queued_cell(10, "agent"), false, &mut Effects::default());
        assert!(queue.check(10, "").is_err() && queue.check(11, "").is_ok());
        assert!(queue.check(11, &"x".repeat(5 << 20)).unwrap_err().to_string().contains("limit is 4 MB"));
    }
}
