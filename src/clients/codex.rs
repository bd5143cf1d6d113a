use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use fancy_regex::Regex;
use serde_json::Value;

use super::Base::{Etc, Home, ManagedPreferences, ManagedUserPreferences, Variable};
use super::{Choices, Client, DEFAULT, DEFAULT_INSTALL, Forwarding, Install, Passing, ProjectSearch};
use crate::clients::discovery::document::Document;
use crate::clients::discovery::{
    Access, ClientRules, Hook, Installed, Launch, PathList, PlainMatcher, Reader, Setting, Source, Subject,
};

pub const CLIENT: Client = Client {
    id: "codex",
    user_files: &[
        &[(Variable("CODEX_HOME"), "config.toml"), (Home, ".codex/config.toml")],
        &[(Etc("codex"), "managed_config.toml")],
    ],
    default_files: &[&[(Etc("codex"), "config.toml")]],
    embedded_configs,
    project_files: &[".codex/config.toml"],
    project_search: ProjectSearch::GitRoot,
    sections: &[&["mcp_servers"]],
    has_layers: true,
    passing: Passing::Only(PASSED_VARIABLES),
    forwarding: Forwarding::Listed,
    tool_prefix: "mcp__SERVER__",
    rules,
    path_rules,
    install: Install { defers_schemas: true, how_to_allow, ..DEFAULT_INSTALL },
    ..DEFAULT
};

const PASSED_VARIABLES: &[&str] =
    &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "TMPDIR", "TZ", "__CF_USER_TEXT_ENCODING"];
const HOOKS: [Choices; 2] =
    [&[(Variable("CODEX_HOME"), "hooks.json"), (Home, ".codex/hooks.json")], &[(Etc("codex"), "hooks.json")]];
const PROFILE: &str = "com.openai.codex.plist";
const PROFILES: [Choices; 2] = [&[(ManagedPreferences, PROFILE)], &[(ManagedUserPreferences, PROFILE)]];

/// A Mac's device profiles, each followed by the config that it holds.
fn embedded_configs(reader: &mut Reader<'_>) -> Vec<Rc<Source>> {
    let mut files = Vec::new();
    for profile in reader.user_files(&PROFILES) {
        let config = embedded_toml(reader, &profile, "config_toml_base64");
        // A file is read only once, so this is how `requirements` gets it.
        files.push(profile);
        files.extend(config);
    }
    files
}

/// What an administrator demands, in a file or in a Mac's device profile.
fn requirements(reader: &mut Reader<'_>, configs: &[Rc<Source>]) -> Vec<Rc<Source>> {
    let mut files = reader.user_files(&[&[(Etc("codex"), "requirements.toml")]]);
    let profiles = configs.iter().filter(|file| file.path.ends_with(PROFILE));
    files.extend(profiles.filter_map(|profile| embedded_toml(reader, profile, "requirements_toml_base64")));
    files
}

fn embedded_toml(reader: &mut Reader<'_>, profile: &Source, key: &str) -> Option<Rc<Source>> {
    let setting = profile.setting(&[key]);
    let Some(document) = decoded_toml(setting.text()?) else {
        setting.reject("TOML in base64");
        return None;
    };
    Some(reader.keep(profile.path.clone(), false, document))
}

fn decoded_toml(encoded: &str) -> Option<Document> {
    let bytes = BASE64_STANDARD.decode(encoded.replace(char::is_whitespace, "")).ok()?;
    Document::parse(String::from_utf8(bytes).ok()?, true).ok()
}

