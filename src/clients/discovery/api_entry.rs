//! An entry that names an OpenAPI document in place of an MCP server.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::expand::Expander;

/// A header whose name has one of these says what kind of answer is wanted, and answers are full of its value.
const DESCRIBING_WORDS: [&str; 6] = ["accept", "cache-control", "content-", "prefer", "user-agent", "version"];

/// It holds secrets, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize)]
pub struct ApiEntry {
    /// A URL, or an absolute path.
    pub document: String,
    pub base_url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// When the document's file last changed. An edit thus starts the server afresh.
    #[serde(skip)]
    pub changed: Option<SystemTime>,
}

impl ApiEntry {
    pub(super) fn new(
        mut document: String,
        base_url: Option<String>,
        headers: BTreeMap<String, String>,
        expander: &mut Expander<'_>,
    ) -> Self {
        for url in [&document].into_iter().chain(&base_url).filter(|url| url.contains("://")) {
            expander.secrets.add_from("", url);
        }
        for (name, value) in &headers {
            let name = name.to_lowercase();
            if name == "cookie" {
                for (_, value) in value.split(';').filter_map(|cookie| cookie.split_once('=')) {
                    expander.secrets.add(value.trim());
                }
            } else if !DESCRIBING_WORDS.iter().any(|word| name.contains(word)) {
                expander.secrets.add_from("secret", value);
            }
        }
        let mut changed = None;
        if !document.contains("://") || document.starts_with("file://") {
            let path = expander.locate(document.trim_start_matches("file://"));
            changed = path.metadata().ok().and_then(|file| {
                let since = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
                SystemTime::UNIX_EPOCH.checked_add(since)
            });
            document = path.display().to_string();
        }
        Self { document, base_url, headers, changed }
    }

    pub fn document_file(&self) -> Option<&Path> {
        Some(Path::new(&self.document)).filter(|path| path.is_absolute())
    }
}
