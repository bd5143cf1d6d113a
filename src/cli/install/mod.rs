//! `install` and `uninstall`.

mod config_file;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use config_file::ConfigFile;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::output::say;
use crate::config::Settings;
use crate::upstream::discovery::Discovery;
use crate::upstream::discovery::clients::{CLIENTS, Client, OWN};
use crate::{files, text};

const NAME: &str = "sandbook";
const OWN_SECTION: &[&str] = OWN.sections[0];

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_parser = client_names())]
    client: String,
    /// Only show the entry
    #[arg(long, conflicts_with = "move_servers")]
    print: bool,
    /// Also move the client's servers to sandbook's own file, so that it stops loading their schemas
    #[arg(long = "move")]
    move_servers: bool,
}

/// What `uninstall` needs to reverse an `install`.
#[derive(Default, Serialize, Deserialize)]
struct Receipt {
    /// The file before the first install, and the digest of what the last one wrote, unless it was edited in between.
    backup: Option<(PathBuf, String)>,
    /// Each server's name in the client's file, and in sandbook's.
    moved: Vec<(String, String)>,
}

pub fn client_names() -> PossibleValuesParser {
    CLIENTS.iter().map(|client| client.id).filter(|id| *id != OWN.id).collect::<Vec<_>>().into()
}

struct Target {
    client: &'static Client,
    file: ConfigFile,
    section: &'static [&'static str],
    receipt: Receipt,
    receipt_path: PathBuf,
}

impl Target {
    fn open(settings: &Settings, id: &str) -> Result<Self> {
        let client = CLIENTS.iter().find(|client| client.id == id).context("there is no such client")?;
        let places: Vec<_> = client
            .user_patterns(&settings.paths)
            .into_iter()
            .map(|(base, below)| base.join(below).components().collect::<PathBuf>())
            .collect();
        // OpenCode and Cline each have two homes, and read the one that exists.
        let existing = places.iter().take(2).find(|path| path.exists()).filter(|_| ["opencode", "cline"].contains(&id));
        let file = ConfigFile::open(existing.or(places.first()).context("the client has no config file")?)?;
        let deepest_in_use = client
            .sections
            .iter()
            .filter(|keys| keys.starts_with(client.sections[0]))
            .rfind(|keys| file.document.at(keys).is_object());
        let receipt_path = settings.paths.state.join("installs").join(format!("{id}.json"));
        let receipt = files::load(&receipt_path)?.unwrap_or_default();
        Ok(Self { client, section: deepest_in_use.unwrap_or(&client.sections[0]), file, receipt, receipt_path })
    }

    fn entries(&self) -> Vec<(String, Value)> {
        self.file.document.at(self.section).as_object().cloned().unwrap_or_default().into_iter().collect()
    }

    /// The backup, if the file is still as `install` left it.
    fn untouched_backup(&self) -> Option<PathBuf> {
        let (path, digest) = self.receipt.backup.clone()?;
        (self.file.original.as_ref().map(files::digest) == Some(digest) && path.exists()).then_some(path)
    }
}

fn own_file(settings: &Settings) -> Result<ConfigFile> {
    ConfigFile::open(&settings.paths.own_config().join("servers.json"))
}

fn entry_for(client: &Client) -> Result<Value> {
    // By its whole path, since clients start servers with a PATH of their own.
    let program = std::env::current_exe()?.to_str().context("sandbook's path is not UTF-8")?.to_owned();
    Ok(match client.id {
        "opencode" => json!({"type": "local", "command": [program, "--headless"]}),
        "vscode" | "claude-code" => json!({"type": "stdio", "command": program, "args": ["--headless"]}),
        _ => json!({"command": program, "args": ["--headless"]}),
    })
}

pub fn install(settings: &Settings, options: &Options) -> Result<()> {
    let mut target = Target::open(settings, &options.client)?;
    let (entry, shown) = (entry_for(target.client)?, settings.paths.display(&target.file.path));
    if options.print {
        say(target.file.sample(target.section, NAME, &entry)?.trim_end());
        return Ok(());
    }
    let is_first = target.file.document.at(target.section)[NAME].is_null();
    // An entry that is there may have flags of the user's own.
    if is_first {
        target.file.set(target.section, NAME, Some(&entry))?;
    }
    let mut own =
        own_file(settings).map(Some).or_else(|error| if options.move_servers { Err(error) } else { Ok(None) })?;
    let moved_before = target.receipt.moved.len();
    if let Some(own) = own.as_mut().filter(|_| options.move_servers) {
        move_servers(settings, &mut target, own)?;
    }
    if target.file.is_changed() {
        let backup = target.file.back_up()?;
        let first_backup = target.untouched_backup().or(backup.clone().filter(|_| is_first && moved_before == 0));
        target.receipt.backup = first_backup.map(|path| (path, files::digest(target.file.content())));
        // In this order, an interruption leaves a server in both files rather than in neither.
        own.iter().filter(|own| own.is_changed()).try_for_each(ConfigFile::save)?;
        files::store(&target.receipt_path, &target.receipt)?;
        target.file.save()?;
        say(format!("Changed {shown}. Restart the client to use sandbook."));
        backup.into_iter().for_each(|path| say(format!("The backup is {}.", settings.paths.display(&path))));
    } else {
        say(format!("sandbook is in {shown} already."));
    }
    let left: Vec<_> = target.entries().into_iter().map(|(name, _)| name).filter(|name| name != NAME).collect();
    if let Some(own) = own.filter(|_| options.move_servers) {
        say(format!(
            "Moved {} to {}.",
            text::counted(target.receipt.moved.len() - moved_before, "server"),
            settings.paths.display(&own.path)
        ));
        (!left.is_empty())
            .then(|| say(format!("Left in place, being disabled, broken or tied to that file: {}.", left.join(", "))));
    } else if !left.is_empty() {
        let count = text::counted(left.len(), "other server");
        say(format!(
            "The client keeps loading the schemas of its {count}. To end that, run `sandbook install {} --move`.",
            options.client
        ));
    }
    Ok(())
}