fn how_to_allow(Installed { name, source, .. }: &Installed, _tool: &str) -> Option<String> {
    Some(format!(r#"put `default_tools_approval_mode = "approve"` under [mcp_servers.{name}] in {source}"#))
}

fn rules(rules: &mut ClientRules, reader: &mut Reader<'_>, configs: &[Rc<Source>]) {
    let mut files = requirements(reader, configs);
    for file in &files {
        allow_only(rules, &file.setting(&["mcp_servers"]));
    }
    files.extend_from_slice(configs);
    files.extend(reader.user_files(&HOOKS));
    for folder in CLIENT.project_folders(&reader.paths.workspace) {
        files.extend(reader.files(folder, ".codex/hooks.json", true));
    }
    rules.guard(Hook::in_files(&files, &["PreToolUse"], PlainMatcher::WholeNames));
}

/// A server must have both the name and the identity that the list gives.
fn allow_only(rules: &mut ClientRules, list: &Setting<'_>) {
    if !list.is_set() {
        return;
    }
    let entries = list.entries().into_iter();
    let allowed: Vec<_> =
        entries.map(|(name, entry)| (name.to_owned(), entry.get("identity").value().clone())).collect();
    rules.ban_all_but(list.origin(), move |subject| {
        allowed.iter().any(|(name, identity)| name == subject.name && has_identity(subject, identity))
    });
}

fn has_identity(subject: &Subject<'_>, identity: &Value) -> bool {
    match subject.launch {
        Some(launch @ (Launch::Remote { .. } | Launch::Api(_))) => {
            let url = launch.url().unwrap_or_default();
            [url, url.trim_end_matches('/')].iter().any(|url| fits(&identity["url"], url))
        }
        Some(Launch::Stdio { command, args, .. }) => match identity["command"]["args"].as_array() {
            Some(wanted) => {
                identity["command"]["executable"] == *command
                    && wanted.len() == args.len()
                    && wanted.iter().zip(args).all(|(matcher, word)| fits(matcher, word))
            }
            None => identity["command"] == *command,
        },
        None => false,
    }
}

fn fits(matcher: &Value, text: &str) -> bool {
    match matcher["match"].as_str() {
        Some("exact") => matcher["value"] == text,
        Some("prefix") => matcher["value"].as_str().is_some_and(|prefix| text.starts_with(prefix)),
        Some("regex") => {
            let regex = matcher["expression"].as_str().and_then(|source| Regex::new(&format!("^(?:{source})$")).ok());
            regex.is_some_and(|regex| regex.is_match(text).unwrap_or(false))
        }
        _ => matcher == text,
    }
}

fn path_rules(reader: &mut Reader<'_>) -> Vec<PathList> {
    let mut hidden = PathList::new(Access::Read);
    let mut read_only = PathList::new(Access::Write);
    let configs = reader.configs();
    let mut files = requirements(reader, &configs);
    for file in &files {
        let denials = file.setting(&["permissions", "filesystem", "deny_read"]);
        for glob in denials.texts() {
            hidden.add_glob(reader.paths, glob, &format!("{glob} under {}", denials.origin()));
        }
    }
    files.extend(configs);
    // Each file's choice of profile counts, so that a workspace's cannot replace the user's.
    let mut profiles: Vec<_> = files.iter().filter_map(|file| file.setting(&["default_permissions"]).text()).collect();
    let mut done = Vec::new();
    while let Some(name) = profiles.pop() {
        if done.contains(&name) {
            continue;
        }
        done.push(name);
        for profile in files.iter().map(|file| file.setting(&["permissions", name])) {
            profiles.extend(profile.get("extends").text());
            for (path, access) in accesses("", &profile.get("filesystem")) {
                match access.value().as_str() {
                    Some("deny" | "none") => hidden.add_sandbox_path(reader.paths, &path, &access.origin()),
                    Some("read") => read_only.add_sandbox_path(reader.paths, &path, &access.origin()),
                    _ => {}
                }
            }
        }
    }
    vec![hidden, read_only]
}

/// A table maps each path to its access, or to such a table for the paths below it.
fn accesses<'a>(folder: &str, table: &Setting<'a>) -> Vec<(String, Setting<'a>)> {
    let mut found = Vec::new();
    for (name, access) in table.entries() {
        let path = match name {
            ":workspace_roots" | ":project_roots" => ".".to_owned(),
            _ if name.starts_with(':') => continue,
            _ => format!("{folder}{name}"),
        };
        if access.value().is_object() {
            found.extend(accesses(&format!("{path}/"), &access));
        } else {
            found.push((path, access));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Paths;

    #[test]
    fn toml_in_a_device_profile_is_read_or_reported() {
        let paths = Paths { home: "/h".into(), workspace: "/w".into(), user_config: "".into(), state: "".into() };
        let earlier = Default::default();
        let reader = &mut Reader::new(&paths, &earlier);
        let text = json!({"good": BASE64_STANDARD.encode("[mcp_servers.a]\nenabled = false"), "bad": "?"}).to_string();
        let profile = reader.keep(PROFILE.into(), false, Document::parse(text, false).unwrap());
        let config = embedded_toml(reader, &profile, "good").unwrap();
        assert_eq!(config.document.value, json!({"mcp_servers": {"a": {"enabled": false}}}));
        assert!(embedded_toml(reader, &profile, "bad").is_none());
        assert!(reader.take_unreadable()[0].message.ends_with("bad must be TOML in base64"));
    }
}
