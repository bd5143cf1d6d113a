//! The values of `env` and `secret` grants. Unlike the secrets of servers, they are hidden in replies and on screens too.

use std::sync::{Arc, Mutex};

use super::recognise::password_in;
use super::{MASK, MIN_DISTINCT_LENGTH, Secrets, UNMISTAKABLE_LENGTH, is_secret_name, remember};
use crate::util::locked;
use crate::util::terminal_codes::without_terminal_codes;

/// A value that is cut short before an ellipsis or a line's end is still hidden from this length.
const MIN_START_LENGTH: usize = 12;

static GRANTED: Mutex<Option<Arc<Secrets>>> = Mutex::new(None);

/// For what a cell prints or shows. There a value is hidden even if it could be an ordinary word.
pub fn granted() -> Option<Arc<Secrets>> {
    locked(&GRANTED).clone()
}

pub fn remember_granted(name: &str, value: &str) {
    let mut secrets = Secrets::default();
    secrets.add_from(name, value);
    // A short setting, or a host's name, must stay in the code and the grants on record.
    if is_secret_name(name) || (value.len() >= UNMISTAKABLE_LENGTH && !name.to_lowercase().ends_with("host")) {
        secrets.add(value);
    }
    remember(&secrets);
    if value.len() >= MIN_DISTINCT_LENGTH || (is_secret_name(name) && value.len() >= 3) {
        secrets.add_distinct(value);
        // A diff marks each line of a private key, and may show only some.
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= MIN_DISTINCT_LENGTH);
        secrets.distinct.extend(lines.map(String::from));
    }
    // Not one that is also the name of the user or the database, as in `postgres://postgres:postgres@db`.
    let is_own_word = |password: &&str| password.len() >= MIN_DISTINCT_LENGTH && value.matches(password).count() == 1;
    secrets.distinct.extend(password_in(value).filter(is_own_word).map(String::from));
    // Else the mask would be masked again at each step.
    secrets.distinct.retain(|secret| !MASK.contains(secret));
    let mut granted = locked(&GRANTED);
    let granted = Arc::make_mut(granted.get_or_insert_default());
    granted.distinct.extend(secrets.distinct);
    granted.ordinary.extend(secrets.ordinary);
}

/// Hides the granted values in a whole text, and the start of one that a table, a slice or a wrapped line has cut short.
pub fn hide_granted(text: String) -> String {
    let Some(granted) = granted() else { return text };
    let mut hidden = granted.redact(&text);
    // As `grep --color` does, a program may put terminal codes inside a value.
    let plain = without_terminal_codes(&hidden).into_owned();
    if plain != hidden && granted.redact(&plain) != plain {
        hidden = granted.redact(&plain);
    }
    let has_begun = |value: &String| hidden.contains(&value[..value.floor_char_boundary(MIN_START_LENGTH)]);
    if !granted.distinct.iter().any(has_begun) {
        return hidden;
    }
    for cut in ["…", "...", "\n"] {
        let hide_end = |piece: &str| {
            let before = piece.strip_suffix(cut).unwrap_or_default();
            match granted.unfinished_end(before) {
                length if length >= MIN_START_LENGTH => [&before[..before.len() - length], MASK, cut].concat(),
                _ => piece.to_owned(),
            }
        };
        hidden = hidden.split_inclusive(cut).map(hide_end).collect();
    }
    hidden
}

pub fn hide_granted_in_json(json: String) -> String {
    match granted() {
        Some(granted) => granted.redact_json(json),
        None => json,
    }
}

/// Hides the granted values in text that comes in pieces.
#[derive(Default)]
pub struct GrantedFilter {
    /// It may be the start of one.
    withheld: String,
}

impl GrantedFilter {
    pub fn push(&mut self, text: String) -> String {
        let Some(granted) = granted() else { return text };
        self.withheld += &text;
        let rest = self.withheld.split_off(self.withheld.len() - granted.unfinished_end(&self.withheld));
        hide_granted(std::mem::replace(&mut self.withheld, rest))
    }

    /// Bytes that are no text stay as they are.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut passed = Vec::new();
        for chunk in bytes.utf8_chunks() {
            passed.extend(self.push(chunk.valid().into()).bytes());
            if !chunk.invalid().is_empty() {
                passed.extend(self.finish().bytes().chain(chunk.invalid().iter().copied()));
            }
        }
        passed
    }

    pub fn finish(&mut self) -> String {
        hide_granted(std::mem::take(&mut self.withheld))
    }
}
