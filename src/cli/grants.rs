//! `allow` and `revoke`, and what `doctor` says of grants.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::output::{self, note, say};
use super::typed_value;
use crate::config::{Settings, parse_grant};
use crate::grants::{self, Ledger, Remembered, Store};
use crate::protocol::{FileAccess, Grant, GrantScope, HeldGrant};

#[derive(clap::Args)]
pub struct AllowOptions {
    /// Without one, the grants are listed
    #[arg(value_parser = Grant::KINDS)]
    kind: Option<String>,
    /// read or write; nothing for git; packages' names or globs; hosts, as HOST[:PORT] or '*.example.com'; tools, as 'server.tool'; secrets, as NAME@HOST[:PORT][?PARAMETER]; variables' names; or ports
    #[arg(required_if_eq_any = kinds_except(&["git"]))]
    what: Vec<String>,
    /// List them as JSON
    #[arg(long, conflicts_with = "kind")]
    json: bool,
}

#[derive(clap::Args)]
pub struct RevokeOptions {
    #[arg(value_parser = Grant::KINDS)]
    kind: String,
    /// The words that granted it. `revoke files` and `revoke git` need none
    #[arg(required_if_eq_any = kinds_except(&["files", "git"]))]
    what: Vec<String>,
}

impl AllowOptions {
    pub fn grants(&self) -> Result<Vec<Grant>> {
        parse(self.kind.as_deref().unwrap_or_default(), &self.what)
    }
}

impl RevokeOptions {
    pub fn grants(&self) -> Result<Vec<Grant>> {
        if self.kind == "files" && self.what.is_empty() {
            return Ok(vec![Grant::Files(FileAccess::Read)]);
        }
        parse(&self.kind, &self.what)
    }
}

fn kinds_except(excepted: &[&str]) -> Vec<(&'static str, &'static str)> {
    Grant::KINDS.into_iter().filter(|kind| !excepted.contains(kind)).map(|kind| ("kind", kind)).collect()
}

fn parse(kind: &str, words: &[String]) -> Result<Vec<Grant>> {
    if kind == "git" && words.is_empty() {
        return Ok(vec![Grant::Git]);
    }
    words
        .iter()
        .map(|word| parse_grant(kind, word).with_context(|| format!("{:?} is not valid", without_value(kind, word))))
        .collect()
}

/// Someone who writes `NAME=value` must not find the value in an error.
fn without_value<'a>(kind: &str, word: &'a str) -> &'a str {
    let is_assignment = matches!(kind, "secret" | "env");
    if is_assignment { word.split_inclusive('=').next().unwrap_or(word) } else { word }
}

fn ledger(settings: &Settings, remembered: Remembered) -> Ledger {
    let mut ledger = Ledger::new(&settings.grants);
    ledger.remember(remembered);
    ledger
}

pub fn allow(settings: &Settings, options: &AllowOptions) -> Result<()> {
    let store = Store::of(&settings.paths);
    let grants = options.grants()?;
    if grants.is_empty() {
        list(settings, &ledger(settings, store.read()?).held(), options.json);
        return Ok(());
    }
    let names: BTreeSet<_> = grants.iter().filter_map(Grant::variable).collect();
    let find = |name| typed_value::find_or_ask(name, store.variables().sources());
    let origins: Vec<_> = names.into_iter().map(find).collect::<Result<_>>()?;
    let ledger = ledger(settings, store.allow(&grants)?);
    for grant in &grants {
        say(format!("Cells in {} may {}.", settings.paths.display(&settings.paths.workspace), grant.meaning()));
        if !ledger.can_be_given(grant) {
            note("That is remembered, but the setting `files` is none, which keeps them closed while it stays.");
        }
        if *grant == Grant::Git && ledger.files() == FileAccess::None {
            note("That needs the workspace's files too: `sandbook allow files read`, or `write`.");
        }
    }
    origins.into_iter().for_each(say);
    Ok(())
}

fn list(settings: &Settings, held: &[HeldGrant], as_json: bool) {
    if as_json {
        let row = |HeldGrant { grant, scope }: &HeldGrant| serde_json::json!({"kind": grant.kind(), "what": grant.what(), "scope": scope});
        output::json(&held.iter().map(row).collect::<Vec<_>>());
    } else if held.is_empty() {
        say(format!(
            "Nothing is granted in {}. Try `sandbook allow files read`, `allow package NAME`, `allow host HOST` or \
            `allow tool SERVER.TOOL`.",
            settings.paths.display(&settings.paths.workspace)
        ));
    } else {
        let rows = held.iter().map(|held| [held.grant.to_string(), held.scope.to_string()]);
        output::table(["GRANT", "GIVEN"], rows.collect());
    }
}

pub fn revoke(settings: &Settings, options: &RevokeOptions) -> Result<()> {
    let store = Store::of(&settings.paths);
    let grants = options.grants()?;
    let before = store.read()?.granted;
    let after = store.revoke(&grants)?;
    for grant in before.difference(&after.granted) {
        say(format!("Revoked {grant}."));
    }
    let ledger = ledger(settings, after);
    for grant in &grants {
        match ledger.giver_of(grant) {
            Some(HeldGrant { grant: wider, scope: GrantScope::Setting }) => {
                bail!("cells may still {}: the settings grant {wider}. Take it out of them", grant.meaning())
            }
            Some(held) => bail!("cells may still {}: revoke {} too", grant.meaning(), held.grant),
            None => ensure!(
                before.iter().any(|held| grants::takes_back(grant, held)),
                "{grant} was not remembered for this workspace (`sandbook allow` lists what is). A running session \
                that was given it once loses it; one that has it from a flag keeps it"
            ),
        }
    }
    Ok(())
}

/// For `doctor`.
pub fn check(settings: &Settings) -> Result<String> {
    let store = Store::of(&settings.paths);
    let remembered = store.read().context("delete the file, and grant again what is needed")?;
    let held = ledger(settings, remembered).held();
    store.check_possible(&held.iter().map(|held| held.grant.clone()).collect::<Vec<_>>())?;
    let line = |held: &HeldGrant| {
        let Some(name) = held.grant.variable() else { return Ok(format!("{}, {}", held.grant, held.scope)) };
        let (_, source) = store.variables().sources().find(name)?.with_context(|| grants::no_value(name))?;
        Ok(format!("{}, {}; its value is {source}", held.grant, held.scope))
    };
    let lines: Vec<_> = held.iter().map(line).collect::<Result<_>>()?;
    Ok(if lines.is_empty() { "none, so the sandbox is closed".into() } else { lines.join("\n") })
}
