//! Merges the settings' sources: flags, then variables, then `config.toml`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::ArgMatches;

use super::paths::{Paths, expand_home};
use super::table::{Kind, SETTINGS, Setting};
use super::variable;
use crate::util::{files, text};

const FILE_VERSION: i64 = 1;

/// What one source says of one setting.
struct Entry {
    setting: &'static Setting,
    values: Vec<String>,
    /// How to name the source in an error.
    origin: String,
    /// Where relative paths start.
    base: PathBuf,
}

pub struct Layers {
    /// Of two for one setting, the first counts.
    entries: Vec<Entry>,
    home: PathBuf,
}

impl Layers {
    pub fn read(matches: &ArgMatches, paths: &Paths) -> Result<Self> {
        let base = std::env::current_dir().unwrap_or_else(|_| paths.workspace.clone());
        let mut entries = Vec::new();
        for setting in SETTINGS {
            let mut add = |values, origin| entries.push(Entry { setting, values, origin, base: base.clone() });
            if let Some(values) = matches.get_many::<String>(setting.name) {
                add(values.cloned().collect(), format!("--{}", setting.name));
            }
            for name in setting.variables() {
                match variable(&name) {
                    Some(list) if setting.is_repeatable() => {
                        add(list.split(',').map(|part| part.trim().to_owned()).collect(), name)
                    }
                    Some(value) => add(vec![value], name),
                    None => {}
                }
            }
        }
        let read = |folder: PathBuf| {
            let file = folder.join("config.toml");
            read_file(&file).with_context(|| format!("cannot read {}", file.display()))
        };
        entries.extend(read(paths.own_config())?);
        if let Some(folder) = paths.other_own_config() {
            entries.extend(read(folder)?.into_iter().filter(|entry| entry.setting.kind == Kind::Cumulative));
        }
        Ok(Self { entries, home: paths.home.clone() })
    }

    pub fn given_names(&self) -> Vec<&'static str> {
        self.entries.iter().map(|entry| entry.setting.name).collect()
    }

    pub fn all<T>(&self, name: &str, parse: impl Fn(&str, &Path) -> Result<T>) -> Result<Vec<T>> {
        let mut parsed = Vec::new();
        for Entry { setting, values, origin, base } in self.entries.iter().filter(|entry| entry.setting.name == name) {
            for text in values {
                parsed.push(parse(text, base).with_context(|| format!("{text:?} is not valid for {origin}"))?);
            }
            if setting.kind != Kind::Cumulative {
                break;
            }
        }
        Ok(parsed)
    }

    pub fn optional<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        Ok(self.all(name, |text, _| parse(text))?.pop())
    }

    pub fn value<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
        match (self.optional(name, &parse)?, SETTINGS.iter().find(|setting| setting.name == name)) {
            (Some(value), _) => Ok(value),
            (None, Some(Setting { kind: Kind::Defaults(text), .. })) => parse(text),
            (None, _) => bail!("the setting {name} has no default"),
        }
    }

    pub fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        Ok(self.all(name, |text, base| Ok(base.join(expand_home(text, &self.home))))?.pop())
    }

    /// Like a path, but a bare name is left for its user to look up.
    pub fn name_or_path(&self, name: &str) -> Result<Option<PathBuf>> {
        match self.optional(name, |text| Ok(text.to_owned()))? {
            Some(bare) if !bare.contains('/') => Ok(Some(bare.into())),
            _ => self.path(name),
        }
    }
}

fn read_file(path: &Path) -> Result<Vec<Entry>> {
    let mut table: toml::Table = files::read_text(path)?.unwrap_or_default().parse()?;
    if table.remove("version").is_some_and(|version| version.as_integer() != Some(FILE_VERSION)) {
        bail!("version must be the number {FILE_VERSION}: this sandbook reads no other");
    }
    let entry = |(key, value): (String, toml::Value)| {
        let names = || SETTINGS.iter().map(|setting| setting.name);
        let setting = SETTINGS.iter().find(|setting| setting.name == key.replace('_', "-")).ok_or_else(|| {
            let near = text::nearest(&key, names());
            anyhow!("{key} is not a setting; try {}", if near.is_empty() { names().collect() } else { near }.join(", "))
        })?;
        let items = match value {
            toml::Value::Array(items) if setting.is_repeatable() => items,
            single => vec![single],
        };
        let values = items.into_iter().map(|item| match item {
            toml::Value::String(text) => Ok(text),
            toml::Value::Integer(number) => Ok(number.to_string()),
            toml::Value::Float(number) => Ok(number.to_string()),
            toml::Value::Boolean(is_on) if setting.kind == Kind::Switch => Ok(is_on.to_string()),
            other => Err(anyhow!("{key} takes text or a number, not this {}", other.type_str())),
        });
        let origin = format!("{key} in {}", path.display());
        Ok(Entry { setting, values: values.collect::<Result<_>>()?, origin, base: path.with_file_name("") })
    };
    table.into_iter().map(entry).collect()
}
