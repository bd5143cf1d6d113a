//! What becomes of the variables when Python dies or is restarted.

use super::Cells;
use crate::kernel::{Death, Rollback};
use crate::protocol::{Event, Names, Rewind};
use crate::session::state::cells::run::Stop;
use crate::session::state::cells::variables;
use crate::session::state::context::Context;
use crate::session::state::effects::{Command, Effects};

const REBUILT: &str = "They are rebuilt in a fresh Python instead, by a resume that sends no call.";
const NOT_REBUILT: &str =
    "A cell with %resume rebuilds them by running the earlier cells again, which repeats what they wrote to a mount.";

impl Cells {
    /// `number` is 0 if no cell was running.
    pub fn died(&mut self, number: u64, death: &Death, context: &mut Context) {
        context.requests.abandon_all(context.out);
        let cause = variables::cause_of(death, self.options.memory);
        if self.resume.rebuild().is_some() {
            return self.resume_crashed(number, &cause, context);
        }
        let was_running = self.running().is_some_and(|last| last.run.number() == number);
        let rolled_back = self.variables.roll_back(death.rollback.restored, was_running);
        if let Some(obstacle) = self.obstacle_in(&death.rollback) {
            let explanation = format!("{cause}\nThe variables cannot be rolled back, because {obstacle}.");
            return self.give_up_checkpoint(&explanation, context);
        }
        let notes = death.rollback.lines();
        if was_running {
            self.crash(&format!("{cause}\n{rolled_back} Files and calls are not rolled back.{notes}"), context);
        } else {
            context.announce(format!("Between cells, {cause} {rolled_back}{notes}"));
        }
    }

    /// A replay has no journal to rebuild from, so it goes on with the copy.
    pub(super) fn obstacle_in(&self, rollback: &Rollback) -> Option<String> {
        if self.options.is_replay { None } else { rollback.obstacle() }
    }

    pub(super) fn give_up_checkpoint(&mut self, reason: &str, context: &mut Context) {
        let explanation = format!("{reason} {}", if self.options.has_writable_mount { NOT_REBUILT } else { REBUILT });
        // Even a cell that was sent after the death is running in the copy that must go.
        if self.running().is_some() {
            self.crash(&explanation, context);
        } else {
            context.announce_with_scripts(explanation);
        }
        if self.options.has_writable_mount {
            self.variables.lose();
            context.out.command(Command::Restart);
        } else {
            self.rebuild_in_fresh_python(None, context);
        }
    }

    pub(super) fn crash(&mut self, explanation: &str, context: &mut Context) {
        let failure = self.running().map(|last| last.run.crashed(explanation));
        self.finish(failure, Names::default(), Vec::new(), context);
    }

    /// Removes the sandbox. The next cell gets a new one.
    pub fn lose_kernel(&mut self, reason: &str, context: &mut Context) {
        let had_variables = !self.variables.are_empty();
        let loss = self.variables.lose();
        self.stop_kernel(reason, &loss, had_variables, context);
    }

    fn stop_kernel(&mut self, reason: &str, loss: &str, had_variables: bool, context: &mut Context) {
        context.requests.abandon_all(context.out);
        self.kernel.stop(context.out);
        self.workspace.lose_sandbox();
        self.undone(None, context);
        let has_a_cell_to_tell = self.running_cell().is_some();
        let was_resuming = self.resume.lose_sandbox();
        if self.running().is_some() {
            self.crash(&format!("{reason}\n{loss}"), context);
        }
        if was_resuming {
            context.requests.set_record(None);
            context.announce_with_scripts(format!("The resume failed. {reason} {loss}"));
        } else if had_variables && !has_a_cell_to_tell {
            context.announce(format!("{reason} {loss}"));
        }
    }

    pub fn end(&mut self, context: &mut Context) {
        self.stop_kernel("The session ended.", variables::LOST, false, context);
    }

    /// The person's restart, which replaces the sandbox.
    pub fn restart(&mut self, context: &mut Context) {
        self.drop_waiting(|_| true, "Cancelled: the person restarted the sandbox.", context);
        self.interrupt(Stop::Person, context.out);
        let had_variables = !self.variables.are_empty();
        self.stop_kernel("The person restarted the sandbox.", variables::LOST, had_variables, context);
        self.forget_variables(context.out);
        self.kernel.start(context.out);
    }

    /// For `%restart`, which keeps the sandbox and its files.
    pub(super) fn restart_python(&mut self, context: &mut Context) {
        context.requests.abandon_all(context.out);
        context.out.command(Command::Restart);
        if !self.variables.are_empty() {
            context.announce("%restart gave a fresh Python: the variables are gone, and the files stay.".into());
        }
        self.forget_variables(context.out);
    }

    fn forget_variables(&mut self, out: &mut Effects) {
        self.variables.clear();
        self.resume.forget();
        if self.queue.numbered() > 0 {
            out.emit(Event::Rewound { to: 0, cause: Rewind::Restart });
        }
    }
}
