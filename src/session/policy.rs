//! The limits that each process in a session asks for. All of them apply.

use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::config::Settings;

/// Only what the user set, so that one process's defaults never override another's settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    deny: Vec<String>,
    ask: Vec<String>,
    pub max_calls: Option<usize>,
    pub timeout: Option<Duration>,
    pub max_timeout: Option<Duration>,
}

impl Rules {
    pub fn of(settings: &Settings) -> Self {
        let given = |name| settings.given.contains(&name);
        Self {
            deny: settings.deny.clone(),
            ask: settings.ask.clone(),
            max_calls: given("max-calls").then_some(settings.max_calls),
            timeout: given("timeout").then_some(settings.timeout),
            max_timeout: given("max-timeout").then_some(settings.max_timeout),
        }
    }
}

pub struct Policy {
    pub rules: Rules,
    deny: Vec<GlobMatcher>,
    ask: Vec<GlobMatcher>,
}

impl Policy {
    pub fn new(rules: Rules) -> Self {
        // The patterns were checked when the settings were read.
        let compile =
            |pattern: &String| Some(GlobBuilder::new(pattern).case_insensitive(true).build().ok()?.compile_matcher());
        Self {
            deny: rules.deny.iter().filter_map(compile).collect(),
            ask: rules.ask.iter().filter_map(compile).collect(),
            rules,
        }
    }

    pub fn allows_all(&self) -> bool {
        self.deny.is_empty() && self.ask.is_empty()
    }

    /// The pattern that forbids a call with these spellings.
    pub fn denies(&self, spellings: &[String]) -> Option<&str> {
        first_match(&self.deny, spellings)
    }

    pub fn asks(&self, spellings: &[String]) -> bool {
        first_match(&self.ask, spellings).is_some()
    }
}

fn first_match<'a>(globs: &'a [GlobMatcher], spellings: &[String]) -> Option<&'a str> {
    globs.iter().find(|glob| spellings.iter().any(|name| glob.is_match(name))).map(|glob| glob.glob().glob())
}
