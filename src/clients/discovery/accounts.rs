//! Where a remote server's sign-in is kept. Each name has its own, so two entries for one address are two accounts.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::spec::{Launch, Spec};
use crate::util::files;

pub fn token_file(state: &Path, url: &str, name: &str) -> PathBuf {
    state.join("tokens").join(files::digest(json!([url, name]).to_string()) + ".json")
}

/// The address at which it may sign in. One whose entry has a key of its own never does.
pub fn sign_in_url(spec: &Spec) -> Option<&str> {
    let Launch::Remote { url, headers, .. } = &spec.launch else { return None };
    let has_own_key = headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
    if has_own_key || spec.auth.oauth_is_off { None } else { Some(url) }
}

/// To be called when the servers have their names.
pub fn find_neighbours(specs: &mut [Spec]) {
    let trusted = specs.iter().filter(|spec| spec.is_trusted());
    let all: Vec<_> = trusted.filter_map(|spec| Some((sign_in_url(spec)?.to_owned(), spec.name.clone()))).collect();
    for spec in specs {
        let Some(own_url) = sign_in_url(spec) else { continue };
        let neighbours = all.iter().filter(|(url, name)| url == own_url && *name != spec.name);
        spec.auth.neighbours = neighbours.map(|(_, name)| name.clone()).collect();
    }
}

/// The files whose coming would show that one of a server's aliases is another account.
pub fn files_that_split(state: &Path, spec: &Spec) -> Vec<PathBuf> {
    match sign_in_url(spec) {
        Some(url) if !spec.aliases.is_empty() => files_of_names(state, url, spec),
        _ => Vec::new(),
    }
}

fn files_of_names(state: &Path, url: &str, spec: &Spec) -> Vec<PathBuf> {
    [&spec.name].into_iter().chain(&spec.aliases).map(|name| token_file(state, url, name)).collect()
}

/// The file that has the server's tokens, or else the one that will.
pub fn file_in_use(state: &Path, url: &str, spec: &Spec) -> PathBuf {
    if let Some(file) = files_of_names(state, url, spec).into_iter().find(|file| file.exists()) {
        return file;
    }
    let file = token_file(state, url, &spec.name);
    // Earlier releases kept one sign-in for an address. It passes to the only server there that has none.
    let old = state.join("tokens").join(files::digest(url) + ".json");
    if old.exists()
        && spec.auth.neighbours.iter().all(|name| token_file(state, url, name).exists())
        && let Err(error) = std::fs::rename(&old, &file)
    {
        tracing::warn!("cannot move {}: {error}", old.display());
    }
    file
}
