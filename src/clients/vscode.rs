use std::rc::Rc;

use super::Base::{Application, Etc, Home, ManagedPreferences, ManagedUserPreferences, Variable};
use super::{Choices, Client, DEFAULT, DEFAULT_INSTALL, Install, entry_with_type, server_lists};
use crate::clients::discovery::rules::Verdict;
use crate::clients::discovery::{Access, ClientRules, Hook, PathList, Pattern, PlainMatcher, Reader, Source};

pub const CLIENT: Client = Client {
    id: "vscode",
    user_files: &[
        &[
            (Variable("VSCODE_PORTABLE"), "user-data/User/mcp.json"),
            (Variable("VSCODE_APPDATA"), "Code/User/mcp.json"),
            (Application, "Code/User/mcp.json"),
        ],
        &[
            (Variable("VSCODE_PORTABLE"), "user-data/User/profiles/*/mcp.json"),
            (Variable("VSCODE_APPDATA"), "Code/User/profiles/*/mcp.json"),
            (Application, "Code/User/profiles/*/mcp.json"),
        ],
        &[(Variable("COPILOT_HOME"), "mcp-config.json"), (Home, ".copilot/mcp-config.json")],
    ],
    project_files: &[".vscode/mcp.json"],
    sections: &[&["servers"], &["mcpServers"]],
    is_impatient: false,
    tool_prefix: "SERVER/",
    other_tool_prefixes: &["mcp_SERVER_", "mcp__SERVER__", "SERVER-"],
    rules,
    path_rules,
    install: Install { entry: entry_with_type, ..DEFAULT_INSTALL },
    ..DEFAULT
};

const USER_FOLDER: Choices = &[
    (Variable("VSCODE_PORTABLE"), "user-data/User"),
    (Variable("VSCODE_APPDATA"), "Code/User"),
    (Application, "Code/User"),
];
const POLICIES: [Choices; 3] = [
    &[(Etc("vscode"), "policy.json")],
    &[(ManagedPreferences, "com.microsoft.VSCode.plist")],
    &[(ManagedUserPreferences, "com.microsoft.VSCode.plist")],
];
const HOOKS: Choices = &[(Variable("COPILOT_HOME"), "hooks/*.json"), (Home, ".copilot/hooks/*.json")];

/// The same four rules have other names in an administrator's policy.
struct Keys {
    access: &'static str,
    allowed: &'static str,
    denied: &'static str,
    auto_approval: &'static str,
}

const IN_SETTINGS: Keys = Keys {
    access: "chat.mcp.access",
    allowed: "chat.mcp.allowedServers",
    denied: "chat.mcp.deniedServers",
    auto_approval: "chat.tools.eligibleForAutoApproval",
};
const IN_POLICY: Keys = Keys {
    access: "ChatMCP",
    allowed: "ChatAllowedMcpServers",
    denied: "ChatDeniedMcpServers",
    auto_approval: "ChatToolsEligibleForAutoApproval",
};

fn settings(reader: &mut Reader<'_>) -> Vec<Rc<Source>> {
    let folder = reader.folder(USER_FOLDER);
    let mut files = reader.files(&folder, "settings.json", false);
    files.extend(reader.files(&folder, "profiles/*/settings.json", false));
    files.extend(reader.project_files(".vscode/settings.json"));
    files
}

fn rules(rules: &mut ClientRules, reader: &mut Reader<'_>, _: &[Rc<Source>]) {
    let mut hook_files = reader.user_files(&[HOOKS]);
    hook_files.extend(reader.project_files(".github/hooks/*.json"));
    for file in settings(reader) {
        read_settings(rules, &file, &IN_SETTINGS);
        for place in hook_places(&file) {
            hook_files.extend(reader.named_files(place, "*.json", file.in_workspace));
        }
    }
    for file in reader.user_files(&POLICIES) {
        read_settings(rules, &with_values_parsed(reader, &file), &IN_POLICY);
    }
    rules.guard(Hook::in_files(&hook_files, &["PreToolUse", "preToolUse"], PlainMatcher::Regex));
}

/// A policy's lists and objects may be JSON within strings.
fn with_values_parsed(reader: &mut Reader<'_>, policy: &Source) -> Rc<Source> {
    let mut document = policy.document.clone();
    for value in document.value.as_object_mut().into_iter().flat_map(|object| object.values_mut()) {
        if let Some(parsed) = value.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            *value = parsed;
        }
    }
    reader.keep(policy.path.clone(), policy.in_workspace, document)
}

fn hook_places(file: &Source) -> Vec<&str> {
    let places = file.setting(&["chat.hookFilesLocations"]).entries().into_iter();
    places.filter(|(_, is_on)| is_on.flag() == Some(true)).map(|(place, _)| place).collect()
}

fn read_settings(rules: &mut ClientRules, file: &Source, keys: &Keys) {
    let access = file.setting(&[keys.access]);
    if access.value() == "none" || access.value() == false {
        rules.ban_all_but(access.origin(), |_| false);
    }
    server_lists::deny(rules, &file.setting(&[keys.denied]));
    server_lists::allow_only(rules, &[file.setting(&[keys.allowed])]);
    for (name, is_eligible) in file.setting(&[keys.auto_approval]).entries() {
        if is_eligible.flag() == Some(false) {
            let (server, tool) = name.rsplit_once('/').unwrap_or(("*", name));
            rules.restrict(vec![Pattern::of_server(server, tool, Verdict::Ask, is_eligible.origin())]);
        }
    }
}

fn path_rules(reader: &mut Reader<'_>) -> Vec<PathList> {
    let mut list = PathList::new(Access::Write);
    for file in settings(reader) {
        for place in hook_places(&file) {
            list.add_glob(reader.paths, place, &format!("chat.hookFilesLocations in {}", file.shown));
        }
        for (glob, is_approved) in file.setting(&["chat.tools.edits.autoApprove"]).entries() {
            // The files grant is itself the answer to a question about all files.
            if is_approved.flag() == Some(false) && !glob.chars().all(|c| "*/".contains(c)) {
                list.add_glob(reader.paths, glob, &is_approved.origin());
            }
        }
    }
    vec![list]
}
