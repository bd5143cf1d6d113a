//! Finds the servers in the files that people already have.
//!
//! Files are read (`reader`), their entries listed (`listing`) and expanded (`candidate`), and then weighed against
//! each other and against the clients' own lists (`resolver`, `client_rules`). What is left gets its name (`selection`).

pub mod accounts;
mod api_entry;
pub mod auth;
mod candidate;
mod client_rules;
mod denied_paths;
pub mod document;
pub mod entry;
mod expand;
mod hooks;
pub(super) mod listing;
mod reader;
pub mod receipt;
mod reports;
mod resolver;
pub mod rules;
mod selection;
mod setting;
mod snapshot;
mod spec;
pub mod trust;
mod unreadable;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
pub use api_entry::ApiEntry;
use candidate::Candidate;
pub(super) use client_rules::{ClientRules, Pattern, Subject};
pub use denied_paths::DeniedPaths;
pub(super) use denied_paths::{Access, PathList};
use document::Document;
pub(super) use hooks::{Hook, PlainMatcher};
use listing::{Identity, Listed};
pub use listing::{MOVED_FROM, has_launch};
pub(super) use reader::{Reader, Source};
use resolver::{AllRules, Resolver};
use selection::Selection;
pub(super) use setting::Setting;
use snapshot::Snapshot;
pub use spec::{Installed, Launch, Spec};

use super::{CLAUDE_CODE, CLIENTS, Client, OWN};
use crate::config::{Paths, Settings};
use crate::protocol::{FileReport, Skipped};
use crate::util::secrets;

#[derive(Default)]
pub struct Discovery {
    pub specs: Vec<Spec>,
    pub skipped: Vec<Skipped>,
    pub files: Vec<FileReport>,
    pub installed: Vec<Installed>,
    /// The variables that the servers' entries name.
    pub variables: BTreeSet<String>,
    /// Of every entry in the workspace's files, in use or not.
    pub fingerprints: BTreeSet<String>,
    /// The files and names of the entries that an entry in another file builds on.
    pub built_on: Vec<(PathBuf, String)>,
    /// By a server's name. They are kept out of the specs, so that a server outlives a slip in an editor.
    unreadable_rules: HashMap<String, String>,
    names: HashMap<Identity, String>,
    snapshot: Snapshot,
}

impl Discovery {
    pub fn of(specs: Vec<Spec>) -> Self {
        Self { specs, ..Self::default() }
    }

    /// Fails only for a file that `--config` names. Any other trouble is in the reports.
    pub fn run(settings: &Settings) -> Result<Self> {
        Self::default().run_again(settings)
    }

    /// A file that has broken since this discovery keeps the servers that it had then.
    pub fn run_again(&self, settings: &Settings) -> Result<Self> {
        let mut scan = Scan::new(&settings.paths, &self.snapshot);
        let listed = scan.every_client();
        let Some(path) = &settings.config else { return Ok(scan.finish(listed, None, self)) };
        let chosen = scan.only(path).with_context(|| format!("cannot use the config {}", path.display()))?;
        Ok(scan.finish(chosen, Some(listed), self))
    }

    /// Which file that may hold rules for this server cannot be read, and where.
    pub fn unreadable_rules(&self, server: &str) -> Option<&str> {
        self.unreadable_rules.get(server).map(String::as_str)
    }

    pub fn is_outdated(&self) -> bool {
        self.snapshot.is_outdated()
    }
}

struct Scan<'a> {
    reader: Reader<'a>,
    projects: Vec<PathBuf>,
    rules: AllRules,
    /// The files that may list servers.
    read: Vec<Rc<Source>>,
}

impl<'a> Scan<'a> {
    fn new(paths: &'a Paths, earlier: &'a Snapshot) -> Self {
        let projects = super::project_roots(&paths.workspace);
        Self { reader: Reader::new(paths, earlier), projects, rules: AllRules::default(), read: Vec::new() }
    }

    /// The user's own entries, then those of plugins, then the workspace's.
    fn every_client(&mut self) -> Vec<Listed> {
        let mut listed = Vec::new();
        for client in CLIENTS {
            self.reader.client = client;
            let files = self.reader.configs();
            for file in &files {
                match listing::in_file(file, &self.projects) {
                    Ok(entries) => listed.extend(entries),
                    Err(error) => drop(self.reader.fall_back(&file.path, file.in_workspace, &error)),
                }
            }
            (client.rules)(self.rules.by_client.entry(client.id).or_default(), &mut self.reader, &files);
            listed.append(&mut self.reader.plugin_servers);
            self.read.extend(files);
        }
        // A moved entry keeps its client's rank, so that no name passes to another server.
        let rank = |client: &Client| CLIENTS.iter().position(|other| other == client);
        listed.sort_by_key(|listed| {
            (listed.needs_trust, listed.plugin.is_some(), rank(listed.origin.0), !listed.is_for_one_project())
        });
        receipt::migrate_version_1_moves(self.reader.paths, &mut listed);
        listed
    }

