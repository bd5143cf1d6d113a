//! The way of a cell's request. Every call is counted, judged and recorded here, however it was made.

mod decisions;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::approvals::{Approvals, Purpose};
use super::authorship::Authorship;
use super::judge::{Judge, Ruling};
use super::lookups::Lookups;
use super::open::{Calls, Mode, Origin, Target};
use crate::protocol::{
    Answer, CallRequest, CellRequest, Decision, Event, HeldGrant, PackageRequest, Question, Request, StoreRequest,
    Subject,
};
use crate::session::state::effects::{Command, Effects, Job, PeerId, RequestId, Work};
use crate::session::state::resume::record::{self, Record};
use crate::util::text;

const MAX_REASON: usize = 2000;

#[derive(Default)]
pub struct Requests {
    calls: Calls,
    approvals: Approvals,
    authorship: Authorship,
    /// The grants under which the waiting calls were last judged.
    judged_under: Arc<[HeldGrant]>,
    lookups: Lookups,
    /// What each lookup under way goes on record as.
    lookup_keys: HashMap<RequestId, Arc<str>>,
    record: Option<Record>,
    is_cell_running: bool,
    /// Of calls that were allowed after their cell's reply.
    late_announcements: Vec<String>,
}

impl Requests {
    pub fn record(&mut self) -> Option<&mut Record> {
        self.record.as_mut()
    }

    pub fn set_record(&mut self, record: Option<Record>) {
        self.record = record;
    }

    pub fn authorship(&mut self) -> &mut Authorship {
        &mut self.authorship
    }

    pub fn begin_cell(&mut self, origin: Origin, most_calls: usize) {
        self.calls.begin_cell(origin, most_calls);
        self.lookups.begin_cell();
        self.approvals.forget_cells();
        self.is_cell_running = true;
    }

    /// Gives what the cell's reply must say of its calls.
    pub fn end_cell(&mut self, has_failed: bool, out: &mut Effects) -> Vec<String> {
        self.is_cell_running = false;
        if !has_failed {
            let cell = self.calls.origin().map(|origin| origin.cell);
            let waiting = self.approvals.questions().filter(|question| Some(question.cell) == cell).count();
            if waiting == 0 {
                return Vec::new();
            }
            return vec![format!("[Not sent yet, and waiting for the person: {}.]", text::counted(waiting, "call"))];
        }
        self.withdraw(out);
        let sent = self.calls.sent().map(|calls| format!("These calls were sent: {calls}."));
        let withdrawn =
            self.calls.withdrawn().map(|calls| format!("These waited for approval, and were not: {calls}."));
        let nothing = withdrawn.as_ref().map(|_| "No calls were sent.".to_owned());
        sent.or(nothing).into_iter().chain(withdrawn).collect()
    }

    /// The last cell has failed, so nobody is asked on its behalf any more.
    fn withdraw(&mut self, out: &mut Effects) {
        let open: HashSet<_> = self.calls.fail_cell().into_iter().collect();
        let waiting: Vec<_> = self.approvals.requests().filter(|(request, _)| open.contains(request)).collect();
        for (request, question) in waiting {
            self.approvals.close(question, out);
            self.carry_out(request, Decision::Withdrawn, None, out);
        }
    }

    pub fn receive(&mut self, id: RequestId, bytes: usize, request: Request, out: &mut Effects) {
        let origin = match self.calls.admit(id, bytes) {
            Ok(origin) => origin,
            Err(error) => return out.command(Command::Answer(id, Answer::Error(error.to_string()))),
        };
        if let Request::Call(call) = request {
            return self.call(id, origin, call, out);
        }
        if let Request::Cell(CellRequest::Failing {}) = request {
            self.withdraw(out);
            return self.calls.end(id, record::plain(Value::Null), out);
        }
        if let Request::Package(request) = request {
            return self.package(id, origin, request, out);
        }
        // No record has a password, so even a resume asks for it.
        if let Request::Cell(CellRequest::Input { prompt, is_password: true }) = &request {
            return self.ask_for_input(id, origin, prompt, true, out);
        }
        if let Some(answer) = self.recorded(origin, &request) {
            return self.calls.end(id, answer, out);
        }
        let key = record::lookup_key(&request);
        let job = match request {
            Request::Lookup(request) => Job::LookUp(request),
            Request::Store(mut request) => {
                if let StoreRequest::SaveTool { source, .. } = &mut request {
                    self.authorship.sign(source);
                }
                Job::Store(request)
            }
            Request::Grant(request) => Job::Grant(request),
            Request::Notebook(request) => Job::Notebook { request, author: self.authorship.author().into() },
            Request::Cell(CellRequest::Output { cell, start, limit }) => Job::ReadOutput { number: cell, start, limit },
            Request::Cell(CellRequest::Input { prompt, .. }) => {
                self.lookup_keys.insert(id, key);
                return self.ask_for_input(id, origin, &prompt, false, out);
            }
            Request::Call(_) | Request::Cell(_) | Request::Package(_) => {
                return self.calls.end(id, record::plain(Value::Null), out);
            }
        };
        self.lookup_keys.insert(id, key);
        out.work(Work::Start(id, job));
    }

