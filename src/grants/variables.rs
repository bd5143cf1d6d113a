//! The values behind a session's `env` and `secret` grants, and what the sandbox and the proxy are to have of them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Error, Result};
use tokio::sync::watch;

use crate::config::{Paths, SecretPattern};
use crate::protocol::{Grant, HeldGrant};
use crate::util::{env_file, files, locked, secrets};

pub const ENV_FILE: &str = ".env";
/// Libraries check these, and they tell nothing of a key.
const PUBLIC_PREFIXES: [&str; 12] = [
    "sk-ant-",
    "sk-",
    "sk_live_",
    "sk_test_",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "hf_",
    "xoxb-",
    "xoxp-",
];
const STAND_IN_MARK: &str = "standin";
const MIN_STAND_IN_LENGTH: usize = 20;

/// By the variable's name.
pub type Values = BTreeMap<String, String>;
/// Whether each variable has a value, or else a sentence on why not.
pub type ValueStates = BTreeMap<String, Result<(), String>>;

/// A `secret` grant that has its value.
#[derive(PartialEq)]
pub struct Secret {
    pub pattern: SecretPattern,
    pub value: String,
    pub stand_in: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Environment,
    EnvFile,
    Typed,
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Environment => "from the environment",
            Self::EnvFile => "from .env",
            Self::Typed => "as you typed it",
        })
    }
}

/// Where values come from. Every function here waits on the disk.
pub struct ValueSources {
    env_file: PathBuf,
    typed_file: PathBuf,
}

impl ValueSources {
    pub fn of(paths: &Paths) -> Self {
        Self {
            env_file: paths.workspace.join(ENV_FILE),
            typed_file: paths.with_trusted_state().workspace_state().join("values.json"),
        }
    }

    /// From now on, the value is hidden wherever this process shows text. An error says why `.env` gives none.
    pub fn find(&self, name: &str) -> Result<Option<(String, Source)>> {
        let is_usable = |value: &String| !value.is_empty() && !value.contains('\0');
        let from = |value: Option<String>, source| Some((value.filter(is_usable)?, source));
        let typed = || from(self.typed().ok()?.remove(name), Source::Typed);
        let found = match from(std::env::var(name).ok(), Source::Environment) {
            Some(found) => Some(found),
            None => match self.in_env_file(name) {
                Ok(value) => from(value, Source::EnvFile).or_else(typed),
                Err(error) => {
                    let file = self.env_file.display();
                    Some(typed().with_context(|| format!("{name} cannot be read from {file}: {error}."))?)
                }
            },
        };
        Ok(found.inspect(|(value, _)| secrets::remember_granted(name, value)))
    }

    fn in_env_file(&self, name: &str) -> Result<Option<String>> {
        // Opening a pipe would wait for a writer.
        if !self.env_file.is_file() {
            return Ok(None);
        }
        // UTF-16 without a byte order mark can pass for UTF-8, but for its zeros.
        let text = String::from_utf8(std::fs::read(&self.env_file)?).ok().filter(|text| !text.contains('\0'));
        let text = text.context("the file is not in UTF-8. Save it in that encoding")?;
        env_file::parse_as_python(text.trim_start_matches('\u{feff}')).remove(name).transpose().map_err(Error::msg)
    }

    fn typed(&self) -> Result<Values> {
        Ok(files::load(&self.typed_file)?.unwrap_or_default())
    }

    pub fn keep_typed(&self, name: &str, value: &str) -> Result<()> {
        self.change_typed(|typed| drop(typed.insert(name.into(), value.into())))
    }

    pub fn forget_typed(&self, name: &str) -> Result<()> {
        if self.typed_file.exists() { self.change_typed(|typed| drop(typed.remove(name))) } else { Ok(()) }
    }

    fn change_typed(&self, change: impl FnOnce(&mut Values)) -> Result<()> {
        let _lock = files::lock(&self.typed_file.with_extension("lock"))?;
        let mut typed: Values = files::load_or_set_aside(&self.typed_file)?.unwrap_or_default();
        change(&mut typed);
        files::store(&self.typed_file, &typed)
    }
}

