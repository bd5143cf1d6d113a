//! The entries with which clients start sandbook. Each is tried in the environment that its client would give it,
//! and what comes out worse than here is a fault.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::findings::Findings;
use super::servers::ServerCheck;
use crate::cli::install::environment;
use crate::cli::install::unattended::{self, Unattended};
use crate::cli::output::ProgressLine;
use crate::clients::discovery::{Installed, Launch};
use crate::clients::{Forwarding, OWN};
use crate::config::{self, Settings};

/// What a process finds in its environment.
#[derive(Serialize, Deserialize)]
pub struct EnvironmentReport {
    has_own_config: bool,
    rules: BTreeSet<String>,
    sandbox_failure: Option<String>,
    servers: BTreeMap<String, ServerResult>,
}

#[derive(Serialize, Deserialize)]
struct ServerResult {
    rules: BTreeSet<String>,
    failure: Option<String>,
}

impl EnvironmentReport {
    pub fn new(settings: &Settings, sandbox: &Result<String, String>, checks: &[ServerCheck]) -> Self {
        let rules = [("deny", &settings.deny), ("ask", &settings.ask)];
        let rules = rules.into_iter().flat_map(|(kind, globs)| globs.iter().map(move |glob| format!("{kind} {glob}")));
        let server = |ServerCheck { spec, outcome }: &ServerCheck| {
            (spec.name.clone(), ServerResult { rules: spec.rules.origins(), failure: outcome.clone().err() })
        };
        Self {
            has_own_config: settings.config.is_some(),
            rules: rules.collect(),
            sandbox_failure: sandbox.clone().err(),
            servers: checks.iter().map(server).collect(),
        }
    }

    /// What works here and not `there`.
    fn losses(&self, there: &Self) -> Vec<String> {
        let mut rules: BTreeSet<_> = self.rules.difference(&there.rules).collect();
        let mut losses = Vec::new();
        if let (None, Some(failure)) = (&self.sandbox_failure, &there.sandbox_failure) {
            losses.push(format!("there is no sandbox: {failure}"));
        }
        if !self.has_own_config && !there.has_own_config {
            for (name, here) in &self.servers {
                match there.servers.get(name) {
                    Some(there) => rules.extend(here.rules.difference(&there.rules)),
                    None => losses.push(format!("the server {name} is not found")),
                }
            }
        }
        for (name, there) in &there.servers {
            if self.servers.get(name).is_none_or(|here| here.failure.is_none()) {
                losses.extend(there.failure.clone());
            }
        }
        losses.extend(rules.into_iter().map(|rule| format!("this rule is not in force: {rule}")));
        losses
    }
}

pub async fn check(settings: &Settings, here: &EnvironmentReport, findings: &mut Findings) {
    let Ok(discovery) = crate::cli::discover_everywhere(settings) else { return };
    for installed in discovery.installed.iter().filter(|installed| installed.client != OWN && !settings.demo) {
        let Launch::Stdio { command, args, cwd, .. } = &installed.launch else { continue };
        let client = installed.client;
        let source = &installed.source;
        let subject = format!("sandbook in {}", client.id);
        let reinstall = format!("`sandbook install {}`", client.id);
        let given = environment::given_to(installed);
        let Ok(program) = which::which_in(command, given.get("PATH"), cwd) else {
            findings.fail(&subject, &format!("{source} starts {command}, which cannot be run. Run {reinstall}."));
            continue;
        };
        let failures_before = findings.failures();
        if let Some(ban) = &installed.banned_by {
            findings.fail(&subject, &format!("the client will not use it, because of {ban}. Allow sandbook there."));
        }
        if let Unattended::Refused(advice) = unattended::check(installed) {
            findings
                .note(&subject, &format!("nothing in your own settings for it allows run_python unasked. {advice}"));
        }
        let is_lost = |name: &&String| config::variable(name).is_some() && !given.contains_key(*name);
        let lost: Vec<_> = discovery.variables.iter().filter(is_lost).map(String::as_str).collect();
        let stripped = format!("the client keeps variables from it that servers' entries name: {}", lost.join(", "));
        let remedy = match client.forwarding {
            Forwarding::Impossible => format!("Set what is missing in the entry's env in {source}, or in an envFile."),
            _ => format!("Run {reinstall} to pass variables on. It knows only those that a server's entry names."),
        };
        match client.forwarding {
            _ if lost.is_empty() => {}
            // They are other clients' servers, since this one expands no variables.
            Forwarding::Impossible => findings.note(&subject, &format!("{stripped}\n{remedy}")),
            _ => findings.fail(&subject, &format!("{stripped}\n{remedy}")),
        }
        if program.file_name().is_none_or(|name| name != "sandbook") {
            findings.note(&subject, &format!("{source} starts it through {command}, so it was not tried"));
            continue;
        }
        match report_of(installed, &given).await.map(|there| here.losses(&there)) {
            Ok(losses) if losses.is_empty() => {}
            Ok(losses) => findings.fail(&subject, &format!("as the client starts it, {}\n{remedy}", losses.join("\n"))),
            Err(error) => findings.fail(&subject, &format!("{error:#}\nCorrect its entry in {source}.")),
        }
        if !config::is_this_program(&program) {
            findings.note(&subject, &format!("{source} starts another copy of sandbook, {}", program.display()));
        }
        if client.is_impatient && !args.iter().any(|word| word.starts_with("--reply-within")) {
            findings
                .note(&subject, &format!("the client may give up on a cell after 60 s. {reinstall} prevents that."));
        }
        if findings.failures() == failures_before {
            findings.check(&subject, Ok(format!("{source}, tried with the variables that the client passes on")));
        }
    }
}

async fn report_of(installed: &Installed, variables: &BTreeMap<String, String>) -> Result<EnvironmentReport> {
    let Launch::Stdio { args, cwd, .. } = &installed.launch else { anyhow::bail!("it has no command") };
    ensure!(args.iter().any(|word| word == "--headless"), "its arguments lack --headless");
    let progress = ProgressLine::new();
    progress.show(format!("trying sandbook as {} starts it", installed.client.id));
    let mut command = tokio::process::Command::new(config::own_program()?);
    command.args(args.iter().filter(|word| *word != "--headless")).args(["doctor", "--outlook"]);
    command.env_clear().envs(variables).current_dir(cwd).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.context("it cannot be started")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let stderr = stderr.split("\n\n").next().unwrap_or_default().trim();
    serde_json::from_slice(&output.stdout).ok().with_context(|| format!("as the client starts it, it fails: {stderr}"))
}
