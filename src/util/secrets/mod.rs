//! Keeps the secrets in servers' configs out of errors, logs and journals.
//!
//! A secret that could be ordinary text, such as the password `postgres`, is hidden only where it stands as a
//! credential. Hiding it everywhere would change names and results, and show a reader which word it is.

mod blank;
mod files;
mod fingerprints;
mod granted;
mod recognise;
mod spellings;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

pub use blank::{Format, blank};
pub use files::{Sensitive, classify_file, is_secret_folder};
pub use fingerprints::Fingerprints;
pub use granted::{GrantedFilter, granted, hide_granted, hide_granted_in_json, remember_granted};
pub use recognise::is_secret_name;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use spellings::in_json;
pub use spellings::{base64_spellings, escaped_spellings};

use crate::util::locked;

pub const MASK: &str = "[secret]";
/// Anything shorter could be part of any text.
const MIN_DISTINCT_LENGTH: usize = 6;
const MAX_WORD_LENGTH: usize = 14;
/// From this length, a secret is hidden even in the middle of a word.
const UNMISTAKABLE_LENGTH: usize = 16;
/// From this one too, if it mixes capitals with other letters or digits, as Base64 does.
const MIN_MIXED_LENGTH: usize = 8;
/// The JSON fields that hold what a cell says. Only distinct secrets are hidden there, so that it still replays.
const CODE_FIELDS: [&str; 5] = ["source", "arguments", "spelled", "tools", "request"];

static KNOWN: LazyLock<Mutex<Arc<Secrets>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Default, PartialEq)]
pub struct Secrets {
    distinct: BTreeSet<String>,
    ordinary: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Code,
}

/// Every secret that this process has met.
pub fn known() -> Arc<Secrets> {
    locked(&KNOWN).clone()
}

pub fn remember(secrets: &Secrets) {
    Arc::make_mut(&mut locked(&KNOWN)).extend(secrets);
}

pub fn remember_one(secret: &str) {
    Arc::make_mut(&mut locked(&KNOWN)).add(secret);
}

/// A password that is also a server's or a tool's name is ordinary text.
pub fn remember_names<'a>(names: impl IntoIterator<Item = &'a str>) {
    let mut known = locked(&KNOWN);
    for name in names {
        if known.distinct.contains(name) && name.len() < UNMISTAKABLE_LENGTH {
            let known = Arc::make_mut(&mut known);
            known.ordinary.extend(known.distinct.take(name));
        }
    }
}

