//! What the session's cells are granted, and the checks that wait for the person's answer. `connections` records the
//! connections that the grants let through.

mod closed_files;
pub mod connections;
mod values;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use connections::Connections;
use globset::{GlobBuilder, GlobMatcher};
use tokio::time::Instant;
use values::ValueQuestions;

use super::calls::approvals::{Approvals, Purpose};
use super::calls::open::{Mode, Origin};
use super::calls::requests::quoted_reason;
use super::effects::{Effects, PeerId, Work};
use super::replies::AskTarget;
use super::resume::record::Record;
use crate::config::Settings;
use crate::grants::{
    GrantChange, GrantCheck, GrantMessage, Ledger, Refusal, Remedy, RequiredGrants, Snapshot, TypedValue, covers,
    service_advice,
};
use crate::protocol::{
    CellId, Decision, Event, Failure, FileAccess, Grant, GrantScope, HeldGrant, Notice, Question, Subject,
};
use crate::tools::Risk;

/// Clear of the ids of approvals.
const FIRST_QUESTION: u64 = 1 << 48;
const MAX_WARNINGS: usize = 10;

struct Waiting {
    need: GrantCheck,
    cell: CellId,
    was_asked: bool,
}

#[derive(Default)]
pub struct Grants {
    ledger: Ledger,
    remedy: Remedy,
    held: Arc<[HeldGrant]>,
    /// The tool grants among them, compiled at first need.
    tool_globs: OnceCell<Vec<GlobMatcher>>,
    /// As the journal has them.
    recorded: Arc<[HeldGrant]>,
    origin: Option<Origin>,
    /// All that each service which has joined may use. A cell can outlast its peer, so these stay.
    ceilings: BTreeMap<PeerId, Vec<Grant>>,
    is_service_cell: bool,
    waiting: Vec<Waiting>,
    approvals: Approvals,
    /// In this cell, so that a library's retries do not ask again.
    refused: BTreeMap<Grant, Refusal>,
    holds: BTreeMap<u64, String>,
    connections: Connections,
    values: ValueQuestions,
    /// The names that the sandbox has been given, with their grants.
    variables: Vec<Grant>,
    has_new_variables: bool,
    /// For the next reply, since a library may swallow the error or hide its words.
    warnings: Vec<String>,
    has_explained_closed_files: bool,
}

impl Grants {
    pub fn new(settings: &Settings) -> Self {
        let ledger = Ledger::new(&settings.grants);
        let approvals = Approvals::numbered_from(FIRST_QUESTION);
        Self { held: ledger.held().into(), ledger, approvals, remedy: Remedy::new(settings), ..Self::default() }
    }

    pub fn held(&self) -> Arc<[HeldGrant]> {
        self.held.clone()
    }

    pub fn files(&self) -> FileAccess {
        self.ledger.files()
    }

    pub fn has_git(&self) -> bool {
        self.held.iter().any(|held| held.grant == Grant::Git)
    }

    /// Whether a grant lets an agent's code make a call with this risk.
    pub fn accept(&self, risk: &Risk) -> bool {
        let compile = |held: &HeldGrant| match &held.grant {
            Grant::Tool(glob) => Some(GlobBuilder::new(glob).case_insensitive(true).build().ok()?.compile_matcher()),
            _ => None,
        };
        let globs = self.tool_globs.get_or_init(|| self.held.iter().filter_map(compile).collect());
        globs.iter().any(|glob| risk.is_accepted_by(glob))
    }

    /// To the cell that runs now.
    pub fn can_be_given(&self, grant: &Grant) -> bool {
        self.ledger.can_be_given(grant) && !self.is_service_cell
    }

    pub fn advice(&self, grant: &Grant) -> String {
        let grants = std::slice::from_ref(grant);
        if self.is_service_cell { service_advice(grants) } else { self.remedy.advice(grants) }
    }

    pub fn admit(&mut self, peer: PeerId, ceiling: Option<Vec<Grant>>) {
        // The service's own sessions hold no more than it does.
        if let Some(ceiling) = ceiling
            && !self.ledger.is_final()
        {
            self.ceilings.insert(peer, ceiling);
        }
    }

    /// Before a cell of this peer. Cells share one sandbox, so a service's cannot be given less than the others.
    pub fn check_peer_grants(&mut self, peer: PeerId) -> Result<()> {
        let ceiling = self.ceilings.get(&peer);
        self.is_service_cell = ceiling.is_some();
        let is_beyond = |grant: &&Grant| ceiling.is_some_and(|ceiling| !ceiling.iter().any(|own| covers(own, grant)));
        let beyond: Vec<_> = self.held.iter().map(|held| &held.grant).filter(is_beyond).cloned().collect();
        ensure!(
            beyond.is_empty(),
            "Not run: this session has grants that the service lacks. {}",
            service_advice(&beyond)
        );
        Ok(())
    }

