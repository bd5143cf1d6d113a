use std::io::IsTerminal;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::output::{raw, say};
use crate::clients::discovery::{Discovery, Launch, Spec, trust};
use crate::config::Settings;
use crate::protocol::ChangedTool;
use crate::util::text;

pub fn run(settings: &Settings, yes: bool) -> Result<()> {
    let Discovery { specs, fingerprints, .. } = super::discover_everywhere(settings)?;
    let waiting: Vec<_> = specs.iter().filter(|spec| !spec.is_trusted()).collect();
    let servers = super::load_servers(settings)?;
    let changed = servers.changed_tools();
    if waiting.is_empty() && changed.is_empty() {
        say("No server in this workspace's files is waiting to be trusted, and no tool is known to have changed.");
        return Ok(());
    }
    for change in &changed {
        say(format!("{}\n", difference(change)));
    }
    if !waiting.is_empty() {
        say("This workspace's files would start these servers, outside the sandbox and with your rights:\n");
    }
    for spec in &waiting {
        say(format!("  {}  ({})", quoted(&spec.name), settings.paths.display(&spec.source)));
        for line in describe(spec, settings) {
            say(format!("    {line}"));
        }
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
    if !waiting.is_empty() {
        trust::save(&settings.paths, &fingerprints)?;
        let servers = text::counted(waiting.len(), "server");
        say(format!("\nTrusted {servers}. One whose entry changes must be trusted again."));
    }
    for change in &changed {
        servers.trust_change(change)?;
    }
    if !changed.is_empty() {
        say(format!("Trusted {}.", text::counted(changed.len(), "changed tool")));
    }
    Ok(())
}

pub fn difference(ChangedTool { server, tool, held, difference, .. }: &ChangedTool) -> String {
    let state = if *held { ", and is held until `sandbook trust`" } else { "" };
    let lines: String = difference.lines().map(|line| format!("\n  {line}")).collect();
    format!("The tool {}.{} has changed{state}:{lines}", quoted(server), quoted(tool))
}

/// Control characters are spelled out, so that nothing in the entry can hide.
fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_graphic()) { word.into() } else { format!("{word:?}") }
}

/// A file must not hide what it runs by calling that text a secret, so each value is judged on its own.
fn describe(spec: &Spec, settings: &Settings) -> Vec<String> {
    let mut written = spec.workspace_entry.as_ref().map_or(Value::Null, |entry| entry.written.clone());
    let from_outside = spec.secrets.beyond(&written.to_string());
    let shown = |name: &str, value: &str| {
        let mut secrets = from_outside.clone();
        if !value.trim_start_matches("Bearer ").contains(char::is_whitespace) {
            secrets.add_from(name, value);
        }
        secrets.redact_value_of(name, value)
    };
    let Launch::Stdio { command, args, env, cwd } = &spec.launch else {
        // As written, since `${TOKEN}` in a header shows what the file would send away.
        let tables = written.as_object_mut().into_iter().flatten().filter_map(|(_, table)| table.as_object_mut());
        for (name, value) in tables.flatten() {
            if let Some(text) = value.as_str().filter(|text| !text.contains('{')) {
                *value = shown(name, text).into();
            }
        }
        return vec![written.to_string()];
    };
    let words: Vec<_> = [command].into_iter().chain(args).collect();
    let mut lines = vec![words.iter().map(|word| quoted(&from_outside.redact(word))).collect::<Vec<_>>().join(" ")];
    if words.iter().any(|word| from_outside.redact(word) != **word) {
        lines.push(format!("written as {} {}", written["command"], written["args"]));
    }
    if *cwd != settings.paths.workspace {
        lines.push(format!("in {}", quoted(&settings.paths.display(cwd))));
    }
    lines.extend(env.iter().map(|(name, value)| format!("with {}={}", quoted(name), quoted(&shown(name, value)))));
    lines
}
