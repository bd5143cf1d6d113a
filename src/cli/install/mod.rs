//! `install` and `uninstall`, which put sandbook into a client's config and take it out. What differs from client to
//! client is in that client's file, under `clients`.

mod config_file;
pub mod environment;
mod moving;
mod target;
pub mod unattended;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use config_file::ConfigFile;
use moving::Moved;
use serde_json::{Value, json};
use target::{Target, entries, section_of};
use unattended::Unattended;

use super::discover_everywhere;
use super::output::say;
use crate::clients::discovery::Discovery;
use crate::clients::{CLIENTS, OWN};
use crate::config::{self, Paths, Settings};
use crate::util::{files, text};

const NAME: &str = "sandbook";
/// Well short of the 60 s after which some clients give up.
const REPLY_WITHIN: Duration = Duration::from_secs(50);

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_parser = client_names())]
    client: String,
    /// Only show the entry
    #[arg(long, conflicts_with = "move_servers")]
    print: bool,
    /// Also move the client's servers to sandbook's own file, so that its model reaches them only through sandbook
    #[arg(long = "move")]
    move_servers: bool,
}

pub fn client_names() -> PossibleValuesParser {
    CLIENTS.iter().map(|client| client.id).filter(|id| *id != OWN.id).collect::<Vec<_>>().into()
}

fn own_file(paths: &Paths) -> Result<ConfigFile> {
    ConfigFile::open(&paths.own_config().join("servers.json"))
}

/// Adds sandbook's entry, or what an entry that is there lacks. That one may have flags of the user's own.
fn write_entry(target: &mut Target, settings: &Settings, discovery: &Discovery) -> Result<()> {
    let Target { client, file, section, .. } = target;
    let keys = [section, &[NAME][..]].concat();
    // By its whole path, since clients start servers with a PATH of their own.
    let program = config::lasting_program()?.to_str().context("sandbook's path is not UTF-8")?.to_owned();
    if file.document.at(&keys).is_null() {
        file.set(section, NAME, Some(&(client.install.entry)(&program, "--headless")))?;
    }
    let mut command = file.document.at(&keys)["command"].clone();
    let first_word = if command.is_array() { command.get_mut(0) } else { Some(&mut command) };
    let lasts = |word: &str| which::which(word).is_ok_and(|found| !config::is_cached(&found));
    let is_gone = |word: &str| word.ends_with(NAME) && !word.contains(['$', '{', '~']) && !lasts(word);
    if let Some(word) = first_word.filter(|word| word.as_str().is_some_and(is_gone)) {
        *word = program.into();
        file.set(&keys, "command", Some(&command))?;
    }
    let key = if command.is_array() { "command" } else { "args" };
    let mut words = file.document.at(&keys)[key].as_array().cloned().unwrap_or_default();
    let has = |flag: &str| words.iter().filter_map(Value::as_str).any(|word| word.starts_with(flag));
    if client.is_impatient && has("--headless") && !has("--reply-within") {
        let time = settings.reply_within.map_or(REPLY_WITHIN, |given| given.min(REPLY_WITHIN));
        words.extend(["--reply-within".into(), time.as_secs_f64().to_string().into()]);
        file.set(&keys, key, Some(&words.into()))?;
    }
    environment::forward(file, &keys, client, &discovery.variables)
}

/// Adds sandbook to the client's list of allowed servers, or takes it out. An empty list allows all, and stays empty.
fn set_allowed(target: &mut Target, is_wanted: bool) -> Result<()> {
    let Some((section, key)) = target.client.install.allow_list else { return Ok(()) };
    let mut allowed = target.file.document.at(&[section, key]).as_array().cloned().unwrap_or_default();
    if !allowed.is_empty() && allowed.contains(&NAME.into()) != is_wanted {
        allowed.retain(|name| name != NAME);
        if is_wanted {
            allowed.push(NAME.into());
        }
        target.file.set(&[section], key, Some(&allowed.into()))?;
        target.receipt.joined_allowed = is_wanted;
    }
    Ok(())
}

