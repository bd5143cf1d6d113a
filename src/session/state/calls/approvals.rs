//! The open questions, and who is asked: the screens, else the client of the cell, else nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::protocol::{CellId, Decision, Notice, Question, Subject};
use crate::session::state::effects::{Effects, PeerId, RequestId};
use crate::session::state::replies::AskTarget;

const MAX_FORMS: usize = 20;
/// How long a question waits for the client of a long cell to come back.
const CLIENT_ABSENCE_TIMEOUT: Duration = Duration::from_secs(600);

/// What waits for the answer.
#[derive(Debug)]
pub enum Purpose {
    Request(RequestId),
    Form(oneshot::Sender<Value>),
    /// A request for a line of text, which only a screen is asked for.
    Input(RequestId),
    /// Whatever needs the grants that the question names.
    Grant,
}

struct Open {
    question: Question,
    purpose: Purpose,
    /// The agent whose client shows it.
    put_to: Option<PeerId>,
    /// While no client is there to ask.
    expires: Option<Instant>,
}

/// A decision, with the person's reason if they gave one.
pub type StandingDecision = (Decision, Option<String>);

#[derive(Default)]
pub struct Approvals {
    open: BTreeMap<u64, Open>,
    asked: u64,
    /// As `server.tool`.
    allowed_for_session: BTreeSet<String>,
    /// By the cell's number and `server.tool`.
    decided_for_cell: BTreeMap<(u64, String), StandingDecision>,
}

impl Approvals {
    pub fn numbered_from(asked: u64) -> Self {
        Self { asked, ..Self::default() }
    }

    pub fn ask(&mut self, cell: CellId, about: Subject, purpose: Purpose, out: &mut Effects) {
        let is_form = |purpose: &Purpose| matches!(purpose, Purpose::Form(_));
        if is_form(&purpose) && self.open.values().filter(|open| is_form(&open.purpose)).count() >= MAX_FORMS {
            return;
        }
        self.asked += 1;
        let question = Question { id: self.asked, cell, about };
        out.tell_screens(Notice::Asked(question.clone()));
        self.open.insert(question.id, Open { question, purpose, put_to: None, expires: None });
    }

    pub fn close(&mut self, id: u64, out: &mut Effects) -> Option<Purpose> {
        let open = self.open.remove(&id)?;
        out.tell_screens(Notice::Settled(id));
        if let Some(agent) = open.put_to {
            out.tell(agent, Notice::Settled(id));
        }
        Some(open.purpose)
    }

    pub fn questions(&self) -> impl Iterator<Item = &Question> {
        self.open.values().map(|open| &open.question)
    }

    /// Each request that waits, with its question's id.
    pub fn requests(&self) -> impl Iterator<Item = (RequestId, u64)> {
        self.open.iter().filter_map(|(&id, open)| match open.purpose {
            Purpose::Request(request) => Some((request, id)),
            Purpose::Form(_) | Purpose::Input(_) | Purpose::Grant => None,
        })
    }

    /// Each request for a line of text, with its question's id.
    pub fn inputs(&self) -> impl Iterator<Item = (RequestId, u64)> {
        self.open.iter().filter_map(|(&id, open)| match open.purpose {
            Purpose::Input(request) => Some((request, id)),
            _ => None,
        })
    }

    /// Those of [`Self::requests`] that a grant would let go.
    pub fn requests_for_grants(&self) -> impl Iterator<Item = (RequestId, u64)> {
        self.open.iter().filter_map(|(&id, open)| match (&open.purpose, &open.question.about) {
            (Purpose::Request(request), Subject::Approval { grant: Some(_), .. }) => Some((*request, id)),
            _ => None,
        })
    }

    pub fn request_of(&self, question: u64) -> Option<RequestId> {
        match self.open.get(&question)?.purpose {
            Purpose::Request(request) => Some(request),
            Purpose::Form(_) | Purpose::Input(_) | Purpose::Grant => None,
        }
    }

