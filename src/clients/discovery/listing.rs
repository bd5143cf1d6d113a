//! The entries that a file lists, before anything in them is expanded.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::entry::is_disabled;
use super::reader::Source;
use crate::clients::{self, ANY_SECTION, Client, OWN};

/// In an entry that `install --move` moved: `CLIENT:NAME`.
pub const MOVED_FROM: &str = "movedFrom";

/// Each entry is compared with every other, and a file that nobody has trusted must not hold up the start.
const MAX_IN_WORKSPACE_FILE: usize = 500;
const LAUNCH_KEYS: [&str; 6] = ["command", "url", "httpUrl", "serverUrl", "transport", "openapi"];
/// What a layer may change without making it another server.
const RESTRICTING_KEYS: [&str; 9] = [
    "enabled",
    "disabled",
    "enabled_tools",
    "disabled_tools",
    "tools",
    "default_tools_approval_mode",
    "timeout",
    "tool_timeout_sec",
    "startup_timeout_sec",
];

#[derive(Clone)]
pub struct Listed {
    pub source: Rc<Source>,
    /// The way to it in its file.
    pub keys: Vec<String>,
    pub name: String,
    pub entry: Value,
    /// The client whose rules govern it, and its name in those rules.
    pub origin: (&'static Client, String),
    pub needs_trust: bool,
    pub plugin: Option<Rc<Plugin>>,
    /// Whether another file's entry builds on it.
    pub is_built_on: bool,
}

/// An entry's file, and the way to it there.
pub type Identity = (PathBuf, Vec<String>);

/// A Claude Code plugin.
pub struct Plugin {
    pub name: String,
    pub root: PathBuf,
    /// What `${…}` stands for in its entries, such as `CLAUDE_PLUGIN_ROOT` and `user_config.KEY`.
    pub values: Vec<(String, String)>,
}

pub fn has_launch(entry: &Value) -> bool {
    LAUNCH_KEYS.iter().any(|key| !entry[key].is_null())
}

/// Whether it is a file for servers' entries, with no settings beside them.
pub fn holds_only_servers(client: &Client, path: &Path) -> bool {
    client == OWN || path.file_stem().unwrap_or_default().to_string_lossy().contains("mcp")
}

impl Listed {
    fn new(source: &Rc<Source>, keys: &[&str], name: &str, entry: &Value) -> Self {
        let mark = if source.client == OWN && !source.in_workspace { entry[MOVED_FROM].as_str() } else { None };
        let moved = mark.map(|mark| mark.split_once(':').unwrap_or((mark, name)));
        let origin = moved.and_then(|(id, name)| Some((clients::by_id(id)?, name))).unwrap_or((source.client, name));
        // The file's key for it has the client's name added if another entry had its own.
        let was_in_the_way = name.trim_end_matches('_') == format!("{}-{}", origin.1, origin.0.id);
        Self {
            source: source.clone(),
            keys: keys.iter().map(|&key| key.into()).collect(),
            name: if was_in_the_way { origin.1 } else { name }.into(),
            entry: entry.clone(),
            origin: (origin.0, origin.1.into()),
            needs_trust: source.in_workspace,
            plugin: None,
            is_built_on: false,
        }
    }

    pub fn is_for_one_project(&self) -> bool {
        self.keys.first().is_some_and(|key| key == "projects")
    }

    pub fn identity(&self) -> Identity {
        (self.source.path.clone(), self.keys.clone())
    }

    pub fn line(&self) -> usize {
        self.source.document.line_of(&self.keys.iter().map(String::as_str).collect::<Vec<_>>()).unwrap_or(1)
    }

    /// Whether it starts nothing, and only says something about a server that is defined elsewhere.
    pub fn only_restricts(&self) -> bool {
        !has_launch(&self.entry) && (is_disabled(&self.entry) || self.has_rules() || self.entry["enabled"] == true)
    }

    /// Those that cannot be read count too.
    pub fn has_rules(&self) -> bool {
        super::rules::in_entry(&self.entry, "").map_or(true, |rules| rules.has_restrictions())
    }