pub fn install(settings: &Settings, options: &Options) -> Result<()> {
    let paths = &settings.paths;
    let mut target = Target::open(settings, &options.client)?;
    let shown = paths.display(&target.file.path);
    let discovery = discover_everywhere(settings)?;
    if options.print {
        target.file = target.file.emptied()?;
        write_entry(&mut target, settings, &discovery)?;
        say(target.file.content().trim_end());
        return Ok(());
    }
    let is_first = target.file.document.at(target.section)[NAME].is_null();
    write_entry(&mut target, settings, &discovery)?;
    set_allowed(&mut target, true)?;
    let mut own = options.move_servers.then(|| own_file(paths)).transpose()?;
    let moved = own.as_mut().map(|own| moving::move_out(&mut target, own, &discovery, paths)).transpose()?;
    if target.file.is_changed() {
        let backup = target.file.back_up()?;
        let first_backup = target.untouched_backup().or(if is_first { backup.clone() } else { None });
        target.receipt.backup = first_backup.map(|path| (path, files::digest(target.file.content())));
        // In this order, an interruption leaves a server in both files rather than in neither.
        if let Some(own) = own.as_ref().filter(|own| own.is_changed()) {
            own.save()?;
            paths.remember_config_home();
        }
        files::store(&target.receipt_path, &target.receipt)?;
        target.file.save()?;
        say(format!("Changed {shown}. Restart the client to use sandbook."));
        if let Some(backup) = backup {
            say(format!("The backup is {}.", paths.display(&backup)));
        }
    } else {
        say(format!("sandbook is in {shown} already."));
    }
    if config::is_cached(&config::program_file()?) {
        let copy = paths.display(&config::lasting_program()?);
        say(format!("This sandbook runs from a cache, so it was copied to {copy}. Install again to upgrade that."));
    }
    let discovery = discover_everywhere(settings)?;
    match own.zip(moved) {
        Some((own, moved)) => report_move(settings, &target, &own, &moved, &discovery),
        None => suggest_move(&target),
    }
    for installed in discovery.installed.iter().filter(|installed| installed.source == shown) {
        if let Some(ban) = &installed.banned_by {
            say(format!("The client will not use sandbook, because of {ban}. Allow sandbook there."));
        }
        match unattended::check(installed) {
            Unattended::Allowed => say("The client may call run_python unasked, in unattended runs too."),
            Unattended::Refused(advice) => say(format!("The client asks before run_python. {advice}")),
            Unattended::Unknown => say("For unattended runs, always allow run_python when the client asks about it."),
        }
    }
    say("Tools that may destroy wait for you. Unattended runs need `sandbook allow tool 'SERVER.TOOL'` first.");
    Ok(())
}

fn suggest_move(target: &Target) {
    let count_in = |project| {
        entries(&target.file, &section_of(project, target.section)).keys().filter(|name| *name != NAME).count()
    };
    let count: usize = target.scopes_in(&target.file).iter().map(count_in).sum();
    if count > 0 {
        let count = text::counted(count, "other server");
        let client = target.client.id;
        let state = if target.client.install.defers_schemas {
            "keeps a direct connection to"
        } else {
            "keeps loading the schemas of"
        };
        say(format!("The client {state} its {count}. To end that, run `sandbook install {client} --move`."));
    }
}

fn report_move(settings: &Settings, target: &Target, own: &ConfigFile, moved: &Moved, after: &Discovery) {
    let paths = &settings.paths;
    say(format!("Moved {} to {}.", text::counted(moved.count, "server"), paths.display(&own.path)));
    if !moved.left.is_empty() {
        say(format!("Left in place: {}.", moved.left.join(", ")));
    }
    let of_client = after.files.iter().filter(|file| file.client == target.client.id && file.entries > 0);
    for file in of_client.filter(|file| file.path != paths.display(&target.file.path)) {
        let servers = text::counted(file.entries, "server");
        say(format!("The client also loads {servers} from {}, which was not changed.", file.path));
    }
    if !moved.remote.is_empty() {
        let names = moved.remote.join(", ");
        say(format!("A sign-in stays with the client. If one of these needs one, run `sandbook login NAME`: {names}."));
    }
    if let Some(config) = &settings.config {
        let config = paths.display(config);
        say(format!("While the config setting names {config}, sandbook does not use the moved servers."));
    }
}

pub fn uninstall(settings: &Settings, client: &str) -> Result<()> {
    let mut target = Target::open(settings, client)?;
    let mut own = own_file(&settings.paths)?;
    let shown = settings.paths.display(&target.file.path);
    if !target.file.document.at(target.section)[NAME].is_null() {
        target.file.set(target.section, NAME, None)?;
    }
    if target.receipt.joined_allowed {
        set_allowed(&mut target, false)?;
    }
    let returned = moving::move_back(&mut target, &mut own)?;
    if !target.file.is_changed() {
        say(format!("sandbook is not in {shown}."));
        return Ok(());
    }
    // If it says the same, the backup is better: it has the moved entries' comments and order.
    let backup = target.untouched_backup().map(|path| target.file.as_in(&path)).transpose()?;
    match backup.filter(|backup| normalized(&backup.document.value) == normalized(&target.file.document.value)) {
        Some(backup) => backup.save()?,
        None => target.file.back_up().and_then(|_| target.file.save())?,
    }
    if own.is_changed() {
        own.save()?;
    }
    let _ = std::fs::remove_file(&target.receipt_path);
    say(format!(
        "Removed sandbook from {shown}{}.",
        if returned > 0 { format!(", and gave back {}", text::counted(returned, "server")) } else { String::new() }
    ));
    Ok(())
}

/// A config without the differences that a move there and back leaves: braces, and sections with nothing in them.
fn normalized(config: &Value) -> Value {
    let Value::Object(fields) = config else { return moving::with_braces(config) };
    let fields = fields.iter().map(|(key, field)| (key.clone(), normalized(field)));
    fields.filter(|(_, field)| !field.is_null() && *field != json!({})).collect()
}
