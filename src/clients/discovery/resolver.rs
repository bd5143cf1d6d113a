//! Weighs each entry against the others and the clients' lists: whether it is on, and which rules it has.

use std::collections::{BTreeSet, HashMap};

use super::candidate::Candidate;
use super::client_rules::{ClientRules, Subject};
use super::entry::is_disabled;
use super::rules::ToolRules;
use super::selection::Selection;
use super::spec::{Launch, Spec};
use super::unreadable::Unreadable;
use crate::clients::{CLIENTS, Client, Passing};
use crate::util::secrets;

/// What all the clients' settings say.
#[derive(Default)]
pub struct AllRules {
    /// Every client has an entry, under its id.
    pub by_client: HashMap<&'static str, ClientRules>,
    pub unreadable: Vec<Unreadable>,
}

impl AllRules {
    fn of(&self, client: &Client) -> &ClientRules {
        &self.by_client[client.id]
    }
}

pub struct Resolver<'a> {
    /// Every entry that counts, wanted or not: each may say something about another.
    entries: Vec<RuledEntry<'a>>,
    rules: &'a AllRules,
    /// With `--config`, the user has chosen the servers, whatever other clients have on or off.
    servers_were_chosen: bool,
}

struct RuledEntry<'a> {
    candidate: &'a Candidate,
    /// Where its own client switches it off.
    ban: Option<String>,
    rules: ToolRules,
}

impl<'a> Resolver<'a> {
    pub fn new(all: impl Iterator<Item = &'a Candidate>, rules: &'a AllRules, servers_were_chosen: bool) -> Self {
        let entries = all.filter(|candidate| candidate.counts()).map(|candidate| RuledEntry::of(candidate, rules));
        Self { entries: entries.collect(), rules, servers_were_chosen }
    }

    pub fn select(&self, wanted: &'a [Candidate], selection: &mut Selection<'_>) {
        // What is not trusted comes last, so that it takes no name.
        let (counting, untrusted): (Vec<_>, Vec<_>) = wanted.iter().partition(|candidate| candidate.counts());
        for candidate in counting.into_iter().chain(untrusted) {
            let own = RuledEntry::of(candidate, self.rules);
            match &candidate.spec {
                _ if is_disabled(&candidate.listed.entry) => selection.skip(candidate, "disabled".into()),
                Ok(spec) if candidate.is_sandbook() => {
                    let ban = own.ban.or_else(|| own.rules.switched_off("run_python").map(Into::into));
                    selection.add_installed(candidate, spec, own.rules, ban);
                }
                _ if candidate.is_zed_extension() => {
                    selection.skip(candidate, "only Zed can start its extensions".into())
                }
                spec => match (own.ban.clone().or_else(|| self.ban_from_elsewhere(candidate)), spec) {
                    (Some(ban), _) => selection.skip(candidate, format!("disabled by {ban}")),
                    (None, Err(error)) => selection.skip_broken(candidate, error),
                    (None, Ok(spec)) => selection.add(
                        candidate,
                        self.completed(own, spec.clone()),
                        self.unreadable_rules(candidate, spec),
                    ),
                },
            }
        }
    }

    /// The other clients whose lists may mean this server by its name, as they have no server of that name.
    fn as_seen_elsewhere(&self, candidate: &'a Candidate) -> impl Iterator<Item = Subject<'a>> {
        let has_namesake = |subject: &Subject<'_>| {
            let mut origins = self.entries.iter().map(|entry| &entry.candidate.listed.origin);
            origins.any(|(client, name)| *client == subject.client && name == subject.name)
        };
        let others = CLIENTS
            .iter()
            .filter(|&client| client != candidate.listed.origin.0 && self.rules.of(client).restricts_anything());
        others.map(|client| candidate.as_seen_by(client)).filter(move |subject| !has_namesake(subject))
    }

