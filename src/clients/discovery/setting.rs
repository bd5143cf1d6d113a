//! Reads the values in which a client keeps its rules. A value of the wrong type makes its file unreadable, so that
//! no rule lapses unseen.

use fancy_regex::Regex;
use serde_json::Value;

use super::reader::Source;
use crate::util::json;

#[derive(Clone)]
pub struct Setting<'a> {
    file: &'a Source,
    keys: Vec<String>,
    value: &'a Value,
}

impl Source {
    pub fn setting(&self, keys: &[&str]) -> Setting<'_> {
        let whole = Setting { file: self, keys: Vec::new(), value: &self.document.value };
        keys.iter().fold(whole, |setting, key| setting.get(key))
    }
}

impl<'a> Setting<'a> {
    pub fn file(&self) -> &'a Source {
        self.file
    }

    pub fn value(&self) -> &'a Value {
        self.value
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// Such as `permissions.deny in ~/.claude/settings.json`.
    pub fn origin(&self) -> String {
        format!("{} in {}", self.keys.join("."), self.file.shown)
    }

    pub fn get(&self, key: &str) -> Self {
        self.expect_object();
        let keys = self.keys.iter().cloned().chain([key.to_owned()]).collect();
        Self { file: self.file, keys, value: &self.value[key] }
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        self.expect_object();
        json::fields(self.value).map(|(key, _)| (key.as_str(), self.get(key))).collect()
    }

    /// People also write one item where a list belongs.
    pub fn items(&self) -> Vec<Self> {
        json::one_or_many(self.value)
            .iter()
            .filter(|value| !value.is_null())
            .map(|value| Self { value, ..self.clone() })
            .collect()
    }

    pub fn texts(&self) -> Vec<&'a str> {
        self.items().iter().filter_map(|item| item.expect(item.value.as_str(), "a list of strings")).collect()
    }

    pub fn text(&self) -> Option<&'a str> {
        self.expect(self.value.as_str(), "a string")
    }

    pub fn required_text(&self) -> Option<&'a str> {
        if !self.is_set() {
            self.reject("a string");
        }
        self.text()
    }

    /// It must be set. `flags` go before it.
    pub fn regex(&self, flags: &str) -> Option<Regex> {
        self.expect(Regex::new(&format!("{flags}{}", self.required_text()?)).ok(), "a regular expression")
    }

    pub fn flag(&self) -> Option<bool> {
        self.expect(self.value.as_bool(), "true or false")
    }

    pub fn number(&self) -> Option<f64> {
        self.expect(self.value.as_f64(), "a number")
    }

    /// What the word that it holds stands for. It must be set.
    pub fn one_of<T: Copy>(&self, meanings: &[(&str, T)]) -> Option<T> {
        let found = meanings.iter().find(|(word, _)| self.value == word);
        if found.is_none() {
            let words: Vec<_> = meanings.iter().map(|(word, _)| *word).collect();
            self.reject(&format!("one of {}", words.join(", ")));
        }
        found.map(|(_, meaning)| *meaning)
    }

    /// The message gives the place and never the value, which may be a secret.
    pub fn reject(&self, expected: &str) {
        self.file.problem.get_or_init(|| {
            let keys: Vec<_> = self.keys.iter().map(String::as_str).collect();
            // For a value in a list, the line of the list.
            let line = (1..=keys.len()).rev().find_map(|count| self.file.document.line_of(&keys[..count]));
            format!("line {}: {} must be {expected}", line.unwrap_or(1), keys.join("."))
        });
    }

    fn expect<T>(&self, found: Option<T>, expected: &str) -> Option<T> {
        if found.is_none() && self.is_set() {
            self.reject(expected);
        }
        found
    }

    fn expect_object(&self) {
        if !self.value.as_array().is_some_and(Vec::is_empty) {
            self.expect(self.value.as_object(), "an object");
        }
    }
}