/// A word or a number, as opposed to something that was made up to be a secret.
fn could_be_ordinary(secret: &str) -> bool {
    let all = |test: fn(char) -> bool, skipped| secret.chars().skip(skipped).all(test);
    let is_word = all(char::is_alphabetic, 0) && (all(char::is_lowercase, 1) || all(char::is_uppercase, 0));
    let length = secret.chars().count();
    length < MIN_DISTINCT_LENGTH || (length <= MAX_WORD_LENGTH && is_word) || (length < 10 && all(char::is_numeric, 0))
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        let is_no_secret = secret.len() < 3 || ["true", "false", "none", "null"].contains(&&*secret.to_lowercase());
        if is_no_secret || secret.starts_with("${") || self.ordinary.contains(secret) {
            return;
        }
        if could_be_ordinary(secret) {
            self.ordinary.insert(secret.into());
        } else {
            self.add_distinct(secret);
        }
    }

    fn add_distinct(&mut self, secret: &str) {
        self.distinct.extend(escaped_spellings(secret));
        self.distinct.extend(base64_spellings(secret).into_iter().filter(|encoded| encoded.len() >= MIN_MIXED_LENGTH));
    }

    /// Adds what looks secret in a variable, header or argument, by its name or by its form.
    pub fn add_from(&mut self, name: &str, value: &str) {
        for secret in recognise::secrets_in(name, value) {
            self.add(&secret);
        }
    }

    /// The first word is the program.
    pub fn add_from_command_line(&mut self, words: &[String]) {
        for (flag, word) in words.iter().zip(words.iter().skip(1)) {
            let takes_it = flag.starts_with('-') && !flag.contains('=') && !word.starts_with('-');
            self.add_from(if takes_it { flag } else { "" }, word);
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.ordinary.extend(other.ordinary.iter().cloned());
        self.distinct.extend(other.distinct.difference(&self.ordinary).cloned());
    }

    pub fn redact(&self, text: &str) -> String {
        self.redact_as(Kind::Text, text)
    }

    /// How many bytes at the end of `text` could be a secret whose rest is still to come.
    pub fn unfinished_end(&self, text: &str) -> usize {
        let begun = |secret: &String| {
            secret.char_indices().rev().map(|(end, _)| end).find(|&end| text.ends_with(&secret[..end]))
        };
        let length = self.distinct.iter().filter_map(begun).max().unwrap_or(0);
        // The end of one secret may look like the start of another.
        let cut = text.len() - length;
        let longest = self.distinct.iter().map(String::len).max().unwrap_or(0);
        let from = text.floor_char_boundary(cut.saturating_sub(longest));
        let places = find_all(&self.distinct, &text[from..]).filter(|place| place.contains(&(cut - from)));
        text.len() - places.map(|place| from + place.start).min().unwrap_or(cut)
    }

    /// For the value of a variable, a header or an option.
    pub fn redact_value_of(&self, name: &str, value: &str) -> String {
        if self.ordinary.contains(value) && recognise::holds_a_secret(name) { MASK.into() } else { self.redact(value) }
    }

    /// Without the secrets that `text` spells out.
    pub fn beyond(&self, text: &str) -> Self {
        let is_absent = |secret: &&String| !text.contains(*secret) && !text.contains(&in_json(secret));
        let [distinct, ordinary] =
            [&self.distinct, &self.ordinary].map(|all| all.iter().filter(is_absent).cloned().collect());
        Self { distinct, ordinary }
    }

    /// For a cell's source, which an ordinary word never changes.
    pub fn redact_code(&self, source: &str) -> String {
        self.redact_as(Kind::Code, source)
    }

    fn redact_as(&self, kind: Kind, text: &str) -> String {
        let is_whole = |place: &Range<usize>| is_unmistakable(&text[place.clone()]) || stands_alone(text, place);
        let mut hidden: Vec<_> = find_all(&self.distinct, text).filter(is_whole).collect();
        if kind == Kind::Text {
            let is_credential = |place: &Range<usize>| stands_alone(text, place) && stands_as_credential(text, place);
            hidden.extend(find_all(&self.ordinary, text).filter(is_credential));
        }
        hidden.sort_by_key(|place| place.start);
        let mut redacted = String::with_capacity(text.len());
        let mut done = 0;
        for place in hidden {
            if place.start >= done {
                redacted.extend([&text[done..place.start], MASK]);
            }
            done = done.max(place.end);
        }
        redacted + &text[done..]
    }

    /// Redacts inside the strings alone, so that the JSON stays valid.
    pub fn redact_json(&self, json: String) -> String {
        // Any other character may be escaped there.
        let may_hold =
            |secret: &String| secret.split(|c: char| !c.is_ascii_alphanumeric()).all(|part| json.contains(part));
        if !self.distinct.iter().chain(&self.ordinary).any(may_hold) {
            return json;
        }
        let Ok(mut value) = serde_json::from_str::<Value>(&json) else { return self.redact(&json) };
        self.redact_strings(Kind::Text, &mut value);
        value.to_string()
    }

    /// A copy with its strings redacted. `None` if that spoils it, as when a secret is also the name of a field.
    pub fn redact_fields<T: Serialize + DeserializeOwned>(&self, value: &T) -> Option<T> {
        serde_json::from_slice(self.redact_json(serde_json::to_string(value).ok()?).as_bytes()).ok()
    }

    fn redact_strings(&self, kind: Kind, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact_as(kind, text),
            Value::Array(items) => {
                for item in items {
                    self.redact_strings(kind, item);
                }
            }
            Value::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    let is_ordinary_secret = field.as_str().is_some_and(|text| self.ordinary.contains(text));
                    if kind == Kind::Text && is_ordinary_secret && names_a_credential(&key) {
                        field = MASK.into();
                    }
                    self.redact_strings(if CODE_FIELDS.contains(&&*key) { Kind::Code } else { kind }, &mut field);
                    fields.insert(self.redact_code(&key), field);
                }
            }
            _ => {}
        }
    }
}

fn find_all<'a>(secrets: &'a BTreeSet<String>, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    secrets
        .iter()
        .flat_map(|secret| text.match_indices(secret.as_str()))
        .map(|(start, found)| start..start + found.len())
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_unmistakable(secret: &str) -> bool {
    let has_inner_capital = secret.chars().skip(1).any(char::is_uppercase);
    let is_mixed = has_inner_capital && secret.contains(|c: char| c.is_lowercase() || c.is_numeric());
    secret.len() >= UNMISTAKABLE_LENGTH || (secret.len() >= MIN_MIXED_LENGTH && is_mixed)
}

fn stands_alone(text: &str, place: &Range<usize>) -> bool {
    let before = &text[..place.start];
    let secret = &text[place.clone()];
    let after = &text[place.end..];
    // `\n` in JSON text, `%3D` in an address and a colour's `[1m` end in a letter, and are no part of a word.
    let after_escape = before.bytes().rev().take(6).any(|byte| b"\\%\x1b".contains(&byte));
    let joins_before = before.ends_with(is_name_character) && secret.starts_with(is_name_character) && !after_escape;
    !(joins_before || (secret.ends_with(is_name_character) && after.starts_with(is_name_character)))
}

