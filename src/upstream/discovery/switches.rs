//! The lists, kept apart from the entries, in which Claude Code and Gemini CLI turn servers off.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::document::Document;
use crate::config::{Paths, variable};

#[derive(Default)]
pub struct Switches {
    /// The client's id, whether only its project's servers are meant, and the server's name.
    off: HashSet<(&'static str, bool, String)>,
}

impl Switches {
    /// Takes in the lists of a client's config file and its neighbours, whose paths go into `watched`.
    pub fn read(
        &mut self,
        client: &'static str,
        path: &Path,
        document: &Document,
        paths: &Paths,
        watched: &mut Vec<PathBuf>,
    ) {
        let mut neighbour = |path: PathBuf| {
            let value = Document::read(&path).ok().flatten().map_or(Value::Null, |document| document.value);
            watched.push(path);
            value
        };
        match client {
            "claude-code" => {
                let project = document.at(&["projects", &paths.workspace.to_string_lossy()]);
                self.add(client, false, &project["disabledMcpServers"]);
                self.add(client, true, &project["disabledMcpjsonServers"]);
                let user = variable("CLAUDE_CONFIG_DIR").map_or(paths.home.join(".claude"), PathBuf::from);
                let local =
                    ["settings.json", "settings.local.json"].map(|name| paths.workspace.join(".claude").join(name));
                for settings in local.into_iter().chain([user.join("settings.json")]) {
                    self.add(client, true, &neighbour(settings)["disabledMcpjsonServers"]);
                }
            }
            "gemini" => {
                self.add(client, false, document.at(&["mcp", "excluded"]));
                let states = neighbour(path.with_file_name("mcp-server-enablement.json"));
                let off = states.as_object().into_iter().flatten().filter(|(_, state)| state["enabled"] == false);
                self.add(client, false, &off.map(|(name, _)| name.as_str()).collect());
            }
            _ => {}
        }
    }

    fn add(&mut self, client: &'static str, project_only: bool, names: &Value) {
        let names = names.as_array().into_iter().flatten().filter_map(Value::as_str);
        self.off.extend(names.map(|name| (client, project_only, name.to_lowercase())));
    }

    pub fn is_off(&self, client: &'static str, from_project: bool, name: &str) -> bool {
        [false, from_project]
            .iter()
            .any(|&project_only| self.off.contains(&(client, project_only, name.to_lowercase())))
    }
}
