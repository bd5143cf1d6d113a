//! What became of each file: whether it was found, how many entries it has, and why it cannot be read.

use std::path::Path;

use super::listing::{Listed, holds_only_servers};
use super::unreadable::Unreadable;
use crate::clients::Client;
use crate::config::Paths;
use crate::protocol::FileReport;

pub struct Reports<'a> {
    paths: &'a Paths,
    pub files: Vec<FileReport>,
    pub unreadable: Vec<Unreadable>,
}

impl<'a> Reports<'a> {
    pub fn new(paths: &'a Paths) -> Self {
        Self { paths, files: Vec::new(), unreadable: Vec::new() }
    }

    /// The report on this file, which is added if there is none.
    pub fn on(&mut self, client: &Client, path: &Path) -> &mut FileReport {
        let path = self.paths.display(path);
        let known = self.files.iter().position(|report| report.path == path && report.client == client.id);
        let index = known.unwrap_or_else(|| {
            self.files.push(FileReport { path, client: client.id.into(), found: false, entries: 0, error: None });
            self.files.len() - 1
        });
        &mut self.files[index]
    }

    pub fn add_broken(&mut self, client: &Client, path: &Path, problem: &str) {
        let report = self.on(client, path);
        report.found = true;
        report.error = Some(problem.into());
    }

    /// For a file that may hold rules. `text` is what is known of its content.
    pub fn add_unreadable(&mut self, client: &'static Client, path: &Path, problem: &str, text: Option<String>) {
        self.add_broken(client, path, problem);
        let message = format!("the rules in {} cannot be read: {problem}", self.paths.display(path));
        self.unreadable.push(Unreadable { client, message, may_cover_all: !holds_only_servers(client, path), text });
    }

    /// An entry's rules are about its own server, which another file may have too.
    pub fn add_unreadable_entry(&mut self, listed: &Listed, error: &anyhow::Error) {
        self.unreadable.push(Unreadable {
            client: listed.origin.0,
            message: format!("the rules in {} cannot be read: line {}: {error:#}", listed.source.shown, listed.line()),
            may_cover_all: false,
            text: Some(format!("{} {}", listed.origin.1, listed.launch_text())),
        });
    }
}
