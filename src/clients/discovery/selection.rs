//! The servers that come of the entries, and their names.

use std::collections::HashMap;

use super::accounts;
use super::candidate::Candidate;
use super::listing::Identity;
use super::rules::ToolRules;
use super::spec::{Installed, Spec};
use crate::clients::Client;
use crate::config::Paths;
use crate::protocol::Skipped;
use crate::util::python_syntax::spelling;
use crate::util::text;

pub struct Selection<'a> {
    pub specs: Vec<Spec>,
    pub skipped: Vec<Skipped>,
    pub installed: Vec<Installed>,
    /// The name that each entry was given. While a process runs, no name passes from one entry to another.
    pub names: HashMap<Identity, String>,
    pub unreadable_rules: HashMap<String, String>,
    /// The client that each of `specs` is from.
    origins: Vec<&'static Client>,
    paths: &'a Paths,
}

impl<'a> Selection<'a> {
    pub fn new(earlier_names: &HashMap<Identity, String>, entries: &[Candidate], paths: &'a Paths) -> Self {
        let still_listed = entries.iter().filter_map(|entry| earlier_names.get_key_value(&entry.listed.identity()));
        let names = still_listed.map(|(identity, name)| (identity.clone(), name.clone())).collect();
        Self {
            specs: Vec::new(),
            skipped: Vec::new(),
            installed: Vec::new(),
            names,
            unreadable_rules: HashMap::new(),
            origins: Vec::new(),
            paths,
        }
    }

    pub fn add_installed(&mut self, candidate: &Candidate, spec: &Spec, rules: ToolRules, banned_by: Option<String>) {
        let listed = &candidate.listed;
        self.skip(candidate, Skipped::OWN_ENTRY.into());
        if candidate.counts() {
            self.installed.push(Installed {
                client: listed.source.client,
                source: listed.source.shown.clone(),
                name: listed.name.clone(),
                entry: listed.entry.clone(),
                launch: spec.launch.clone(),
                rules,
                banned_by,
            });
        }
    }

    /// An entry that is not trusted must also keep clear of the names that Python spells alike.
    fn is_free_for(&self, candidate: &Candidate, name: &str) -> bool {
        let identity = candidate.listed.identity();
        let reserved = self.names.iter().filter(|(owner, _)| **owner != identity).map(|(_, name)| name);
        let mut names = self.specs.iter().flat_map(|spec| spec.aliases.iter().chain([&spec.name])).chain(reserved);
        !names.any(|other| other == name || (!candidate.counts() && spelling(other) == spelling(name)))
    }

    pub fn add(&mut self, candidate: &Candidate, mut spec: Spec, unreadable_rules: Option<String>) {
        let listed = &candidate.listed;
        let is_trusted = spec.is_trusted();
        let mut names = vec![spec.name.clone()];
        names.extend(listed.plugin.as_ref().map(|_| listed.origin.1.clone()));
        names.retain(|name| self.is_free_for(candidate, name));
        if let Some(index) = self.twin_of(candidate, &spec) {
            let twin = &mut self.specs[index];
            if is_trusted {
                twin.aliases.extend(names);
                twin.rules.add_restrictions_of(&spec.rules);
                if let Some(problem) = unreadable_rules {
                    self.unreadable_rules.entry(twin.name.clone()).or_insert(problem);
                }
                if twin.auth == Default::default() {
                    twin.auth = spec.auth;
                }
            }
            let reason = format!("the same server as {} in {}", twin.name, self.paths.display(&twin.source));
            return self.skipped.push(Skipped { is_twin: true, ..skipped(candidate, reason) });
        }
        let earlier = self.names.get(&listed.identity()).filter(|name| self.is_free_for(candidate, name)).cloned();
        if let Some(earlier) = earlier.filter(|name| *name != spec.name) {
            names.retain(|name| *name != spec.name);
            spec.renamed_from = Some(std::mem::replace(&mut spec.name, earlier));
        } else if !names.contains(&spec.name) {
            let owner = match &listed.plugin {
                Some(plugin) => &plugin.name,
                None if listed.needs_trust => "project",
                None => listed.origin.0.id,
            };
            let free =
                text::first_free(&format!("{}-{owner}", spec.name), '-', |name| self.is_free_for(candidate, name));
            spec.renamed_from = Some(std::mem::replace(&mut spec.name, free));
        }
        if is_trusted {
            self.names.insert(listed.identity(), spec.name.clone());
        }
        spec.aliases = names.into_iter().filter(|name| *name != spec.name).collect();
        self.unreadable_rules.extend(unreadable_rules.map(|problem| (spec.name.clone(), problem)));
        self.specs.push(spec);
        self.origins.push(listed.origin.0);
    }

    fn twin_of(&self, candidate: &Candidate, spec: &Spec) -> Option<usize> {
        let is_twin = |index: &usize| {
            let other = &self.specs[*index];
            let is_same = match candidate.listed.plugin {
                Some(_) => other.launch.is_same_program(&spec.launch),
                None => other.is_same_server(spec),
            };
            // One that would bring a name or a rule stays apart, waiting to be trusted.
            let may_join =
                spec.is_trusted() || (other.name == spec.name && other.rules.has_restrictions_of(&spec.rules));
            let in_one_client = self.origins[*index] == candidate.listed.origin.0;
            let in_one_file = in_one_client && other.source == spec.source;
            // A client signs in once for each name. Across clients, it takes a sign-in to each to tell them apart.
            let is_other_account = || {
                accounts::sign_in_url(spec).is_some_and(|url| {
                    let is_signed_in = |name: &str| accounts::token_file(&self.paths.state, url, name).exists();
                    (in_one_client && candidate.listed.plugin.is_none())
                        || (is_signed_in(&other.name) && is_signed_in(&spec.name))
                })
            };
            is_same && may_join && (other.name == spec.name || !(in_one_file || is_other_account()))
        };
        let mut twins = (0..self.specs.len()).filter(is_twin);
        twins.clone().find(|&index| self.specs[index].name == spec.name).or_else(|| twins.next())
    }

    pub fn skip(&mut self, candidate: &Candidate, reason: String) {
        self.skipped.push(skipped(candidate, reason));
    }

    pub fn skip_broken(&mut self, candidate: &Candidate, error: &anyhow::Error) {
        let reason = format!("line {}: {error:#}", candidate.listed.line());
        self.skipped.push(Skipped { broken: true, ..skipped(candidate, reason) });
    }
}

fn skipped(Candidate { listed, .. }: &Candidate, reason: String) -> Skipped {
    Skipped { name: listed.name.clone(), source: listed.source.shown.clone(), reason, broken: false, is_twin: false }
}