    /// Finds someone for the questions that have nobody, and gives those for which there is nobody to find.
    pub fn review(&mut self, has_screen: bool, asker: impl Fn(CellId) -> AskTarget, out: &mut Effects) -> Vec<u64> {
        if has_screen {
            self.decided_for_cell.retain(|_, (decision, _)| *decision != Decision::Unattended);
        }
        // A client gets one form at a time for a cell's calls of one tool, since its answer may settle the others.
        let at_client = self.open.values().filter(|open| open.put_to.is_some());
        let mut in_forms: Vec<_> =
            at_client.filter_map(|open| Some((open.question.cell, open.call()?.to_owned()))).collect();
        let mut unattended = Vec::new();
        for (&id, open) in &mut self.open {
            let expires = open.expires.take();
            match &open.purpose {
                Purpose::Form(answer) if answer.is_closed() || !has_screen => unattended.push(id),
                Purpose::Input(_) if !has_screen => unattended.push(id),
                _ if has_screen || open.put_to.is_some() => {}
                _ if in_forms.iter().any(|(cell, call)| *cell == open.question.cell && open.call() == Some(call)) => {}
                _ => match asker(open.question.cell) {
                    AskTarget::Now { peer, ticket } => {
                        open.put_to = Some(peer);
                        in_forms.extend(open.call().map(|call| (open.question.cell, call.to_owned())));
                        out.tell(peer, Notice::Asked(Question { cell: ticket, ..open.question.clone() }));
                    }
                    AskTarget::Later if expires.is_none_or(|expires| expires > Instant::now()) => {
                        open.expires = expires.or(Some(Instant::now() + CLIENT_ABSENCE_TIMEOUT));
                    }
                    AskTarget::Later | AskTarget::Nobody => unattended.push(id),
                },
            }
        }
        unattended
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.open.values().filter_map(|open| open.expires).min()
    }

    pub fn leave(&mut self, peer: PeerId) {
        for open in self.open.values_mut() {
            open.put_to.take_if(|agent| *agent == peer);
        }
    }

    pub fn allow_for_session(&mut self, call: String) {
        self.allowed_for_session.insert(call);
    }

    pub fn ask_again(&mut self, is_meant: impl Fn(&str) -> bool) {
        self.allowed_for_session.retain(|call| !is_meant(call));
        self.decided_for_cell.retain(|(_, call), _| !is_meant(call));
    }

    pub fn allowed_for_session(&self) -> &BTreeSet<String> {
        &self.allowed_for_session
    }

    pub fn decide_for_cell(&mut self, number: u64, call: String, standing: StandingDecision) {
        self.decided_for_cell.insert((number, call), standing);
    }

    pub fn forget_cells(&mut self) {
        self.decided_for_cell.clear();
    }

    /// What has been decided already for this cell's calls of a tool.
    pub fn standing(&self, number: u64, call: &str) -> Option<StandingDecision> {
        if self.allowed_for_session.contains(call) {
            return Some((Decision::AllowedForSession, None));
        }
        self.decided_for_cell.get(&(number, call.to_owned())).cloned()
    }
}

impl Open {
    fn call(&self) -> Option<&str> {
        match &self.question.about {
            Subject::Approval { call, .. } => Some(call),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_a_question(out: &mut Effects) -> Approvals {
        let mut approvals = Approvals::default();
        let about =
            Subject::Approval { call: "s.write".into(), arguments: "{}".into(), reason: String::new(), grant: None };
        approvals.ask(7, about, Purpose::Request(1), out);
        approvals
    }

    #[test]
    fn a_client_is_asked_once_without_a_screen_and_told_when_it_is_over() {
        let out = &mut Effects::default();
        let mut approvals = with_a_question(out);
        let client = |_| AskTarget::Now { peer: 2, ticket: 9 };
        assert!(approvals.review(true, client, out).is_empty() && out.take_notices().is_empty());
        for _ in 0..2 {
            assert!(approvals.review(false, client, out).is_empty());
        }
        approvals.close(1, out);
        assert!(matches!(out.take_notices()[..], [Notice::Asked(Question { id: 1, cell: 9, .. }), Notice::Settled(1)]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_question_waits_a_while_for_a_client_that_may_come_back() {
        let out = &mut Effects::default();
        assert_eq!(with_a_question(out).review(false, |_| AskTarget::Nobody, out), [1]);
        let mut approvals = with_a_question(out);
        assert!(approvals.review(false, |_| AskTarget::Later, out).is_empty());
        assert_eq!(approvals.next_deadline(), Some(Instant::now() + CLIENT_ABSENCE_TIMEOUT));
        tokio::time::advance(CLIENT_ABSENCE_TIMEOUT).await;
        assert_eq!(approvals.review(false, |_| AskTarget::Later, out), [1]);
    }
}