    /// Once, after a cell that seems to look for the workspace's files and cannot see them.
    pub fn explain_closed_files(&mut self, source: &str) {
        if self.files() != FileAccess::None
            || self.has_explained_closed_files
            || !closed_files::lists_working_folder(source)
        {
            return;
        }
        self.has_explained_closed_files = true;
        let grant = Grant::Files(FileAccess::Read);
        let remedy = if self.can_be_given(&grant) {
            "Ask for them with `runtime.allow(\"files\")`, or run `sandbook allow files read`.".into()
        } else {
            self.advice(&grant)
        };
        self.add_warning(format!("That is the sandbox's own folder: the workspace's files need a grant. {remedy}"));
    }

    pub fn begin_cell(&mut self, origin: Origin, out: &mut Effects) {
        self.origin = Some(origin);
        self.refused.clear();
        for name in lacking_values(&self.held(), &self.ledger) {
            if self.values.should_report(name) {
                self.add_warning(self.ledger.why_no_value(name));
            }
        }
        self.record(out);
    }

    /// Gives what went wrong with grants and connections since the last cell ended, unless the failure says it.
    pub fn end_cell(&mut self, failure: Option<&Failure>, out: &mut Effects) -> Vec<String> {
        let cell = self.origin.map(|origin| origin.cell);
        let withdrawn: Vec<_> =
            self.waiting.extract_if(.., |waiting| failure.is_some() && Some(waiting.cell) == cell).collect();
        for waiting in withdrawn {
            self.refuse(waiting.need, &Refusal::Withdrawn, out);
        }
        for failure in self.connections.report(out) {
            self.add_warning(failure);
        }
        self.warnings
            .drain(..)
            .filter(|warning| failure.is_none_or(|failure| !failure.text.contains(warning)))
            .collect()
    }

    pub fn handle_message(&mut self, message: GrantMessage, record: Option<&mut Record>, out: &mut Effects) {
        match message {
            GrantMessage::Stored { snapshot, once, complaint } => {
                self.apply_snapshot(snapshot, out);
                for grant in once {
                    self.ledger.give_once(grant);
                }
                self.publish(out);
                if let Some(complaint) = complaint {
                    out.tell_screens(Notice::Message(complaint.clone()));
                    self.add_warning(complaint);
                }
            }
            GrantMessage::Needed(need) => match (self.origin, &need.wanted) {
                (Some(origin), RequiredGrants::AnyOf(_, log)) if origin.mode != Mode::Live => {
                    let _ = need.answer.send(Err(connections::recorded_failure(log, origin, record)));
                }
                (Some(Origin { cell, .. }), wanted) => {
                    for name in wanted.grants().iter().filter_map(Grant::variable) {
                        self.values.ask_again(name);
                    }
                    self.waiting.push(Waiting { need, cell, was_asked: false })
                }
                (None, _) => drop(need.answer.send(Err("Grants can be used only once a cell has run.".into()))),
            },
            GrantMessage::Listed(answer) => drop(answer.send(self.held())),
            GrantMessage::Holding { hold, line: Some(line) } => drop(self.holds.insert(hold, line)),
            GrantMessage::Holding { hold, line: None } => drop(self.holds.remove(&hold)),
            GrantMessage::Began(log) => {
                if let Some(origin) = self.origin {
                    self.connections.begin(log, origin, out);
                }
            }
            GrantMessage::Ended(log) => {
                // A library's own timeout runs on while the person is asked.
                self.withdraw_abandoned(out);
                if let Some(failure) = self.connections.end(&log, out) {
                    self.add_warning(failure);
                }
            }
            GrantMessage::Warning(warning) => self.add_warning(warning),
        }
    }

    pub fn apply_snapshot(&mut self, snapshot: Snapshot, out: &mut Effects) {
        if let Some(damage) = self.ledger.take_in(snapshot) {
            let words = format!("Remembered grants do not apply: {damage}. `sandbook doctor` says more.");
            out.tell_screens(Notice::Message(words.clone()));
            self.add_warning(words);
        }
        self.publish(out);
    }

