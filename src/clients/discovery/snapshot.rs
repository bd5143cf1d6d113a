//! The files as one reading found them, kept to notice that one has changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::document::{self, Document};
use crate::util::files::{Stamp, stamp};

#[derive(Default)]
pub struct Snapshot {
    stamps: HashMap<PathBuf, Option<Stamp>>,
    last_good_texts: HashMap<PathBuf, String>,
}

impl Snapshot {
    pub fn is_outdated(&self) -> bool {
        self.stamps.iter().any(|(path, before)| stamp(path) != *before)
    }

    /// Returns whether it exists.
    pub fn watch(&mut self, path: &Path) -> bool {
        let found = stamp(path);
        // One missing folder stands for all the files that it could hold, which keeps the check short.
        let missing = path.ancestors().take_while(|path| found.is_none() && !path.exists());
        let watched = missing.filter(|path| !path.as_os_str().is_empty()).last().unwrap_or(path);
        self.stamps.entry(watched.into()).or_insert(found);
        found.is_some()
    }

    pub fn last_good(&self, path: &Path) -> Option<Document> {
        Document::parse(self.last_good_texts.get(path)?.clone(), document::is_toml(path)).ok()
    }

    pub fn remember_as_good(&mut self, path: &Path, document: &Document) {
        self.last_good_texts.insert(path.into(), document.text().into());
    }
}
