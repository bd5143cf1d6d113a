//! Which of a workspace's own servers the user has allowed to start.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::Launch;
use crate::config::Paths;
use crate::util::files;

pub fn file(paths: &Paths) -> PathBuf {
    paths.workspace_state().join("trust.json")
}

pub fn load(paths: &Paths) -> Result<BTreeSet<String>> {
    Ok(files::load(&file(paths))?.unwrap_or_default())
}

pub fn save(paths: &Paths, fingerprints: &BTreeSet<String>) -> Result<()> {
    files::load_or_set_aside::<BTreeSet<String>>(&file(paths))?;
    files::store(&file(paths), fingerprints)
}

/// Covers the entry as written, so it is the same in every environment, and the names that its
/// `envFile` sets. Layout, comments and the order of keys do not count.
pub fn fingerprint(entry: &Value, launch: &Launch) -> String {
    let mut entry = entry.clone();
    entry.sort_all_objects();
    let names: Vec<_> = match launch {
        Launch::Stdio { env, .. } => env.keys().collect(),
        Launch::Remote { .. } | Launch::Api(_) => Vec::new(),
    };
    files::digest(json!([entry, names]).to_string())
}
