//! What discovery found and how each server is doing. Holds no command, URL or other place for a secret.

use serde::{Deserialize, Serialize};

use super::discovery::{FileReport, Skipped};
use super::{Named, State, Upstream};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub servers: Vec<ServerReport>,
    pub skipped: Vec<Skipped>,
    pub files: Vec<FileReport>,
    /// The size of all known tool definitions.
    pub schema_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerReport {
    pub name: String,
    pub variable: String,
    pub state: State,
    pub source: String,
    pub transport: String,
    /// Unknown until the server has run once.
    pub tools: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Upstream {
    pub fn report(&self) -> Report {
        let roster = self.roster();
        let catalogues = roster.servers.iter().filter_map(|named| named.server.known_catalogue());
        Report {
            servers: roster.servers.iter().map(|named| self.report_on(named)).collect(),
            skipped: roster.discovery.skipped.clone(),
            files: roster.discovery.files.clone(),
            schema_bytes: catalogues.map(|catalogue| catalogue.bytes as u64).sum(),
        }
    }

    pub fn report_on(&self, Named { server, variable }: &Named) -> ServerReport {
        let (spec, (state, error)) = (&server.spec, server.state());
        let renamed =
            spec.renamed_from.iter().map(|name| format!("named {name} in its file, but another server has that name"));
        let aliases = spec.aliases.iter().map(|alias| format!("also named {alias}"));
        let unset = spec.unset.iter().map(|name| format!("{name} is not set"));
        ServerReport {
            name: spec.name.clone(),
            variable: variable.clone(),
            state,
            source: self.settings.paths.display(&spec.source),
            transport: spec.launch.transport().into(),
            tools: server.known_catalogue().map(|catalogue| catalogue.tools.len()),
            error,
            note: renamed.chain(aliases).chain(unset).reduce(|all, note| format!("{all}; {note}")),
        }
    }
}