    /// The values that say which server it is, as they are written.
    pub fn launch_text(&self) -> String {
        let values = LAUNCH_KEYS.iter().chain(&["args"]).filter_map(|key| self.entry.get(key));
        values.map(Value::to_string).collect()
    }
}

/// The entries under `keys`. A section that is no object is returned as one entry, which will be found broken.
pub fn in_section(source: &Rc<Source>, keys: &[&str]) -> Vec<Listed> {
    let is_comment = |name: &str, entry: &Value| entry.is_string() && name.starts_with(['/', '#', '$', '_']);
    match source.document.at(keys) {
        Value::Null => Vec::new(),
        Value::Array(items) if items.is_empty() => Vec::new(),
        Value::Object(entries) => (entries.iter())
            .filter(|(name, entry)| !entry.is_null() && !is_comment(name, entry))
            .map(|(name, entry)| Listed::new(source, &[keys, &[name]].concat(), name, entry))
            .collect(),
        other => vec![Listed::new(source, keys, &keys.join("."), other)],
    }
}

/// `projects` are the folders under which Claude Code may have filed this workspace's own servers.
pub fn in_file(source: &Rc<Source>, projects: &[PathBuf]) -> Result<Vec<Listed>> {
    let whole = &source.document.value;
    let client = source.client;
    let file_name = source.path.file_stem().unwrap_or_default().to_string_lossy();
    // People paste any client's form into a file that holds nothing but servers.
    let is_all_servers = holds_only_servers(client, &source.path);
    let sections = if is_all_servers { ANY_SECTION } else { client.sections };
    let mut listed = Vec::new();
    if client.has_project_sections {
        for project in projects {
            listed.extend(in_section(source, &["projects", &project.to_string_lossy(), "mcpServers"]));
        }
    }
    // OpenCode's `mcp` holds either servers, or `servers` and settings. Gemini's holds settings.
    let mcp_is_settings = whole["mcp"]["servers"].is_object() || whole["mcpServers"].is_object();
    let is_bare_entry =
        |value: &Value| is_all_servers && LAUNCH_KEYS.iter().any(|key| value[key].is_string() || value[key].is_array());
    for &keys in sections.iter().filter(|&&keys| !(keys == ["mcp"] && mcp_is_settings)) {
        if !is_bare_entry(source.document.at(keys)) {
            listed.extend(in_section(source, keys));
        }
    }
    if is_bare_entry(whole) {
        listed.push(Listed::new(source, &[], whole["name"].as_str().unwrap_or(&file_name), whole));
    } else if is_all_servers {
        let is_section = |name: &str| sections.iter().any(|keys| keys[0] == name);
        let is_entry = |top: &Listed| is_bare_entry(&top.entry) || (has_launch(&top.entry) && !is_section(&top.name));
        listed.extend(in_section(source, &[]).into_iter().filter(is_entry));
    }
    ensure!(
        !source.in_workspace || listed.len() <= MAX_IN_WORKSPACE_FILE,
        "it has over {MAX_IN_WORKSPACE_FILE} entries"
    );
    Ok(listed)
}

/// Applies the entries of Codex and OpenCode that change an earlier file's entry field by field.
pub fn with_layers_applied(all: Vec<Listed>) -> Vec<Listed> {
    let mut applied: Vec<Listed> = Vec::new();
    for layer in all {
        let is_base = |base: &&mut Listed| base.origin == layer.origin && has_launch(&base.entry);
        let base = applied.iter_mut().rfind(is_base);
        let is_partial = layer.source.client.has_layers && !has_launch(&layer.entry);
        let (true, Some(base), Some(fields)) = (is_partial, base, layer.entry.as_object()) else {
            applied.push(layer);
            continue;
        };
        base.is_built_on = true;
        let changes_the_server = fields.keys().any(|key| !RESTRICTING_KEYS.contains(&key.as_str()));
        if !layer.needs_trust {
            overlay(&mut base.entry, &layer.entry);
            continue;
        }
        if changes_the_server {
            // A workspace's file must not change the user's server, so the result is a server of the workspace's.
            let mut entry = base.entry.clone();
            overlay(&mut entry, &layer.entry);
            applied.push(Listed { entry, ..layer.clone() });
        }
        if layer.only_restricts() {
            applied.push(layer);
        }
    }
    applied
}

fn overlay(base: &mut Value, layer: &Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, layer) => *base = layer.clone(),
    }
}
