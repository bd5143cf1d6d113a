//! What discovery found and how each server is doing. It is for the person; the agent gets [`Servers::report_on`].

use anyhow::{Result, bail};

use super::{NamedServer, Servers};
use crate::protocol::{ChangedTool, Report, ServerReport};
use crate::util::text;

impl Servers {
    pub fn report(&self) -> Report {
        let current = self.current();
        let catalogues = current.servers.iter().filter_map(|named| named.server.known_catalogue());
        let with_command = |named: &NamedServer| ServerReport {
            command: Some(named.server.spec.command_line()),
            ..self.report_on(named)
        };
        Report {
            servers: current.servers.iter().map(with_command).collect(),
            changed: self.changed_tools(),
            skipped: current.discovery.skipped.clone(),
            files: current.discovery.files.clone(),
            schema_bytes: catalogues.map(|catalogue| catalogue.bytes as u64).sum(),
        }
    }

    pub fn changed_tools(&self) -> Vec<ChangedTool> {
        self.current().servers.iter().flat_map(|named| named.server.tools.changes()).collect()
    }

    /// Makes the form that the person was shown the trusted one. It waits for the disk.
    pub fn trust_change(&self, shown: &ChangedTool) -> Result<()> {
        self.find(&shown.server)?.server.tools.trust(shown)?;
        self.refresh();
        Ok(())
    }

    pub(super) fn ensure_rules_are_readable(&self, named: &NamedServer) -> Result<()> {
        let name = &named.server.spec.name;
        if let Some(problem) = self.current().discovery.unreadable_rules(name) {
            bail!("calls to {name} are refused until the user mends a file, because {problem}");
        }
        Ok(())
    }

    /// Holds no command, URL or other place for a secret.
    pub fn report_on(&self, NamedServer { server, variable }: &NamedServer) -> ServerReport {
        let spec = &server.spec;
        let (state, error) = server.state();
        let mut notes = Vec::new();
        notes.extend(
            self.current().discovery.unreadable_rules(&spec.name).map(|why| format!("calls are refused: {why}")),
        );
        let changes = server.tools.changes();
        if let Some(change) = changes.first() {
            let state = if change.held { "changed and held" } else { "changed" };
            notes.push(format!("{} {state}: see `sandbook trust`", text::counted(changes.len(), "tool")));
        }
        if let Some(name) = &spec.renamed_from {
            notes.push(format!("named {name} in its file, but another server has that name"));
        }
        notes.extend(spec.aliases.iter().map(|alias| format!("also named {alias}")));
        notes.extend(spec.unset.iter().map(|name| format!("{name} is not set")));
        ServerReport {
            name: spec.name.clone(),
            variable: variable.clone(),
            state,
            source: self.settings.paths.display(&spec.source),
            transport: spec.launch.transport().into(),
            command: None,
            tools: server.known_catalogue().map(|catalogue| catalogue.tools.len()),
            error,
            note: (!notes.is_empty()).then(|| notes.join("; ")),
        }
    }
}