    fn publish(&mut self, out: &mut Effects) {
        let held = self.ledger.held();
        if held != *self.held {
            self.held = held.into();
            self.tool_globs.take();
            self.connections.enforce(|grant| self.ledger.gives(grant));
            self.record(out);
        }
        let has_value = |grant: &&Grant| grant.variable().is_some_and(|name| !self.ledger.lacks_value(name));
        let variables: Vec<_> = self.held.iter().map(|held| &held.grant).filter(has_value).cloned().collect();
        self.has_new_variables |= variables != self.variables;
        self.variables = variables;
    }

    /// Whether the sandbox's variables have changed since this was last asked.
    pub fn take_new_variables(&mut self) -> bool {
        std::mem::take(&mut self.has_new_variables)
    }

    /// Does nothing if the question is not about a value. `None` declines.
    pub fn fill(&mut self, question: u64, value: Option<&str>, out: &mut Effects) {
        match (self.values.asked_in(question), value.map(str::trim)) {
            (Some(name), Some(value)) if !value.is_empty() && !value.contains('\0') => {
                out.work(Work::Grants(GrantChange::Value(name, TypedValue(value.into()))))
            }
            _ => self.values.decline(question),
        }
    }

    /// Only once something runs, so that a session in which nothing happened leaves no journal.
    fn record(&mut self, out: &mut Effects) {
        if self.origin.is_some() && self.recorded != self.held {
            self.recorded = self.held();
            out.emit(Event::Granted { held: self.held.to_vec() });
        }
    }

