//! Finds and reads the clients' files, one client after another.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::document::{self, Document};
use super::listing::{Listed, holds_only_servers};
use super::reports::Reports;
use super::snapshot::Snapshot;
use super::unreadable::Unreadable;
use crate::clients::{self, CLAUDE_CODE, Choices, Client, OWN};
use crate::config::{Paths, variable};

/// A file that was read.
pub struct Source {
    pub client: &'static Client,
    pub path: PathBuf,
    /// The path as people write it.
    pub shown: String,
    /// Whether it came with the project, so that the user may never have seen it.
    pub in_workspace: bool,
    /// Whether it may allow something: it is neither a project's, nor kept inside the workspace.
    pub is_users_own: bool,
    pub document: Document,
    /// The first rule in it that has the wrong type.
    pub problem: OnceCell<String>,
}

pub struct Reader<'a> {
    pub paths: &'a Paths,
    /// The servers of the plugins that a client's settings turn on.
    pub plugin_servers: Vec<Listed>,
    /// Whose files are being read.
    pub(super) client: &'static Client,
    pub(super) reports: Reports<'a>,
    pub(super) snapshot: Snapshot,
    pub(super) earlier: &'a Snapshot,
    seen: HashSet<(&'static str, PathBuf)>,
    kept: Vec<Rc<Source>>,
}

impl<'a> Reader<'a> {
    pub fn new(paths: &'a Paths, earlier: &'a Snapshot) -> Self {
        Self {
            paths,
            plugin_servers: Vec::new(),
            client: OWN,
            reports: Reports::new(paths),
            snapshot: Snapshot::default(),
            earlier,
            seen: HashSet::new(),
            kept: Vec::new(),
        }
    }

    /// The files that may list servers. Among layers, a later one outranks an earlier one.
    pub fn configs(&mut self) -> Vec<Rc<Source>> {
        let client = self.client;
        let mut files = Vec::new();
        for choices in client.default_files.iter().chain(client.user_files) {
            if let Some((base, pattern)) = clients::choose(choices, self.paths) {
                files.extend(self.reported_files(&base, pattern, false));
            }
        }
        files.extend((client.embedded_configs)(self));
        files.extend(client.config_variable.and_then(|name| self.read_variable(name)));
        for folder in client.project_folders(&self.paths.workspace) {
            for pattern in client.project_files {
                files.extend(self.reported_files(folder, pattern, true));
            }
        }
        files
    }

    /// Like [`Self::files`], with a report on each place, found or not.
    fn reported_files(&mut self, base: &Path, pattern: &str, in_workspace: bool) -> Vec<Rc<Source>> {
        let paths = self.matching(base, pattern);
        let mut files = Vec::new();
        if paths.is_empty() {
            self.reports.on(self.client, &base.join(pattern));
        }
        for path in paths {
            let source = self.read(path.clone(), in_workspace);
            self.reports.on(self.client, &path).found |= source.is_some();
            files.extend(source);
        }
        files
    }

    pub fn folder(&self, choices: Choices) -> PathBuf {
        clients::place(choices, self.paths).unwrap_or_default()
    }

    pub fn user_files(&mut self, places: &[Choices]) -> Vec<Rc<Source>> {
        let chosen = places.iter().filter_map(|choices| clients::choose(choices, self.paths));
        chosen.flat_map(|(base, pattern)| self.files(&base, pattern, false)).collect()
    }

    pub fn project_files(&mut self, pattern: &str) -> Vec<Rc<Source>> {
        self.project_roots().iter().flat_map(|root| self.files(root, pattern, true)).collect()
    }

    /// The outermost first.
    pub fn project_roots(&self) -> Vec<PathBuf> {
        clients::project_roots(&self.paths.workspace).into_iter().rev().collect()
    }

    /// For a setting that names either a file, or a folder of such files.
    pub fn named_files(&mut self, path: &str, pattern: &str, in_workspace: bool) -> Vec<Rc<Source>> {
        let path = self.paths.workspace.join(self.paths.expand_home(path));
        self.files(&path, if path.is_file() { "" } else { pattern }, in_workspace)
    }

    pub fn files(&mut self, base: &Path, pattern: &str, in_workspace: bool) -> Vec<Rc<Source>> {
        self.matching(base, pattern).into_iter().filter_map(|path| self.read(path, in_workspace)).collect()
    }