    fn ask_for_input(&mut self, id: RequestId, origin: Origin, prompt: &str, is_password: bool, out: &mut Effects) {
        let about = Subject::Input { prompt: text::shorten(prompt, MAX_REASON), is_password };
        self.approvals.ask(origin.cell, about, Purpose::Input(id), out);
    }

    /// A record cannot stand in for a package, so a run from it installs what is missing. Only a failure is recalled.
    fn package(&mut self, id: RequestId, origin: Origin, mut request: PackageRequest, out: &mut Effects) {
        if let PackageRequest::Install(install_request) = &mut request {
            install_request.upgrade &= origin.mode == Mode::Live;
            let install = Request::Package(request.clone());
            if origin.mode != Mode::Live
                && let Some(record) = &mut self.record
                && let Some(failure @ Answer::Error(_)) = record.lookup(origin.cell, &install)
            {
                return self.calls.end(id, failure, out);
            }
            self.lookup_keys.insert(id, record::lookup_key(&install));
        }
        out.work(Work::Start(id, Job::Package(request)));
    }

    fn call(&mut self, id: RequestId, origin: Origin, request: CallRequest, out: &mut Effects) {
        if let Err(error) = self.calls.count() {
            return self.calls.fail(id, error.to_string(), out);
        }
        let is_tool = matches!(request, CallRequest::Call(_));
        let call = request.into_call();
        if origin.mode == Mode::Live {
            return out.work(Work::Start(id, Job::Resolve { call: call.into(), is_tool }));
        }
        let answer = self.record.as_mut().and_then(|record| record.call(origin.cell, &call)).unwrap_or_else(|| {
            let arguments = text::shorten(&json!([call.args, call.kwargs]).to_string(), 500);
            let remedy = if origin.mode == Mode::Replayed { "Replay live to make it" } else { "It was not sent" };
            Answer::Error(format!(
                "the call {}.{} with {arguments} is not in the record. {remedy}.",
                call.server, call.tool
            ))
        });
        self.calls.record_call(id, record::unresolved(&call), out);
        self.calls.end(id, answer, out);
    }

    /// Answers from the record if there is one. Even a live replay changes nothing that is stored.
    fn recorded(&mut self, origin: Origin, request: &Request) -> Option<Answer> {
        let is_live = origin.mode == Mode::Live;
        if is_live && matches!(request, Request::Lookup(_)) {
            return None;
        }
        let answer = self.record.as_mut().and_then(|record| record.lookup(origin.cell, request));
        if is_live || answer.is_some() {
            return answer;
        }
        Some(Answer::Error(format!("{} is not in the record", record::lookup_key(request))))
    }

    pub fn resolved(&mut self, id: RequestId, target: Target, error: Option<String>, judge: Judge, out: &mut Effects) {
        self.calls.record_call(id, target, out);
        match error {
            Some(error) => self.calls.fail(id, error, out),
            None => self.send_or_ask(id, judge, out),
        }
    }

    fn ruling_on(&self, id: RequestId, judge: Judge) -> Option<Ruling> {
        Some(judge.rule_on(self.calls.target(id)?, self.authorship.has_agents_code()))
    }

    fn send_or_ask(&mut self, id: RequestId, judge: Judge, out: &mut Effects) {
        let Some((target, origin)) = self.calls.target(id).zip(self.calls.origin_of(id)) else { return };
        let (reason, grant) = match judge.rule_on(target, self.authorship.has_agents_code()) {
            Ruling::Send => return self.calls.send(id, out),
            Ruling::Deny(rule) => return self.carry_out(id, Decision::Denied, Some(&rule), out),
            Ruling::Ask { reason, grant, .. } => (reason, grant),
        };
        let call = target.name();
        if let Some((decision, reason)) = self.approvals.standing(origin.number, &call) {
            self.apply(id, decision, reason.as_deref(), judge, out);
        } else if self.calls.has_lost_its_cell(id) {
            self.carry_out(id, Decision::Withdrawn, None, out);
        } else {
            let about = Subject::Approval { call, arguments: target.arguments.to_string(), reason, grant };
            self.approvals.ask(origin.cell, about, Purpose::Request(id), out);
        }
    }

    pub fn answered(&mut self, id: RequestId, answer: Answer, out: &mut Effects) {
        let lookup = self.lookup_keys.remove(&id).and_then(|key| self.lookups.note(key, &answer));
        self.calls.end(id, answer, out);
        if let Some((lookup, origin)) = lookup.zip(self.calls.origin().filter(|origin| origin.mode != Mode::Resumed)) {
            out.emit(Event::LookedUp { cell: origin.cell, lookup });
        }
    }

