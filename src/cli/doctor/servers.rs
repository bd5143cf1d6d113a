//! The config files, and whether each server starts.

use futures::StreamExt;

use super::findings::Findings;
use crate::cli::output::ProgressLine;
use crate::clients::discovery::{Launch, Spec, trust};
use crate::config::Settings;
use crate::protocol::Report;
use crate::tools::{NamedServer, Servers};
use crate::util::text;

const SERVERS_AT_ONCE: usize = 8;

pub struct ServerCheck {
    pub spec: Spec,
    /// How many tools it offers, or why it offers none.
    pub outcome: Result<usize, String>,
}

pub fn check_files(settings: &Settings, report: &Report, findings: &mut Findings) {
    let trust_file = settings.paths.display(&trust::file(&settings.paths));
    for file in report.files.iter().filter(|file| file.found) {
        match &file.error {
            Some(error) if file.path == trust_file => {
                findings.fail(
                    "trust",
                    &format!("{error}\nNo server of this workspace's starts. Run `sandbook trust` again."),
                );
            }
            Some(error) => {
                findings
                    .fail(&file.path, &format!("{error}\nIts servers and rules are not in force. Correct the file."));
            }
            None => findings.check(&file.path, Ok(text::counted(file.entries, "server"))),
        }
    }
    for entry in &report.skipped {
        let subject = format!("server {}", entry.name);
        let source = &entry.source;
        if entry.broken {
            findings.fail(&subject, &format!("{source}, {}. Correct the entry.", entry.reason));
        } else if entry.reason.starts_with("disabled") {
            findings.note(&subject, &format!("{}. It is in {source}.", entry.reason));
        }
    }
    for change in &report.changed {
        let state = if change.held { "has changed and is held" } else { "has changed" };
        findings
            .note(&format!("tool {}.{}", change.server, change.tool), &format!("it {state}. See `sandbook trust`."));
    }
    if report.servers.is_empty() {
        let remedy = match &settings.config {
            Some(path) => format!("Add one to {}.", settings.paths.display(path)),
            None => format!(
                "Add one to any MCP client, or to {}.\nCtrl+T in the notebook lists the {} that were looked for.",
                settings.paths.display(&settings.paths.own_config().join("servers.json")),
                text::counted(report.files.len(), "file")
            ),
        };
        findings.note("servers", &format!("no servers are in use, so cells have no tools to call.\n{remedy}"));
    }
}

pub async fn try_all(servers: &Servers) -> Vec<ServerCheck> {
    let progress = &ProgressLine::new();
    let try_one = |NamedServer { server, .. }| async move {
        progress.show(format!("starting the server {}", server.spec.name));
        let catalogue = server.live_catalogue().await;
        server.disconnect();
        let outcome = catalogue.map(|catalogue| catalogue.tools.len()).map_err(|error| format!("{error:#}"));
        ServerCheck { spec: server.spec.clone(), outcome }
    };
    futures::stream::iter(servers.servers()).map(try_one).buffered(SERVERS_AT_ONCE).collect().await
}

pub fn show(settings: &Settings, checks: &[ServerCheck], findings: &mut Findings) {
    for ServerCheck { spec, outcome } in checks {
        let subject = format!("server {}", spec.name);
        match outcome {
            Ok(tools) => findings.check(&subject, Ok(text::counted(*tools, "tool"))),
            // The error says what to do.
            Err(error) if !spec.is_trusted() => findings.fail(&subject, error),
            Err(error) => findings.fail(&subject, &format!("{error}\n{}", launch_and_remedy(settings, spec))),
        }
        if outcome.is_ok() && !spec.unset.is_empty() {
            findings.note(&subject, &format!("its entry names variables that are not set: {}", spec.unset.join(", ")));
        }
    }
}

fn launch_and_remedy(settings: &Settings, spec: &Spec) -> String {
    let source = settings.paths.display(&spec.source);
    let line = spec.command_line();
    match &spec.launch {
        Launch::Remote { .. } => {
            format!("Address: {line}\nCheck that it can be reached from here, or correct its entry in {source}.")
        }
        Launch::Api(_) => format!("Document: {line}\nCorrect the document, or its entry in {source}."),
        Launch::Stdio { command, env, cwd, .. } => {
            let search_path = env.get("PATH").cloned().or_else(|| std::env::var("PATH").ok());
            let remedy = if !cwd.is_dir() {
                format!("Create that folder, or correct cwd in {source}.")
            } else if which::which_in(command, search_path, cwd).is_err() {
                format!("Install {command}, or give the whole path of a program that can be run in {source}.")
            } else {
                format!("Run that command to see why it fails, then correct its entry in {source}.")
            };
            format!("Command: {line}\nFolder: {}\n{remedy}", settings.paths.display(cwd))
        }
    }
}