    /// The files that a pattern names.
    pub fn matching(&mut self, base: &Path, pattern: &str) -> Vec<PathBuf> {
        let mut found = vec![base.to_owned()];
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            let Some(ending) = part.strip_prefix('*') else {
                found = found.into_iter().map(|folder| folder.join(part)).collect();
                continue;
            };
            let is_wanted = |name: &str| name.ends_with(ending) && !name.starts_with('.');
            for folder in std::mem::take(&mut found) {
                if !self.exists(&folder) || !folder.is_dir() {
                    continue;
                }
                match folder.read_dir() {
                    Ok(entries) => {
                        let wanted =
                            entries.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_wanted));
                        found.extend(wanted.map(|entry| entry.path()));
                    }
                    Err(error) => self.report_closed_folder(&folder, &error),
                }
            }
            found.sort();
        }
        found
    }

    /// The place is watched from now on.
    fn exists(&mut self, path: &Path) -> bool {
        if self.snapshot.watch(path) {
            return true;
        }
        if let Err(error) = path.metadata()
            && error.kind() == ErrorKind::PermissionDenied
        {
            self.report_closed_folder(path, &error);
        }
        false
    }

    /// `None` if it is missing, broken, or was read before under another name.
    pub fn read(&mut self, path: PathBuf, in_workspace: bool) -> Option<Rc<Source>> {
        if !self.exists(&path) || !self.seen.insert((self.client.id, path.canonicalize().ok()?)) {
            return None;
        }
        let document = match Document::read(&path) {
            Ok(document) => document?,
            Err(error) => self.fall_back(&path, in_workspace, &error)?,
        };
        self.snapshot.remember_as_good(&path, &document);
        Some(self.keep(path, in_workspace, document))
    }

    /// A file is often broken for a moment while someone edits it. Its servers keep running meanwhile, as it last
    /// had them, though their calls are refused.
    pub(super) fn fall_back(&mut self, path: &Path, in_workspace: bool, error: &anyhow::Error) -> Option<Document> {
        let last_good = self.earlier.last_good(path);
        let earlier_text = last_good.as_ref().map_or("", Document::text);
        // The entries of such a file say nothing about any server but themselves.
        let stands_alone =
            in_workspace && [OWN.id, CLAUDE_CODE].contains(&self.client.id) && holds_only_servers(self.client, path);
        let text = if stands_alone { Some(String::new()) } else { document::salvage(path) };
        self.report_unreadable(path, &format!("{error:#}"), text.map(|text| format!("{text} {earlier_text}")));
        last_good
    }

    /// For a file that is neither JSON nor TOML.
    pub fn text(&mut self, path: &Path) -> Option<String> {
        if !self.exists(path) {
            return None;
        }
        document::read_regular(path).unwrap_or_else(|error| {
            self.report_unreadable(path, &format!("{error:#}"), document::salvage(path));
            None
        })
    }

    /// JSON that a variable holds.
    pub fn read_variable(&mut self, name: &str) -> Option<Rc<Source>> {
        let text = variable(name)?;
        match Document::parse(text.clone(), false) {
            Ok(document) => Some(self.keep(name.into(), false, document)),
            Err(error) => {
                self.report_unreadable(name.as_ref(), &format!("{error:#}"), Some(text));
                None
            }
        }
    }

    pub fn keep(&mut self, path: PathBuf, in_workspace: bool, document: Document) -> Rc<Source> {
        let is_inside = path.starts_with(&self.paths.workspace) && !self.paths.is_no_project();
        let source = Rc::new(Source {
            client: self.client,
            shown: self.paths.display(&path),
            path,
            in_workspace,
            is_users_own: !in_workspace && !is_inside,
            document,
            problem: OnceCell::new(),
        });
        self.kept.push(source.clone());
        source
    }

    /// `text` is what is known of the file's content.
    pub fn report_unreadable(&mut self, path: &Path, problem: &str, text: Option<String>) {
        self.reports.add_unreadable(self.client, path, problem, text);
    }

    /// Nothing shows that a closed folder has any rules, so only its client's own servers wait for it.
    fn report_closed_folder(&mut self, path: &Path, error: &std::io::Error) {
        // Such a home is another user's, and no client of this one can have rules in it.
        if !path.starts_with(&self.paths.home) || self.paths.home.read_dir().is_ok() {
            self.report_unreadable(path, &error.to_string(), Some(String::new()));
        }
    }

    /// To be called when all rules have been read.
    pub fn take_unreadable(&mut self) -> Vec<Unreadable> {
        for source in std::mem::take(&mut self.kept) {
            if let Some(problem) = source.problem.get() {
                self.reports.add_unreadable(source.client, &source.path, problem, Some(source.document.text().into()));
            }
        }
        std::mem::take(&mut self.reports.unreadable)
    }
}