    fn add_warning(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn allow(&mut self, grants: Vec<Grant>, remember: bool, out: &mut Effects) -> Result<()> {
        ensure!(grants.iter().all(|grant| self.ledger.can_be_given(grant)), "{}", self.remedy.advice(&grants));
        out.work(Work::Grants(if remember { GrantChange::Remember(grants) } else { GrantChange::Once(grants) }));
        Ok(())
    }

    pub fn revoke(&mut self, grant: Grant, out: &mut Effects) -> Result<()> {
        self.ledger.take_back(&grant);
        self.publish(out);
        let is_set = self.ledger.giver_of(&grant).is_some_and(|held| held.scope == GrantScope::Setting);
        let complaint = format!("A setting grants {grant}, so it stays until sandbook starts without that.");
        out.work(Work::Grants(GrantChange::Revoke(grant)));
        ensure!(!is_set, complaint);
        Ok(())
    }

    pub fn questions(&self) -> impl Iterator<Item = &Question> {
        self.approvals.questions().chain(self.values.questions())
    }

    fn asked_in(&self, id: u64) -> Vec<Grant> {
        match self.questions().find(|question| question.id == id) {
            Some(Question { about: Subject::Grant { grants }, .. }) => grants.clone(),
            _ => Vec::new(),
        }
    }

    /// Does nothing if the question is not about a grant.
    pub fn decide(&mut self, question: u64, decision: Decision, reason: Option<&str>, out: &mut Effects) {
        self.values.decline(question);
        let grants = self.asked_in(question);
        let refusal = match decision {
            _ if grants.is_empty() => return,
            Decision::Allowed | Decision::AllowedForSession => {
                return out.work(Work::Grants(GrantChange::Once(grants)));
            }
            Decision::Unattended => Refusal::Unattended,
            _ => Refusal::ByPerson(quoted_reason(reason)),
        };
        self.approvals.close(question, out);
        let ledger = &self.ledger;
        let answered: Vec<_> =
            self.waiting.extract_if(.., |waiting| missing(&waiting.need, ledger) == grants).collect();
        for waiting in answered {
            self.refuse(waiting.need, &refusal, out);
        }
        if refusal != Refusal::Unattended {
            self.refused.extend(grants.into_iter().map(|grant| (grant, refusal.clone())));
        }
    }

    /// Answers the needs that can be, and sees that somebody is asked about the others.
    pub fn review(&mut self, has_screen: bool, asker: impl Fn(CellId) -> AskTarget, out: &mut Effects) {
        self.withdraw_abandoned(out);
        let mut to_ask = BTreeMap::new();
        for waiting in std::mem::take(&mut self.waiting) {
            let missing = missing(&waiting.need, &self.ledger);
            let is_impossible = !missing.iter().all(|grant| self.ledger.can_be_given(grant));
            let refusal = missing.iter().find_map(|grant| self.refused.get(grant)).cloned();
            match refusal.or(is_impossible.then_some(Refusal::Unattended)) {
                Some(refusal) => self.refuse(waiting.need, &refusal, out),
                None if missing.is_empty() => self.satisfy_once_valued(waiting, has_screen, out),
                None => {
                    to_ask.entry(missing).or_insert(waiting.cell);
                    self.waiting.push(Waiting { was_asked: true, ..waiting });
                }
            }
        }
        let lacking = if has_screen { lacking_values(&self.held, &self.ledger) } else { BTreeSet::new() };
        self.values.review(lacking, self.origin.map(|origin| origin.cell).unwrap_or_default(), out);
        for id in self.approvals.questions().map(|question| question.id).collect::<Vec<_>>() {
            if to_ask.remove(&self.asked_in(id)).is_none() {
                self.approvals.close(id, out);
            }
        }
        for (grants, cell) in to_ask {
            self.approvals.ask(cell, Subject::Grant { grants }, Purpose::Grant, out);
        }
        // A service's client is not the user.
        let asker = |cell| if self.is_service_cell { AskTarget::Nobody } else { asker(cell) };
        for id in self.approvals.review(has_screen, asker, out) {
            self.decide(id, Decision::Unattended, None, out);
        }
    }

    pub fn question_ids(&self) -> Vec<u64> {
        self.questions().map(|question| question.id).collect()
    }

    fn withdraw_abandoned(&mut self, out: &mut Effects) {
        let abandoned: Vec<_> = self.waiting.extract_if(.., |waiting| waiting.need.answer.is_closed()).collect();
        for waiting in abandoned.into_iter().filter(|waiting| waiting.was_asked) {
            self.refuse(waiting.need, &Refusal::Withdrawn, out);
        }
    }

    /// A variable's grant is of no use without its value, so the need waits while a screen asks for that.
    fn satisfy_once_valued(&mut self, waiting: Waiting, has_screen: bool, out: &mut Effects) {
        let mut names = waiting.need.wanted.grants().iter().filter_map(Grant::variable);
        match names.find(|name| self.ledger.lacks_value(name)).map(str::to_owned) {
            None => self.satisfy(waiting, out),
            Some(name) if has_screen && !self.values.is_declined(&name) => self.waiting.push(waiting),
            Some(name) => drop(waiting.need.answer.send(Err(self.ledger.why_no_value(&name)))),
        }
    }

    fn satisfy(&mut self, Waiting { need, was_asked, .. }: Waiting, out: &mut Effects) {
        let held: Vec<_> = need.wanted.grants().iter().filter(|grant| self.ledger.gives(grant)).cloned().collect();
        if let RequiredGrants::AnyOf(any_of, log) = need.wanted {
            self.connections.require(&log, any_of);
            if was_asked {
                self.connections.note(&log, Decision::AllowedForSession, out);
            }
        }
        let _ = need.answer.send(Ok(held));
    }

    fn refuse(&mut self, need: GrantCheck, refusal: &Refusal, out: &mut Effects) {
        let words = self.remedy.refusal(&missing(&need, &self.ledger), refusal);
        if let RequiredGrants::AnyOf(_, log) = &need.wanted {
            let decision = match refusal {
                Refusal::Unattended => Decision::Unattended,
                Refusal::ByPerson(_) => Decision::Refused,
                Refusal::Withdrawn => Decision::Withdrawn,
            };
            self.connections.note(log, decision, out);
            if decision == Decision::Withdrawn {
                log.fail(words.clone());
            }
        }
        let _ = need.answer.send(Err(words));
    }

    pub fn leave(&mut self, peer: PeerId) {
        self.approvals.leave(peer);
    }

    /// What the running cell's clock stands for.
    pub fn waiting_for(&self) -> Option<String> {
        self.waiting.first().map(|_| "the person's answer".into()).or_else(|| self.holds.values().next().cloned())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.approvals.next_deadline()
    }
}

fn lacking_values<'a>(held: &'a [HeldGrant], ledger: &Ledger) -> BTreeSet<&'a str> {
    held.iter().filter_map(|held| held.grant.variable()).filter(|name| ledger.lacks_value(name)).collect()
}

/// What the person would be asked for.
fn missing(need: &GrantCheck, ledger: &Ledger) -> Vec<Grant> {
    match &need.wanted {
        RequiredGrants::All(grants) => grants.iter().filter(|grant| !ledger.gives(grant)).cloned().collect(),
        RequiredGrants::AnyOf(grants, _) if grants.iter().any(|grant| ledger.gives(grant)) => Vec::new(),
        RequiredGrants::AnyOf(grants, _) => grants.iter().take(1).cloned().collect(),
    }
}

#[cfg(test)]
mod tests;
