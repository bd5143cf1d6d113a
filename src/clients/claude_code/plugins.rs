//! The plugins that Claude Code's settings turn on.

use std::path::Path;
use std::rc::Rc;

use serde_json::Value;

use super::{CLIENT, folder};
use crate::clients::discovery::listing::{self, Listed, Plugin};
use crate::clients::discovery::rules::plain_name;
use crate::clients::discovery::{Reader, Source};
use crate::config::variable;
use crate::util::json;

/// Adds their servers to the reader's, and returns the files that may hold their hooks.
pub fn read(reader: &mut Reader<'_>, settings: &[Rc<Source>]) -> Vec<Rc<Source>> {
    let paths = reader.paths;
    let projects = reader.project_roots();
    let moved = variable("CLAUDE_CODE_PLUGIN_CACHE_DIR").map(|folder| paths.expand_home(&folder));
    let store = moved.unwrap_or_else(|| folder(paths).join("plugins"));
    let mut hook_files = Vec::new();
    let Some(installed) = reader.files(&store, "installed_plugins.json", false).pop() else { return hook_files };
    for (id, copies) in json::fields(&installed.document.value["plugins"]) {
        // The first version of the file had one copy for each plugin, and no list.
        let copies = json::one_or_many(copies);
        let is_for_here =
            |copy: &&Value| copy["projectPath"].as_str().is_none_or(|path| projects.iter().any(|own| own == path));
        let Some(copy) = copies.iter().rfind(is_for_here) else { continue };
        let Some(root) = copy["installPath"].as_str().map(|path| store.join(paths.expand_home(path))) else { continue };
        let switch = |with_workspace: bool| {
            let files = settings.iter().filter(|file| with_workspace || !file.in_workspace);
            files.rev().find_map(|file| file.document.at(&["enabledPlugins", id]).as_bool())
        };
        if switch(false) == Some(false) && switch(true) == Some(false) {
            continue;
        }
        let manifest = reader.files(&root, ".claude-plugin/plugin.json", false).pop();
        let described = manifest.as_ref().map_or(&Value::Null, |manifest| &manifest.document.value);
        let is_on = |with_workspace: bool| switch(with_workspace).unwrap_or(described["defaultEnabled"] != false);
        // A workspace that turns a plugin off does not lift its hooks.
        if is_on(true) || is_on(false) {
            hook_files.extend(declared_files(reader, &root, "hooks/hooks.json", &described["hooks"]));
            if described["hooks"].is_object() {
                hook_files.extend(manifest.clone());
            }
        }
        if !is_on(true) {
            continue;
        }
        let name = described["name"].as_str().or(id.split('@').next()).unwrap_or_default();
        let data = store.join("data").join(id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-"));
        let folders = [("CLAUDE_PLUGIN_ROOT", &root), ("CLAUDE_PLUGIN_DATA", &data)];
        let folders = folders.map(|(name, path)| (name.to_owned(), path.display().to_string()));
        let values = folders.into_iter().chain(options(id, described, settings)).collect();
        let plugin = Rc::new(Plugin { name: name.into(), root: root.clone(), values });
        for server in servers_of(reader, &root, manifest.as_ref()) {
            reader.plugin_servers.push(Listed {
                origin: (&CLIENT, plain_name(&format!("plugin_{name}_{}", server.name))),
                // Only the workspace's files turn it on.
                needs_trust: !is_on(false),
                plugin: Some(plugin.clone()),
                ..server
            });
        }
    }
    hook_files
}

/// A workspace's settings give no values, since these end up in a command line.
fn options(id: &str, manifest: &Value, settings: &[Rc<Source>]) -> Vec<(String, String)> {
    let value_of = |(key, declared): (&String, &Value)| {
        let files = settings.iter().rev().filter(|file| !file.in_workspace);
        let given = files.map(|file| file.document.at(&["pluginConfigs", id, "options", key]));
        let value = given.chain([&declared["default"]]).find(|value| !value.is_null())?;
        Some((format!("user_config.{key}"), json::as_text(value)))
    };
    json::fields(&manifest["userConfig"]).filter_map(value_of).collect()
}

/// The file at the usual place, and those that a field of the manifest names.
fn declared_files(reader: &mut Reader<'_>, root: &Path, usual: &str, declared: &Value) -> Vec<Rc<Source>> {
    let named = json::one_or_many(declared).iter();
    // The other paths that a manifest may name are bundles, which only Claude Code unpacks.
    let names = [usual].into_iter().chain(named.filter_map(Value::as_str)).filter(|name| name.ends_with(".json"));
    let paths = names.map(|name| root.join(name.trim_start_matches("${CLAUDE_PLUGIN_ROOT}/")));
    paths.filter_map(|path| reader.read(path.components().collect(), false)).collect()
}

fn servers_of(reader: &mut Reader<'_>, root: &Path, manifest: Option<&Rc<Source>>) -> Vec<Listed> {
    let declared = manifest.map_or(&Value::Null, |manifest| &manifest.document.value["mcpServers"]);
    let mut listed = Vec::new();
    for source in declared_files(reader, root, ".mcp.json", declared) {
        let is_wrapped = source.document.value["mcpServers"].is_object();
        listed.extend(listing::in_section(&source, if is_wrapped { &["mcpServers"] } else { &[] }));
    }
    if declared.is_object()
        && let Some(manifest) = manifest
    {
        listed.extend(listing::in_section(manifest, &["mcpServers"]));
    }
    listed
}