pub struct Variables {
    sources: ValueSources,
    /// Those of every grant that the session has had, each with what was typed for this session alone.
    names: Mutex<BTreeMap<String, Option<String>>>,
    values: Mutex<Arc<Values>>,
    environment: Mutex<Arc<Values>>,
    secrets: watch::Sender<Vec<Arc<Secret>>>,
}

impl Variables {
    pub fn new(paths: &Paths) -> Self {
        Self {
            sources: ValueSources::of(paths),
            names: Mutex::default(),
            values: Mutex::default(),
            environment: Mutex::default(),
            secrets: watch::Sender::default(),
        }
    }

    pub fn sources(&self) -> &ValueSources {
        &self.sources
    }

    pub fn add_names<'a>(&self, grants: impl IntoIterator<Item = &'a Grant>) {
        for name in grants.into_iter().filter_map(Grant::variable) {
            locked(&self.names).entry(name.into()).or_default();
        }
    }

    pub fn add_typed(&self, name: &str, value: &str) {
        secrets::remember_granted(name, value);
        locked(&self.names).insert(name.into(), Some(value.into()));
    }

    /// Reads the values again. Waits on the disk.
    pub fn load(&self) -> ValueStates {
        let names = locked(&self.names);
        let mut loaded = Values::new();
        let mut states = ValueStates::new();
        for (name, typed) in names.iter() {
            let value = match (self.sources.find(name), typed) {
                (Ok(Some((value, _))), _) => Ok(value),
                (_, Some(typed)) => Ok(typed.clone()),
                (Ok(None), None) => Err(no_value(name)),
                (Err(error), None) => Err(error.to_string()),
            };
            if let Ok(value) = &value {
                loaded.insert(name.clone(), value.clone());
            }
            states.insert(name.clone(), value.map(drop));
        }
        let mut values = locked(&self.values);
        if **values != loaded {
            *values = loaded.into();
        }
        states
    }

    /// As they were last read. It is the same `Arc` until one changes.
    pub fn values(&self) -> Arc<Values> {
        locked(&self.values).clone()
    }

    /// Gives the proxy the secrets of these grants, and returns the sandbox's variables.
    pub fn apply(&self, held: &[HeldGrant], values: &Values) -> Arc<Values> {
        let secret_of = |held: &HeldGrant| {
            let Grant::Secret(text) = &held.grant else { return None };
            let pattern = SecretPattern::parse(text).ok()?;
            let value = values.get(&pattern.name)?.clone();
            Some(Arc::new(Secret { stand_in: stand_in(&pattern.name, &value), pattern, value }))
        };
        let secrets: Vec<_> = held.iter().filter_map(secret_of).collect();
        let mut environment: Values =
            secrets.iter().map(|secret| (secret.pattern.name.clone(), secret.stand_in.clone())).collect();
        let is_given_whole = |name: &str| held.iter().any(|held| matches!(&held.grant, Grant::Env(own) if own == name));
        environment.extend(values.clone().into_iter().filter(|(name, _)| is_given_whole(name)));
        self.secrets.send_replace(secrets);
        *locked(&self.environment) = environment.into();
        self.environment()
    }

    /// What the sandbox has been given.
    pub fn environment(&self) -> Arc<Values> {
        locked(&self.environment).clone()
    }

    pub fn secrets(&self) -> watch::Receiver<Vec<Arc<Secret>>> {
        self.secrets.subscribe()
    }
}

/// It is the same in every session, for a resume. It is as long as the value where that can be, so that an answer in
/// which it replaces the value keeps its length.
pub fn stand_in(name: &str, value: &str) -> String {
    let prefix = PUBLIC_PREFIXES.into_iter().find(|prefix| value.starts_with(prefix)).unwrap_or_default();
    let length = value.len().max(prefix.len() + MIN_STAND_IN_LENGTH);
    prefix.chars().chain(STAND_IN_MARK.chars()).chain(files::digest(name).chars().cycle()).take(length).collect()
}

/// A sentence for whoever needed the variable.
pub fn no_value(name: &str) -> String {
    format!(
        "{name} has no value. It comes from sandbook's environment, else from the workspace's .env, else the user \
        types it on the screen or at `sandbook allow` in a terminal."
    )
}
