//! The variables that are granted and have no value. Only a screen is asked for one, and never a client.

use std::collections::BTreeSet;

use crate::protocol::{CellId, Question, Subject};
use crate::session::state::calls::approvals::{Approvals, Purpose};
use crate::session::state::effects::Effects;

/// Clear of the ids of other questions.
const FIRST_QUESTION: u64 = 1 << 49;

pub struct ValueQuestions {
    declined: BTreeSet<String>,
    /// A reply has said that they have none.
    reported: BTreeSet<String>,
    approvals: Approvals,
}

impl Default for ValueQuestions {
    fn default() -> Self {
        let approvals = Approvals::numbered_from(FIRST_QUESTION);
        Self { declined: BTreeSet::new(), reported: BTreeSet::new(), approvals }
    }
}

impl ValueQuestions {
    /// True only the first time.
    pub fn should_report(&mut self, name: &str) -> bool {
        self.reported.insert(name.into())
    }

    pub fn questions(&self) -> impl Iterator<Item = &Question> {
        self.approvals.questions()
    }

    pub fn asked_in(&self, id: u64) -> Option<String> {
        match &self.questions().find(|question| question.id == id)?.about {
            Subject::Value { name } => Some(name.clone()),
            _ => None,
        }
    }

    pub fn decline(&mut self, id: u64) {
        self.declined.extend(self.asked_in(id));
    }

    pub fn is_declined(&self, name: &str) -> bool {
        self.declined.contains(name)
    }

    pub fn ask_again(&mut self, name: &str) {
        self.declined.remove(name);
    }

    /// `to_ask` are the names that lack a value, if there is a screen.
    pub fn review(&mut self, mut to_ask: BTreeSet<&str>, cell: CellId, out: &mut Effects) {
        to_ask.retain(|name| !self.is_declined(name));
        for id in self.questions().map(|question| question.id).collect::<Vec<_>>() {
            if !self.asked_in(id).is_some_and(|name| to_ask.remove(name.as_str())) {
                self.approvals.close(id, out);
            }
        }
        for name in to_ask {
            self.approvals.ask(cell, Subject::Value { name: name.into() }, Purpose::Grant, out);
        }
    }
}
