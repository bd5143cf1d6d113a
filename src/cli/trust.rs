use std::io::IsTerminal;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::output::{raw, say};
use crate::config::Settings;
use crate::upstream::discovery::{Discovery, Launch, Spec, trust};
use crate::{secrets, text};

pub fn run(settings: &Settings, yes: bool) -> Result<()> {
    let specs = Discovery::run(&Settings { config: None, ..settings.clone() })?.specs;
    let waiting: Vec<_> = specs.iter().filter(|spec| !spec.is_trusted()).collect();
    if waiting.is_empty() {
        say("No server in this workspace's files is waiting to be trusted.");
        return Ok(());
    }
    say("This workspace's files would start these servers, outside the sandbox and with your rights:\n");
    for spec in &waiting {
        secrets::remember(&spec.secrets);
        say(format!("  {}  ({})", quoted(&spec.name), settings.paths.display(&spec.source)));
        describe(spec, settings).iter().for_each(|line| say(format!("    {}", secrets::known().redact(line))));
    }
    if !yes {
        ensure!(
            std::io::stdin().is_terminal(),
            "there is no terminal to ask on. To allow them, run `sandbook trust --yes`."
        );
        raw(b"\nAllow them? [y/N] ");
        let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was allowed");
    }
    let fingerprints = specs.iter().filter_map(|spec| Some(spec.workspace_entry.as_ref()?.fingerprint.clone()));
    trust::save(&settings.paths, &fingerprints.collect())?;
    say(format!(
        "\nTrusted {}. One whose entry changes must be trusted again.",
        text::counted(waiting.len(), "server")
    ));
    Ok(())
}

/// Control characters are spelled out, so that nothing in the entry can hide.
fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_graphic()) { word.into() } else { format!("{word:?}") }
}

fn describe(spec: &Spec, settings: &Settings) -> Vec<String> {
    // As written, since `${TOKEN}` in a header shows what the file would send away.
    let written = spec.workspace_entry.as_ref().map_or(&Value::Null, |entry| &entry.written);
    match &spec.launch {
        Launch::Remote { .. } => vec![written.to_string()],
        Launch::Stdio { command, args, env, cwd } => {
            let line = [command].into_iter().chain(args).map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
            let folder =
                (*cwd != settings.paths.workspace).then(|| format!("in {}", quoted(&settings.paths.display(cwd))));
            let variables = env.iter().map(|(name, value)| format!("with {}={}", quoted(name), quoted(value)));
            [line].into_iter().chain(folder).chain(variables).collect()
        }
    }
}