/// As in `//user:WORD@host`, `PASSWORD=WORD`, `"token": "WORD"`, `--password WORD` and `Bearer WORD`.
fn stands_as_credential(text: &str, place: &Range<usize>) -> bool {
    let before = &text[..place.start];
    let after = &text[place.end..];
    let up_to_name = before.trim_end_matches([' ', '=', ':', '"', '\'', '\\']);
    let gap = &before[up_to_name.len()..];
    let name = &up_to_name[up_to_name.trim_end_matches(|c| is_name_character(c) || c == '-').len()..];
    let is_assigned = gap.contains(['=', ':']) || name.starts_with("--") || name.eq_ignore_ascii_case("bearer");
    // A mask in place of a number would spoil the JSON around it.
    let is_json_number = gap.starts_with(['"', '\\']) && !gap.ends_with(['"', '\'']);
    let is_assigned = is_assigned && !is_json_number;
    (before.ends_with(':') && after.starts_with('@')) || (is_assigned && names_a_credential(name))
}

/// A bare `key` is far more often a dictionary's.
fn names_a_credential(name: &str) -> bool {
    recognise::holds_a_secret(name) && !["key", "keys", "keyword", "keywords"].contains(&name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn found_in(pairs: &[(&str, &str)]) -> Secrets {
        let mut secrets = Secrets::default();
        for (name, value) in pairs {
            secrets.add_from(name, value);
        }
        secrets
    }

    #[test]
    fn secrets_are_found_by_name_and_by_form() {
        let secrets = found_in(&[
            ("GITHUB_TOKEN", "two-words"),
            ("", "Authorization: Bearer in-an-argument"),
            ("", "postgres://app:hunter%4022@db/main?api_key=in-a-query"),
            ("ID", "ghp_0a1b2c3d4e5f6g7h8i9j"),
            ("DB", "Server=db;User Id=sa;Password=in-a-dsn"),
            ("HEADERS", r#"{"Authorization": "Bearer in-json", "Version": "2022-06-28"}"#),
        ]);
        let text =
            "two-words in-an-argument hunter@22 hunter%4022 in-a-query ghp_0a1b2c3d4e5f6g7h8i9j in-a-dsn in-json ";
        assert_eq!(secrets.redact(text), "[secret] ".repeat(8));
        assert_eq!(secrets.redact("2022-06-28"), "2022-06-28");
    }

    #[test]
    fn settings_about_secrets_are_not_secrets() {
        let settings = [
            ("MODE", "production"),
            ("AUTH_TYPE", "oauth2-pkce"),
            ("API_KEY_HEADER", "X-Api-Key"),
            ("GIT_AUTHOR", "Ada Lovelace"),
            ("PROJECT_ID", "6f1c2a9e-77b0-4c1d-9e55-0a1b2c3d4e5f"),
            ("TOKEN", "${UNSET}"),
        ];
        assert!(found_in(&settings) == Secrets::default());
    }

    #[test]
    fn an_ordinary_word_is_hidden_only_as_a_credential() {
        let secrets = found_in(&[("DB_PASSWORD", "postgres"), ("MAX_TOKENS", "100000")]);
        let plain = "mcp_postgres.query('postgres 16', user='postgres') gave 100000 rows";
        assert_eq!(secrets.redact(plain), plain);
        for form in ["postgres://postgres:_@db", "DB-PASSWORD=_", "{'password': '_'}", "--pass _", "Bearer _"] {
            assert_eq!(secrets.redact(&form.replace('_', "postgres")), form.replace('_', MASK));
        }
        let event = |hidden: &str| {
            json!({"server": "postgres", "source": "login(password='postgres')", "arguments": {"password": "postgres"},
                "value": {"key": "postgres", "password": hidden}})
        };
        assert_eq!(secrets.redact_json(event("postgres").to_string()), event(MASK).to_string());
    }

    #[test]
    fn a_short_secret_is_not_cut_out_of_a_longer_name() {
        let secrets = found_in(&[("PASSWORD", "app_db1")]);
        assert_eq!(
            secrets.redact(r"mcp_app_db1 app_db12 app_db1 a\napp_db1"),
            r"mcp_app_db1 app_db12 [secret] a\n[secret]"
        );
    }

    #[test]
    fn json_stays_valid_and_nested_json_is_redacted_too() {
        let secrets = found_in(&[("KEY", "1234567890"), ("KEY", "quo\"ted")]);
        let nested = json!({"n": 1234567890, "inner": json!(["quo\"ted"]).to_string(), "quo\"ted": 1});
        assert_eq!(
            secrets.redact_json(nested.to_string()),
            r#"{"n":1234567890,"inner":"[\"[secret]\"]","[secret]":1}"#
        );
    }

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn a_real_secret_never_survives(secret in "[A-Z][0-9][!-#%-~]{14,30}", before in ".{0,9}", after in ".{0,9}") {
            let mut secrets = Secrets::default();
            secrets.add(&secret);
            let json = secrets.redact_json(json!({"source": format!("{before}{secret}{after}")}).to_string());
            let source = serde_json::from_str::<Value>(&json).unwrap()["source"].clone();
            prop_assert!(source.as_str().is_some_and(|source| source.contains(MASK) && !source.contains(&secret)));
        }

        #[test]
        fn any_config_value_is_taken_without_a_panic(name in ".{0,8}", value in "([=: ;&\"{}%é]|x://|.){0,30}") {
            found_in(&[(&name, &value)]).redact(&value);
        }
    }
}
