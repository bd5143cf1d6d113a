//! Each tool as it was first seen or last trusted, so that a server cannot change one unnoticed.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::catalogue::MAX_LISTED;
use crate::clients::discovery::Spec;
use crate::config::Settings;
use crate::protocol::ChangedTool;
use crate::util::{files, invisible_chars, line_diff};

const PARTS: [&str; 4] = ["title", "description", "inputSchema", "outputSchema"];

/// A tool's [`PARTS`] as JSON with sorted keys, so that equal text means an equal tool.
type Form = Box<RawValue>;

#[derive(Default, Serialize, Deserialize)]
pub struct TrustedTools {
    trusted: BTreeMap<String, Form>,
    /// The latest form of those that differ.
    changed: BTreeMap<String, Form>,
}

fn form_of(definition: &Value) -> Option<(&str, Form)> {
    let given = PARTS.iter().filter(|part| !definition[part].is_null());
    let mut form: Value = given.map(|part| (*part, definition[part].clone())).collect();
    form.sort_all_objects();
    Some((definition["name"].as_str()?, serde_json::value::to_raw_value(&form).ok()?))
}

impl TrustedTools {
    pub fn differs(&self, definition: &Value) -> bool {
        form_of(definition)
            .is_some_and(|(name, form)| self.trusted.get(name).is_some_and(|old| old.get() != form.get()))
    }

    /// Whether each tool that differs does so in the way that is on record.
    pub fn has_recorded(&self, definitions: &[Value]) -> bool {
        let is_recorded =
            |(name, form): (&str, Form)| self.changed.get(name).is_some_and(|new| new.get() == form.get());
        definitions.iter().filter(|definition| self.differs(definition)).filter_map(form_of).all(is_recorded)
    }

    /// A tool that is no longer listed is remembered, since it could come back changed.
    fn record(&mut self, definitions: &[Value]) {
        self.changed.clear();
        let mut listed = HashSet::new();
        for (name, form) in definitions.iter().filter_map(form_of).filter(|pair| listed.insert(pair.0)) {
            if self.trusted.entry(name.into()).or_insert_with(|| form.clone()).get() != form.get() {
                self.changed.insert(name.into(), form);
            }
        }
        if self.trusted.len() > MAX_LISTED {
            self.trusted.retain(|name, _| listed.contains(name.as_str()));
        }
    }

    pub fn changes(&self, spec: &Spec, held: bool) -> Vec<ChangedTool> {
        let change = |(tool, new): (&String, &Form)| {
            let old_text = readable(self.trusted.get(tool)?);
            let new_text = readable(new);
            let difference = line_diff::between(&old_text, &new_text);
            let server = spec.name.clone();
            let version = files::digest(new.get());
            Some(ChangedTool { server, tool: tool.clone(), held, difference, version })
        };
        self.changed.iter().filter(|(tool, _)| spec.rules.switched_off(tool).is_none()).filter_map(change).collect()
    }
}

fn readable(form: &RawValue) -> String {
    let form: Value = serde_json::from_str(form.get()).unwrap_or_default();
    let part = |name: &&str| match form.get(name)? {
        Value::String(text) => Some(format!("{name}: {text}\n")),
        other => Some(format!("{name}: {other:#}\n")),
    };
    invisible_chars::spelled_out(&PARTS.iter().filter_map(part).collect::<String>())
}

pub struct TrustedToolsFile(PathBuf);

impl TrustedToolsFile {
    /// It goes by the server's name, so it outlasts a new version, a new token and `install --move`. A workspace's
    /// files and a `--config` have names of their own.
    pub fn of(spec: &Spec, settings: &Settings) -> Self {
        let has_own_names = spec.workspace_entry.is_some() || settings.config.is_some();
        let owner = json!([spec.name, has_own_names.then(|| spec.source.to_string_lossy())]);
        let folder = if settings.demo { settings.workspace_state() } else { settings.paths.state.clone() };
        Self(folder.join("seen").join(files::digest(owner.to_string()) + ".json"))
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.0.metadata().and_then(|file| file.modified()).ok()
    }

    pub fn load(&self) -> Result<TrustedTools> {
        Ok(files::load(&self.0)?.unwrap_or_default())
    }

    /// `earlier` gives the tools that count as first seen, if none are on record.
    pub fn record(&self, definitions: &[Value], earlier: impl FnOnce() -> Vec<Value>) -> Result<TrustedTools> {
        self.update(|seen| {
            if seen.trusted.is_empty() {
                seen.record(&earlier());
            }
            seen.record(definitions);
            Ok(())
        })
    }

    pub fn trust(&self, shown: &ChangedTool) -> Result<()> {
        let trust = |seen: &mut TrustedTools| {
            if let Some((tool, form)) = seen.changed.remove_entry(&shown.tool) {
                ensure!(files::digest(form.get()) == shown.version, "{}.{tool} has changed again", shown.server);
                seen.trusted.insert(tool, form);
            }
            Ok(())
        };
        self.update(trust).map(drop)
    }

    fn update(&self, change: impl FnOnce(&mut TrustedTools) -> Result<()>) -> Result<TrustedTools> {
        let _lock = files::lock(&self.0.with_extension("lock"))?;
        let mut seen = self.load()?;
        let before = serde_json::to_vec(&seen)?;
        change(&mut seen)?;
        if serde_json::to_vec(&seen)? != before {
            files::store(&self.0, &seen)?;
        }
        Ok(seen)
    }
}
