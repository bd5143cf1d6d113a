//! What the person's answer to a question does to the request that waited for it.

use std::sync::Arc;

use serde_json::Value;

use super::{Requests, quoted_reason};
use crate::protocol::{Answer, CellId, Decision, Subject};
use crate::session::state::calls::approvals::Purpose;
use crate::session::state::calls::judge::{Judge, Ruling};
use crate::session::state::calls::open::Target;
use crate::session::state::effects::{Effects, RequestId};
use crate::session::state::replies::AskTarget;
use crate::session::state::resume::record;
use crate::tools::Elicitation;
use crate::util::{secrets, text};

const NOBODY_TO_TYPE: &str =
    "there is nobody to type an answer, since no screen is open. The user can run `sandbook` to open one";

impl Requests {
    pub fn decide(&mut self, question: u64, decision: Decision, reason: Option<&str>, judge: Judge, out: &mut Effects) {
        if decision == Decision::AllowedForSession
            && let Some((_, call)) = self.call_in(question)
        {
            self.approvals.allow_for_session(call);
            return self.apply_standing_decisions(judge, out);
        }
        self.close_question(question, decision, reason, judge, out);
    }

    /// The decision also stands for the cell's other calls of that tool, both those that wait and those to come.
    pub fn decide_for_cell(
        &mut self,
        question: u64,
        decision: Decision,
        reason: Option<&str>,
        judge: Judge,
        out: &mut Effects,
    ) {
        let Some((number, call)) = self.call_in(question) else {
            return self.close_question(question, decision, reason, judge, out);
        };
        self.approvals.decide_for_cell(number, call, (decision, reason.map(str::to_owned)));
        self.apply_standing_decisions(judge, out);
    }

    /// The cell's number and the `server.tool`, if the question is about a call.
    fn call_in(&self, question: u64) -> Option<(u64, String)> {
        let id = self.approvals.request_of(question)?;
        Some((self.calls.origin_of(id)?.number, self.calls.target(id)?.name()))
    }

    fn apply_standing_decisions(&mut self, judge: Judge, out: &mut Effects) {
        let waiting: Vec<_> = self.approvals.requests().collect();
        for (_, question) in waiting {
            let standing = self.call_in(question).and_then(|(number, call)| self.approvals.standing(number, &call));
            if let Some((decision, reason)) = standing {
                self.close_question(question, decision, reason.as_deref(), judge, out);
            }
        }
    }

    /// Closes one question.
    fn close_question(
        &mut self,
        question: u64,
        decision: Decision,
        reason: Option<&str>,
        judge: Judge,
        out: &mut Effects,
    ) {
        let id = match self.approvals.close(question, out) {
            Some(Purpose::Request(id)) => id,
            Some(Purpose::Input(id)) if decision == Decision::Unattended => {
                return self.answered(id, Answer::Error(NOBODY_TO_TYPE.into()), out);
            }
            Some(Purpose::Input(id)) => {
                let words = format!("no answer was given by the user{}", quoted_reason(reason));
                return self.answered(id, Answer::Error(words), out);
            }
            _ => return,
        };
        let is_sent = self.apply(id, decision, reason, judge, out);
        let Some((target, origin)) = self.calls.target(id).zip(self.calls.origin_of(id)) else { return };
        let is_late = !self.is_cell_running || self.calls.origin().is_some_and(|last| last.number != origin.number);
        if is_sent && is_late {
            let arguments = text::shorten(&target.arguments, 200);
            self.late_announcements.push(format!(
                "After cell {} ended, the person allowed {} with {arguments}. It was sent.",
                origin.number,
                target.name()
            ));
        }
    }

    /// True if the call was sent. It is judged again, since a rule may have come while it waited.
    pub(super) fn apply(
        &mut self,
        id: RequestId,
        decision: Decision,
        why: Option<&str>,
        judge: Judge,
        out: &mut Effects,
    ) -> bool {
        match (self.ruling_on(id, judge), decision) {
            (Some(Ruling::Deny(rule)), _) => self.carry_out(id, Decision::Denied, Some(&rule), out),
            (Some(Ruling::Ask { reason, remedy, .. }), Decision::Unattended) => {
                let words = format!("needs approval because {reason}, and there is nobody to ask. {remedy}");
                self.carry_out(id, decision, Some(&words), out);
            }
            _ => {
                self.carry_out(id, decision, why, out);
                return matches!(decision, Decision::Allowed | Decision::AllowedForSession);
            }
        }
        false
    }

    pub(super) fn carry_out(&mut self, id: RequestId, decision: Decision, reason: Option<&str>, out: &mut Effects) {
        self.calls.note(id, decision, out);
        let words = match (decision, reason) {
            (Decision::Allowed | Decision::AllowedForSession, _) => return self.calls.send(id, out),
            (Decision::Denied | Decision::Unattended, Some(words)) => words.into(),
            (Decision::Withdrawn, _) => "was not sent: it needs approval, and its cell has failed".into(),
            (Decision::Unattended, None) => "needed approval, and there was nobody to ask".into(),
            (_, reason) => format!("was refused by the user{}", quoted_reason(reason)),
        };
        let name = self.calls.target(id).map(Target::name).unwrap_or_default();
        self.calls.fail(id, format!("{name} {words}"), out);
    }

    pub fn ask_form(&mut self, Elicitation { server, params, answer }: Elicitation, out: &mut Effects) {
        let cell = self.calls.origin().map_or(0, |origin| origin.cell);
        self.approvals.ask(cell, Subject::Form { server, params }, Purpose::Form(answer), out);
    }

    pub fn fill(&mut self, question: u64, content: Option<Value>, judge: Judge, out: &mut Effects) {
        let content = match content {
            Some(content) if self.approvals.request_of(question).is_none() => content,
            _ => return self.close_question(question, Decision::Refused, None, judge, out),
        };
        let is_password = self
            .questions()
            .any(|open| open.id == question && matches!(open.about, Subject::Input { is_password: true, .. }));
        if is_password && let Some(password) = content.as_str() {
            secrets::remember_one(password);
        }
        match self.approvals.close(question, out) {
            Some(Purpose::Form(answer)) => drop(answer.send(content)),
            Some(Purpose::Input(id)) => self.answered(id, record::plain(content), out),
            _ => {}
        }
    }

    /// Ends the questions that a new grant has answered, and those that nobody can answer.
    pub fn review(&mut self, has_screen: bool, asker: impl Fn(CellId) -> AskTarget, judge: Judge, out: &mut Effects) {
        let held = judge.grants().held();
        if !Arc::ptr_eq(&held, &self.judged_under) {
            self.judged_under = held;
            self.judge_again(judge, out);
        }
        for question in self.approvals.review(has_screen, asker, out) {
            self.close_question(question, Decision::Unattended, None, judge, out);
        }
    }

    fn judge_again(&mut self, judge: Judge, out: &mut Effects) {
        let waiting: Vec<_> = self.approvals.requests_for_grants().collect();
        for (id, question) in waiting {
            match self.ruling_on(id, judge) {
                Some(Ruling::Ask { grant: Some(_), .. }) => {}
                Some(Ruling::Send) => self.close_question(question, Decision::AllowedForSession, None, judge, out),
                // A rule has come since, against which a grant does nothing.
                _ => {
                    self.approvals.close(question, out);
                    self.send_or_ask(id, judge, out);
                }
            }
        }
    }
}