    /// Gives up requests, which cancels them at their servers.
    pub fn abandon(&mut self, ids: Vec<RequestId>, out: &mut Effects) {
        let questions: HashMap<_, _> = self.approvals.requests().chain(self.approvals.inputs()).collect();
        for id in ids {
            if let Some(&question) = questions.get(&id) {
                self.approvals.close(question, out);
            }
            self.lookup_keys.remove(&id);
            self.calls.fail(id, "the call was cancelled".into(), out);
        }
    }

    pub fn abandon_last_cells(&mut self, out: &mut Effects) {
        self.withdraw(out);
        self.abandon(self.calls.of_last_cell(), out);
    }

    pub fn abandon_all(&mut self, out: &mut Effects) {
        self.abandon(self.calls.all(), out);
    }

    /// A server that waits for a form could not otherwise be interrupted.
    pub fn decline_forms(&mut self, out: &mut Effects) {
        let is_form = |question: &&Question| matches!(question.about, Subject::Form { .. });
        let forms: Vec<_> = self.questions().filter(is_form).map(|question| question.id).collect();
        for form in forms {
            self.approvals.close(form, out);
        }
    }

    pub fn leave(&mut self, peer: PeerId) {
        self.approvals.leave(peer);
    }

    pub fn ask_again(&mut self, is_meant: impl Fn(&str) -> bool) {
        self.approvals.ask_again(is_meant);
    }

    pub fn allowed_for_session(&self) -> Vec<String> {
        self.approvals.allowed_for_session().iter().cloned().collect()
    }

    pub fn questions(&self) -> impl Iterator<Item = &Question> {
        self.approvals.questions()
    }

    /// What the running cell's clock stands for.
    pub fn waiting_for(&self) -> Option<String> {
        self.questions().next().map(|_| "the person's answer".into())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.approvals.next_deadline()
    }

    pub fn take_late_announcements(&mut self) -> Vec<String> {
        std::mem::take(&mut self.late_announcements)
    }
}

/// To follow the words `refused by the user`.
pub fn quoted_reason(reason: Option<&str>) -> String {
    let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
    reason.map(|reason| format!(", who says: {}", text::shorten(reason, MAX_REASON))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::super::policy::Policy;
    use super::super::policy::tests::{DEFAULTS, rule};
    use super::*;
    use crate::protocol::{RuleKind, Rules, ToolCall};
    use crate::session::state::calls::open::tests::{origin, target};
    use crate::session::state::effects::Effect;
    use crate::session::state::grants::Grants;

    /// A cell that has gathered four writes, each of which waits for approval.
    fn with_four_writes(out: &mut Effects) -> (Requests, Policy) {
        let policy = Policy::new(Rules { calls: vec![rule(RuleKind::Ask, "s.*")], ..Rules::default() }, DEFAULTS);
        let mut requests = Requests::default();
        requests.begin_cell(origin(1), 10);
        for id in 1..=4 {
            write(&mut requests, id, &policy, out);
        }
        out.take();
        (requests, policy)
    }

    fn write(requests: &mut Requests, id: RequestId, policy: &Policy, out: &mut Effects) {
        requests.receive(id, 10, Request::Call(CallRequest::Call(ToolCall::default())), out);
        requests.resolved(id, target("write"), None, Judge::new(policy, &Grants::default()), out);
    }

    fn sent(out: &mut Effects) -> usize {
        out.take().iter().filter(|effect| matches!(effect, Effect::Work(Work::Start(_, Job::Send)))).count()
    }

    #[test]
    fn a_failed_cell_withdraws_its_prompts_and_opens_no_more() {
        let out = &mut Effects::default();
        let (mut requests, policy) = with_four_writes(out);
        requests.decide(1, Decision::Allowed, None, Judge::new(&policy, &Grants::default()), out);
        requests.decide(2, Decision::Refused, Some("not there"), Judge::new(&policy, &Grants::default()), out);
        let expected = ["These calls were sent: s.write.", "These waited for approval, and were not: s.write ×2."];
        assert_eq!(requests.end_cell(true, out), expected);
        requests.decide(3, Decision::Allowed, None, Judge::new(&policy, &Grants::default()), out);
        write(&mut requests, 5, &policy, out);
        assert_eq!((sent(out), requests.questions().count()), (1, 0));
    }

    #[test]
    fn calls_that_are_allowed_after_the_reply_become_news() {
        let out = &mut Effects::default();
        let (mut requests, policy) = with_four_writes(out);
        assert_eq!(requests.end_cell(false, out), ["[Not sent yet, and waiting for the person: 4 calls.]"]);
        requests.decide(1, Decision::AllowedForSession, None, Judge::new(&policy, &Grants::default()), out);
        assert_eq!((sent(out), requests.take_late_announcements().len()), (4, 4));
    }

    #[test]
    fn a_rule_that_comes_while_a_call_waits_still_stops_it() {
        let out = &mut Effects::default();
        let (mut requests, mut policy) = with_four_writes(out);
        policy.add(rule(RuleKind::Deny, "s.write")).unwrap();
        requests.decide(1, Decision::Allowed, None, Judge::new(&policy, &Grants::default()), out);
        assert_eq!(sent(out), 0);
    }
}