    /// Other entries for this very server. Equal entries under two names in one client are two servers on purpose.
    fn duplicates(&self, candidate: &'a Candidate) -> impl Iterator<Item = &RuledEntry<'a>> {
        self.entries.iter().filter(move |entry| {
            let theirs = &entry.candidate.listed.origin;
            let ours = &candidate.listed.origin;
            is_same_server(entry.candidate, candidate) && (theirs.0 != ours.0 || theirs.1 == ours.1)
        })
    }

    fn ban_from_elsewhere(&self, candidate: &'a Candidate) -> Option<String> {
        let by_name = self.as_seen_elsewhere(candidate).find_map(|subject| {
            let rules = self.rules.of(subject.client);
            let ban = if self.servers_were_chosen { None } else { rules.server_ban(&subject) };
            ban.or_else(|| rules.ban_of_all_tools(&subject))
        });
        let runs_by_another_entry = |banned: &RuledEntry<'_>| {
            let (client, name) = &banned.candidate.listed.origin;
            self.entries.iter().any(|other| {
                let origin = &other.candidate.listed.origin;
                let is_on = other.ban.is_none() && is_same_server(other.candidate, banned.candidate);
                let is_exclusive = self.rules.of(client).is_exclusive(&other.candidate.listed.source.path);
                is_on && origin.0 == *client && (origin.1 != *name || is_exclusive)
            })
        };
        let duplicates =
            self.duplicates(candidate).filter(|duplicate| duplicate.ban.is_some() && !self.servers_were_chosen);
        by_name.or_else(|| {
            duplicates.filter(|duplicate| !runs_by_another_entry(duplicate)).find_map(|duplicate| duplicate.ban.clone())
        })
    }

    fn completed(&self, own: RuledEntry<'a>, mut spec: Spec) -> Spec {
        let candidate = own.candidate;
        spec.rules = own.rules;
        for subject in self.as_seen_elsewhere(candidate) {
            spec.rules.add_restrictions_of(&self.rules.of(subject.client).tool_rules(&subject));
        }
        for entry in self.sharing_rules(candidate, &spec.launch) {
            spec.rules.add_restrictions_of(&entry.rules);
        }
        // A workspace could give the user's server a second name, which the user has allowed for another.
        for duplicate in self.duplicates(candidate).filter(|duplicate| !duplicate.candidate.listed.needs_trust) {
            spec.rules.add_allowances_of(&duplicate.rules);
        }
        spec.withheld.extend(self.secrets_of_others(candidate));
        spec
    }

    /// One program under one name, with another token in another client, must not be a way round a rule.
    fn sharing_rules(&self, candidate: &'a Candidate, launch: &Launch) -> impl Iterator<Item = &RuledEntry<'a>> {
        let namesakes = self.entries.iter().filter(move |entry| {
            entry.candidate.listed.origin.1 == candidate.listed.origin.1
                && entry.candidate.spec.as_ref().is_ok_and(|other| other.launch.is_same_program(launch))
        });
        self.duplicates(candidate).chain(namesakes)
    }

    fn unreadable_rules(&self, candidate: &'a Candidate, spec: &Spec) -> Option<String> {
        let others = self.sharing_rules(candidate, &spec.launch).map(|entry| entry.candidate);
        let file = [candidate].into_iter().chain(others).find_map(|candidate| {
            self.rules.unreadable.iter().find(|file| file.may_govern(&candidate.as_seen_by(file.client)))
        })?;
        Some(file.message.clone())
    }

    /// `install` has the client pass every server's variables to sandbook. A server whose client kept the others'
    /// tokens from it must not gain them so.
    fn secrets_of_others(&self, candidate: &'a Candidate) -> BTreeSet<String> {
        let entries: Vec<_> =
            self.duplicates(candidate).map(|duplicate| duplicate.candidate).chain([candidate]).collect();
        let strips = |client: &Client| client.passing != Passing::All;
        if !entries.iter().all(|entry| strips(entry.listed.origin.0)) {
            return BTreeSet::new();
        }
        let named = self.entries.iter().flat_map(|entry| &entry.candidate.variables);
        let is_its_own = |name: &String| entries.iter().any(|entry| entry.variables.contains(name));
        named.filter(|name| secrets::is_secret_name(name) && !is_its_own(name)).cloned().collect()
    }
}

fn is_same_server(one: &Candidate, other: &Candidate) -> bool {
    matches!((&one.spec, &other.spec), (Ok(one), Ok(other)) if one.is_same_server(other))
}

impl<'a> RuledEntry<'a> {
    fn of(candidate: &'a Candidate, all: &AllRules) -> Self {
        let listed = &candidate.listed;
        let subject = candidate.as_seen_by(listed.origin.0);
        let of_client = all.of(subject.client);
        let mut rules = candidate.spec.as_ref().map(|spec| spec.rules.clone()).unwrap_or_default();
        let in_settings = of_client.tool_rules(&subject);
        rules.add_restrictions_of(&in_settings);
        rules.add_allowances_of(&in_settings);
        let in_entry = is_disabled(&listed.entry).then(|| format!("its entry in {}", listed.source.shown));
        let ban = in_entry.or_else(|| of_client.server_ban(&subject)).or_else(|| of_client.ban_of_all_tools(&subject));
        Self { candidate, ban, rules }
    }
}