fn move_servers(settings: &Settings, target: &mut Target, own: &mut ConfigFile) -> Result<()> {
    let source = settings.paths.display(&target.file.path);
    let skipped = Discovery::run(&Settings { config: None, ..settings.clone() })?.skipped;
    let is_unusable =
        |name: &str| skipped.iter().any(|entry| entry.source == source && entry.name == name && !entry.is_twin);
    for (name, mut entry) in target.entries() {
        let text = entry.to_string();
        let names_a_nearby_file = text.split("{file:").skip(1).any(|path| !path.starts_with(['/', '~']));
        if name == NAME || is_unusable(&name) || names_a_nearby_file || !entry["headersHelper"].is_null() {
            continue;
        }
        if target.client.bare_variables {
            entry = serde_json::from_str(&with_braces(&text))?;
        }
        let candidates = [name.clone()]
            .into_iter()
            .chain((1..).map(|count| format!("{name}-{}", target.client.id) + &"_".repeat(count - 1)));
        let own_name =
            candidates.into_iter().find(|name| own.document.at(OWN_SECTION)[name].is_null()).unwrap_or_default();
        own.set(OWN_SECTION, &own_name, Some(&entry))?;
        target.file.set(target.section, &name, None)?;
        target.receipt.moved.push((name, own_name));
    }
    Ok(())
}

/// `$NAME` as `${NAME}`, which means the same in every file.
fn with_braces(text: &str) -> String {
    let mut parts = text.split('$');
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |text, part| {
        match part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len())) {
            (name, rest) if name.starts_with(|c: char| !c.is_ascii_digit()) => format!("{text}${{{name}}}{rest}"),
            _ => format!("{text}${part}"),
        }
    })
}

pub fn uninstall(settings: &Settings, client: &str) -> Result<()> {
    let mut target = Target::open(settings, client)?;
    let shown = settings.paths.display(&target.file.path);
    let mut own = (!target.receipt.moved.is_empty()).then(|| own_file(settings)).transpose()?;
    if !target.file.document.at(target.section)[NAME].is_null() {
        target.file.set(target.section, NAME, None)?;
    }
    let mut returned = 0;
    for (name, own_name) in target.receipt.moved.clone() {
        let Some(own) = own.as_mut() else { break };
        let entry = own.document.at(OWN_SECTION)[&own_name].clone();
        if !entry.is_null() && target.file.document.at(target.section)[&name].is_null() {
            target.file.set(target.section, &name, Some(&entry))?;
            own.set(OWN_SECTION, &own_name, None)?;
            returned += 1;
        }
    }
    if !target.file.is_changed() {
        say(format!("sandbook is not in {shown}."));
        return Ok(());
    }
    // If it says the same, the backup is better: it has the moved entries' comments and order.
    let backup = target.untouched_backup().map(|path| target.file.as_in(&path)).transpose()?;
    let says_the_same = |backup: &ConfigFile| {
        let servers = |file: &ConfigFile| file.document.at(target.section).as_object().cloned().unwrap_or_default();
        let before = Value::from(servers(backup)).to_string();
        let before = if target.client.bare_variables { with_braces(&before) } else { before };
        serde_json::from_str::<Value>(&before).is_ok_and(|before| before == Value::from(servers(&target.file)))
            || servers(backup) == servers(&target.file)
    };
    match backup.filter(says_the_same) {
        Some(backup) => backup.save()?,
        None => target.file.back_up().and_then(|_| target.file.save())?,
    }
    own.iter().try_for_each(ConfigFile::save)?;
    let _ = std::fs::remove_file(&target.receipt_path);
    say(format!(
        "Removed sandbook from {shown}{}.",
        if returned > 0 { format!(", and gave back {}", text::counted(returned, "server")) } else { String::new() }
    ));
    Ok(())
}
