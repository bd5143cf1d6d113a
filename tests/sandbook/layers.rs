//! The order of the source's folders. Each may use only those before it.

use std::path::Path;

use crate::support::*;

/// Folders in one layer do not use each other.
const LAYERS: &[&[&str]] = &[
    &["util"],
    &["protocol"],
    &["config"],
    &["notebook"],
    &["undo"],
    &["clients"],
    &["sandbox"],
    &["tools"],
    &["search"],
    &["kernel"],
    &["grants"],
    &["session"],
    &["registry"],
    &["server", "tui", "demo"],
    &["cli"],
];

fn layer_of(folder: &str) -> usize {
    let layer = LAYERS.iter().position(|folders| folders.contains(&folder));
    layer.unwrap_or_else(|| panic!("src/{folder} has no place in LAYERS"))
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// The first word of each item of a group such as `a::{b, c}, d}`, whose opening brace has been read.
fn first_words_of_group(text: &str) -> Vec<&str> {
    let mut words = vec![first_word(text)];
    let mut depth = 0;
    for (place, character) in text.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => words.push(first_word(&text[place + 1..])),
            _ => {}
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// The folders that a module's source names, by `crate::` or by as many `super::` as lead to the root.
fn folders_used(source: &str, depth: usize) -> Vec<&str> {
    let mut folders = Vec::new();
    for root in ["crate::".to_owned(), "super::".repeat(depth)] {
        for (place, _) in source.match_indices(&root) {
            let rest = &source[place + root.len()..];
            folders.extend(rest.strip_prefix('{').map_or_else(|| vec![first_word(rest)], first_words_of_group));
        }
    }
    folders.retain(|word| LAYERS.concat().contains(word));
    folders
}

fn violations(path: &Path, source: &str) -> Vec<String> {
    let own = path.iter().next().unwrap().to_str().unwrap();
    let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
    let is_allowed = |used: &&str| *used == own || layer_of(used) < layer_of(own);
    let forbidden = folders_used(source, depth).into_iter().filter(|used| !is_allowed(used));
    forbidden.map(|used| format!("src/{} uses {used}", path.display())).collect()
}

#[test]
fn no_folder_uses_a_later_one() {
    let root = project("src");
    let mut found = Vec::new();
    for file in files_under(&root) {
        let path = file.strip_prefix(&root).unwrap();
        if path.extension().is_some_and(|extension| extension == "rs")
            && !["lib.rs", "main.rs"].map(Path::new).contains(&path)
        {
            layer_of(path.iter().next().unwrap().to_str().unwrap());
            found.extend(violations(path, &legible(&file)));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn each_way_to_write_an_import_is_noticed() {
    let count = |path: &str, source| violations(Path::new(path), source).len();
    assert_eq!(count("config/a.rs", "use crate::session::Session;\nlet a = crate::tui::b();"), 2);
    assert_eq!(count("config/a.rs", "use crate::{util::{a, session}, tools, config::b};"), 1);
    assert_eq!(count("config/a.rs", "use super::super::kernel;"), 1);
    assert_eq!(count("server/mod.rs", "use super::tui;\nuse crate::registry;"), 1);
}

#[test]
fn each_folder_says_what_it_holds() {
    for file in files_under(&project("src")).iter().filter(|file| file.ends_with("mod.rs")) {
        assert!(legible(file).starts_with("//! "), "{} has no description", file.display());
    }
}

#[test]
fn the_sessions_state_uses_nothing_that_does_input_or_output() {
    for file in files_under(&project("src/session/state")) {
        let source = legible(&file);
        for path in ["io::", "client::", "std::fs", "std::process", "tokio::spawn", "tokio::fs", "storage::"] {
            let is_used = source.contains(&format!(" {path}")) || source.contains(&format!("::{path}"));
            assert!(!is_used, "{} uses {path}", file.display());
        }
    }
}
