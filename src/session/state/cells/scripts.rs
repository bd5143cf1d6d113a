//! What `sandbook run` gets beside its cell's events: the exact output, requests for input, and the exit status.

use super::Cells;
use super::queue::QueuedCell;
use super::run::Run;
use crate::kernel::{Death, Task};
use crate::notebook::session_magics::without_session_magics;
use crate::protocol::{Notice, RawBytes, ScriptNotice, Shown, SubmissionKind};
use crate::session::state::effects::{Command, Effects, PeerId};
use crate::util::secrets::{self, Secrets};

pub fn task_for(queued: &QueuedCell) -> Task {
    let source = without_session_magics(&queued.source);
    match queued.invocation.clone() {
        Some(invocation) => Task::Script { source, invocation },
        None => Task::Cell(source),
    }
}

/// A script may print its arguments, or pass them to a tool. The journal then masks those that look like secrets.
pub fn note_arguments(queued: &QueuedCell, run: &mut Run, out: &mut Effects) {
    let arguments = queued.invocation.iter().flat_map(|invocation| &invocation.arguments);
    let words: Vec<_> = arguments.map(|argument| String::from_utf8_lossy(&argument.0).into_owned()).collect();
    if words.len() > 1 {
        let mut found = Secrets::default();
        found.add_from_command_line(&words);
        // What the script spells out is a name or a choice, as in `--key total_sales`.
        secrets::remember(&found.beyond(&queued.source));
        run.note_unrecorded_input(out);
    }
}

impl Cells {
    /// The sender and the number of the running cell, if it is from `sandbook run`.
    fn running_script(&self) -> Option<(PeerId, u64)> {
        let last = self.running()?;
        let queued = last.queued.as_ref()?;
        let is_script = queued.invocation.is_some() || queued.sender.kind == SubmissionKind::Job;
        is_script.then(|| (queued.sender.peer, last.run.number()))
    }

    fn tell_script(&self, number: u64, notice: impl FnOnce() -> ScriptNotice, out: &mut Effects) {
        if let Some((peer, running)) = self.running_script()
            && running == number
        {
            out.tell(peer, Notice::Script(notice()));
        }
    }

    pub(super) fn print_for_script(&self, number: u64, bytes: &[u8], out: &mut Effects) {
        self.tell_script(number, || ScriptNotice::Output(RawBytes(bytes.into())), out);
    }

    pub(super) fn show_to_script(&self, shown: &Shown, out: &mut Effects) {
        if let Some((peer, _)) = self.running_script() {
            out.tell(peer, Notice::Script(ScriptNotice::Shown(shown.clone())));
        }
    }

    pub fn pass_to_script(&mut self, number: u64, notice: ScriptNotice, out: &mut Effects) {
        // The record has both streams as one, as for any cell.
        if let ScriptNotice::ErrorOutput(bytes) = &notice
            && let Some(run) = self.run_mut().filter(|run| run.number() == number)
        {
            run.output(&bytes.0, out);
        }
        if !(self.is_stopping() && matches!(notice, ScriptNotice::Exited(_))) {
            self.tell_script(number, || notice, out);
        }
    }

    pub fn tell_script_of_death(&mut self, number: u64, death: &Death, out: &mut Effects) {
        let code = death.status.unsigned_abs() as u8;
        if !self.is_stopping() {
            let notice = if death.status < 0 { ScriptNotice::Killed(code) } else { ScriptNotice::Exited(code) };
            self.tell_script(number, || notice, out);
        }
    }

    pub fn give_input(&mut self, sender: PeerId, bytes: RawBytes, out: &mut Effects) {
        if let Some((peer, number)) = self.running_script()
            && peer == sender
            && let Some(run) = self.run_mut()
        {
            if !bytes.0.is_empty() {
                run.note_unrecorded_input(out);
            }
            out.command(Command::Input { number, bytes: bytes.0 });
        }
    }
}