    /// The file that `--config` names. Once it has been used, the other files' rules are followed whatever befalls it.
    fn only(&mut self, path: &Path) -> Result<Vec<Listed>> {
        self.reader.client = OWN;
        let exists = self.reader.snapshot.watch(path);
        let read = Document::read(path).and_then(|document| document.context("there is no such file"));
        let error = match read.and_then(|document| self.entries_in(path, document)) {
            Ok(listed) => return Ok(listed),
            Err(error) => error,
        };
        let last_good =
            if exists { self.reader.fall_back(path, false, &error) } else { self.reader.earlier.last_good(path) };
        self.entries_in(path, last_good.ok_or(error)?)
    }

    fn entries_in(&mut self, path: &Path, document: Document) -> Result<Vec<Listed>> {
        let source = self.reader.keep(path.into(), false, document);
        let mut listed = listing::in_file(&source, &self.projects)?;
        let has_section = OWN.sections.iter().any(|keys| source.document.at(keys).is_object());
        ensure!(
            !listed.is_empty() || has_section || source.document.value == serde_json::json!({}),
            r#"it lists no servers. Write {{"mcpServers": {{"name": {{"command": "...", "args": []}}}}}}"#
        );
        self.reader.snapshot.remember_as_good(path, &source.document);
        // If it is a client's file, that client's rules govern it.
        if let Some(known) = self.read.iter().find(|file| file.path.canonicalize().is_ok_and(|known| known == path)) {
            for listed in listed.iter_mut().filter(|listed| listed.origin.0 == OWN) {
                listed.origin.0 = known.client;
            }
        }
        Ok(listed)
    }

    fn trusted(&mut self) -> BTreeSet<String> {
        let file = trust::file(self.reader.paths);
        self.reader.snapshot.watch(&file);
        let trusted = trust::load(self.reader.paths);
        trusted
            .inspect_err(|error| self.reader.reports.add_broken(OWN, &file, &format!("{error:#}")))
            .unwrap_or_default()
    }

    fn candidates(&mut self, listed: Vec<Listed>, trusted: &BTreeSet<String>) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for listed in listing::with_layers_applied(listed) {
            // In these clients a project's entry stands in for the user's of that name, so it can switch that off.
            let overrides = ![OWN.id, CLAUDE_CODE].contains(&listed.source.client.id) || !listed.needs_trust;
            let is_disabled = entry::is_disabled(&listed.entry);
            if overrides
                && (listed.only_restricts() || (listed.needs_trust && is_disabled))
                && let Err(error) = self.rules.by_client.entry(listed.origin.0.id).or_default().add_restriction(&listed)
            {
                self.reader.reports.add_unreadable_entry(&listed, &error);
                self.reader.reports.add_broken(listed.source.client, &listed.source.path, &format!("{error:#}"));
            }
            if !listed.only_restricts() || is_disabled {
                candidates.push(Candidate::read(listed, trusted, &mut self.reader));
            }
        }
        candidates
    }

    /// With `--config`, `others` are the clients' entries: no servers come of them, but their rules hold.
    fn finish(mut self, wanted: Vec<Listed>, others: Option<Vec<Listed>>, earlier: &Discovery) -> Discovery {
        for listed in &wanted {
            let report = self.reader.reports.on(listed.source.client, &listed.source.path);
            report.found = true;
            report.entries += 1;
        }
        let trusted = self.trusted();
        let were_chosen = others.is_some();
        let wanted = self.candidates(wanted, &trusted);
        let others = self.candidates(others.unwrap_or_default(), &trusted);
        // A tool may read the very file, so the secrets of servers that are not in use count too.
        for candidate in wanted.iter().chain(&others).filter(|candidate| candidate.counts()) {
            secrets::remember(&candidate.secrets);
        }
        self.rules.unreadable = self.reader.take_unreadable();
        let mut selection = Selection::new(&earlier.names, &wanted, self.reader.paths);
        Resolver::new(wanted.iter().chain(&others), &self.rules, were_chosen).select(&wanted, &mut selection);
        let Selection { mut specs, skipped, installed, names, unreadable_rules, .. } = selection;
        accounts::find_neighbours(&mut specs);
        let state = &self.reader.paths.state;
        for file in specs.iter().flat_map(|spec| accounts::files_that_split(state, spec)) {
            self.reader.snapshot.watch(&file);
        }
        let mut files = self.reader.reports.files;
        files.retain(|file| !were_chosen || file.error.is_some() || file.entries > 0);
        let in_use = wanted.iter().filter(|candidate| {
            candidate.counts() && !candidate.is_sandbook() && !entry::is_disabled(&candidate.listed.entry)
        });
        let workspace_entries =
            wanted.iter().filter_map(|candidate| candidate.spec.as_ref().ok()?.workspace_entry.as_ref());
        let built_on = wanted.iter().map(|candidate| &candidate.listed).filter(|listed| listed.is_built_on);
        Discovery {
            variables: in_use.flat_map(|candidate| candidate.variables.clone()).collect(),
            fingerprints: workspace_entries.map(|entry| entry.fingerprint.clone()).collect(),
            built_on: built_on.map(|listed| (listed.source.path.clone(), listed.name.clone())).collect(),
            specs,
            skipped,
            files,
            installed,
            unreadable_rules,
            names,
            snapshot: self.reader.snapshot,
        }
    }
}
