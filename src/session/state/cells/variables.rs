//! Which runs the sandbox's variables contain, and the words for what became of them.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{BuildHasher, RandomState};

use super::queue::QueuedCell;
use crate::kernel::Death;
use crate::protocol::{CellId, Names, PERSON, Role};
use crate::session::state::replies::announcements::Announcements;
use crate::util::text;

pub const LOST: &str = "All variables were lost.";
const MAX_NAMES: usize = 10_000;
const MAX_REMEMBERED_RUNS: usize = 1000;

struct RunSummary {
    cell: CellId,
    number: u64,
    source_hash: u64,
}

#[derive(Default)]
pub struct Variables {
    /// The last run whose effects they contain. 0 means none.
    contained: u64,
    /// What undoing that run would change. `None` if it cannot be undone.
    undoable: Option<Vec<String>>,
    /// Those that cells have set since the sandbox started.
    names: BTreeSet<String>,
    /// They went with a sandbox, and the journal can bring them back.
    were_lost: bool,
    runs: VecDeque<RunSummary>,
    hasher: RandomState,
}

impl Variables {
    pub fn are_empty(&self) -> bool {
        self.contained == 0
    }

    pub fn were_lost(&self) -> bool {
        self.were_lost
    }

    pub fn names(&self) -> &BTreeSet<String> {
        &self.names
    }

    pub fn undoable_cell(&self) -> Option<u64> {
        self.undoable.as_ref().map(|_| self.contained)
    }

    /// `names` is `None` for a run that only rebuilt them.
    pub fn contain(&mut self, number: u64, names: Option<&Names>) {
        self.contained = number;
        self.undoable = names.map(|names| names.changed.keys().cloned().collect());
        let room = MAX_NAMES.saturating_sub(self.names.len());
        self.names.extend(self.undoable.iter().flatten().take(room).cloned());
    }

    /// On purpose, or in order to rebuild them.
    pub fn clear(&mut self) {
        self.contained = 0;
        self.undoable = None;
        self.names.clear();
        self.were_lost = false;
    }

    /// Gives the sentence that says so.
    pub fn lose(&mut self) -> String {
        let were_lost = self.were_lost || !self.are_empty();
        self.clear();
        self.were_lost = were_lost;
        if were_lost { format!("{LOST} A cell with %resume brings them back.") } else { LOST.into() }
    }

    /// After a crash, which took them back to the end of the run `restored`.
    pub fn roll_back(&mut self, restored: u64, was_running: bool) -> String {
        match restored {
            _ if restored == self.contained && was_running => {
                "The variables are rolled back to before this cell.".into()
            }
            0 => self.lose(),
            _ => {
                self.contain(restored, Some(&Names::default()));
                format!("The variables are rolled back to the end of cell {restored}.")
            }
        }
    }

    /// Gives the number of the cell that was undone, and the names that it had changed.
    pub fn undo(&mut self, to: u64) -> (u64, Vec<String>) {
        (std::mem::replace(&mut self.contained, to), self.undoable.take().unwrap_or_default())
    }

    /// Tells the agents of a cell that was not theirs.
    pub fn note_run(&mut self, queued: &QueuedCell, number: u64, names: &Names, announcements: &mut Announcements) {
        let source_hash = self.hasher.hash_one(&queued.source);
        let before =
            self.runs.iter().rposition(|run| run.cell == queued.cell).and_then(|place| self.runs.remove(place));
        self.runs.drain(..self.runs.len().saturating_sub(MAX_REMEMBERED_RUNS));
        self.runs.push_back(RunSummary { cell: queued.cell, number, source_hash });
        if queued.sender.role == Role::Agent || queued.sender.author != PERSON {
            return;
        }
        let what = match before {
            Some(before) if before.source_hash != source_hash => {
                announcements.retract(&edit_announcement(before.number));
                format!("edited cell {} and ran it as cell {number}", before.number)
            }
            Some(before) => format!("ran cell {} again, as cell {number}", before.number),
            None => format!("ran cell {number}"),
        };
        let code = text::shorten(&text::one_line(&queued.source), 120);
        let changed: Vec<_> = names.changed.keys().collect();
        let changes = if changed.is_empty() { String::new() } else { format!(" It changed: {}.", listed(&changed)) };
        let item = format!("The person {what}: `{code}`.{changes}");
        if queued.sender.role == Role::Screen { announcements.announce(item) } else { announcements.mention(item) }
    }

    pub fn note_edit(&self, cell: CellId, source: &str, announcements: &mut Announcements) {
        match self.runs.iter().rfind(|run| run.cell == cell) {
            Some(run) if run.source_hash == self.hasher.hash_one(source) => {
                announcements.retract(&edit_announcement(run.number))
            }
            Some(run) => announcements.mention(edit_announcement(run.number)),
            None => {}
        }
    }
}

fn edit_announcement(number: u64) -> String {
    format!("The person edited cell {number}, and has not run it again.")
}

pub fn listed(names: &[impl AsRef<str>]) -> String {
    text::shorten(&names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", "), 400)
}

/// The sandbox is Linux, and a Mac numbers its own signals differently.
fn linux_signal(number: i32) -> Option<&'static str> {
    const IN_ORDER: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT \
                            STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    IN_ORDER.split(' ').nth(usize::try_from(number).ok()?.checked_sub(1)?)
}

pub fn cause_of(death: &Death, memory: u64) -> String {
    match linux_signal(death.status.saturating_neg()) {
        _ if death.forced => "Python ignored the interrupt and was killed.".into(),
        Some("KILL") => {
            format!(
                "Python was killed, most likely for passing the memory limit of {}. The user can raise it with --memory.",
                text::size(memory)
            )
        }
        Some("SEGV") => "Python crashed with a segmentation fault (SIGSEGV).".into(),
        Some(signal) => format!("Python crashed with the signal SIG{signal}."),
        None => format!("Python exited with code {}.", death.status),
    }
}

#[cfg(test)]
mod tests {
    use super::super::queue::tests::queued_cell;
    use super::*;
    use crate::session::state::peers::{AgentId, Sender};

    #[test]
    fn an_agent_hears_of_the_persons_edit_then_of_its_run() {
        let mut variables = Variables::default();
        let mut announcements = Announcements::default();
        let names = Names { changed: [("x".into(), 1)].into(), ..Names::default() };
        announcements.add_agent(AgentId::Peer(1));
        variables.note_run(&queued_cell(10, "agent"), 1, &names, &mut announcements);
        variables.note_edit(10, "x = 2", &mut announcements);
        let sender = Sender { role: Role::Screen, author: PERSON.into(), ..Sender::agent(2) };
        variables.note_run(
            &QueuedCell { source: "x = 2".into(), sender, ..queued_cell(10, "") },
            2,
            &names,
            &mut announcements,
        );
        variables.contain(2, Some(&names));
        assert_eq!(variables.undo(1), (2, vec!["x".into()]));
        let expected = "[The person edited cell 1 and ran it as cell 2: `x = 2`. It changed: x.]\n";
        assert_eq!(announcements.take(AgentId::Peer(1)), expected);
    }

    #[test]
    fn only_variables_that_there_were_can_be_brought_back() {
        let mut variables = Variables::default();
        assert_eq!(variables.lose(), LOST);
        variables.contain(3, None);
        assert!(variables.roll_back(3, true).contains("before this cell") && !variables.were_lost());
        assert!(variables.roll_back(0, true).contains("%resume") && variables.were_lost());
    }
}
