//! Claude Code's servers, permissions and hooks. Its plugins and its rules on paths have a file each.

mod paths;
mod plugins;

use std::path::PathBuf;
use std::rc::Rc;

use super::Base::{Home, ManagedPreferences, ManagedUserPreferences, System, Variable};
use super::{Choices, Client, DEFAULT, DEFAULT_INSTALL, Install, ProjectSearch, entry_with_type, server_lists};
use crate::clients::discovery::rules::{Verdict, plain_name};
use crate::clients::discovery::{ClientRules, Hook, Installed, Pattern, PlainMatcher, Reader, Setting, Source};
use crate::config::{Paths, variable};

pub const CLIENT: Client = Client {
    id: "claude-code",
    user_files: &[&[(Variable("CLAUDE_CONFIG_DIR"), ".claude.json"), (Home, ".claude.json")], MANAGED_SERVERS],
    project_files: &[".mcp.json"],
    has_project_sections: true,
    project_search: ProjectSearch::AllParents,
    other_variables: &["CLAUDE_CODE_PLUGIN_CACHE_DIR"],
    is_impatient: false,
    tool_prefix: "mcp__SERVER__",
    rules,
    path_rules: paths::rules,
    install: Install { entry: entry_with_type, defers_schemas: true, how_to_allow, ..DEFAULT_INSTALL },
    ..DEFAULT
};

const FOLDER: Choices = &[(Variable("CLAUDE_CONFIG_DIR"), ""), (Home, ".claude")];
const MANAGED_SERVERS: Choices = &[(System("claude-code", "ClaudeCode"), "managed-mcp.json")];
const MANAGED_SETTINGS: [Choices; 5] = [
    &[(System("claude-code", "ClaudeCode"), "managed-settings.json")],
    &[(System("claude-code", "ClaudeCode"), "managed-settings.d/*.json")],
    &[(ManagedPreferences, "com.anthropic.claudecode.plist")],
    &[(ManagedUserPreferences, "com.anthropic.claudecode.plist")],
    // Its copy of what an organisation sets on Anthropic's server.
    &[(Variable("CLAUDE_CONFIG_DIR"), "remote-settings.json"), (Home, ".claude/remote-settings.json")],
];

pub fn folder(paths: &Paths) -> PathBuf {
    super::place(FOLDER, paths).unwrap_or_default()
}

struct Settings {
    /// Where only one value can hold, a later file's does.
    all: Vec<Rc<Source>>,
    managed: Vec<Rc<Source>>,
}

impl Settings {
    fn read(reader: &mut Reader<'_>) -> Self {
        let mut all = reader.files(&folder(reader.paths), "settings.json", false);
        all.extend(reader.project_files(".claude/settings.json"));
        all.extend(reader.project_files(".claude/settings.local.json"));
        let managed = reader.user_files(&MANAGED_SETTINGS);
        all.extend(managed.clone());
        Self { all, managed }
    }

    /// The files that may allow something: only the administrator's, if those set `lock`.
    fn allowing(&self, lock: &str) -> Vec<&Source> {
        let is_locked = self.managed.iter().any(|file| file.setting(&[lock]).flag() == Some(true));
        let files = if is_locked { &self.managed } else { &self.all };
        files.iter().filter(|file| file.is_users_own).map(|file| &**file).collect()
    }
}

fn how_to_allow(Installed { name, .. }: &Installed, tool: &str) -> Option<String> {
    let rule = format!("mcp__{}__{tool}", plain_name(name));
    let folder = variable("CLAUDE_CONFIG_DIR").unwrap_or("~/.claude".into());
    Some(format!(r#"add `"{rule}"` to permissions.allow in {folder}/settings.json, or pass --allowedTools {rule}"#))
}

fn rules(rules: &mut ClientRules, reader: &mut Reader<'_>, configs: &[Rc<Source>]) {
    let settings = Settings::read(reader);
    let managed_servers = reader.folder(MANAGED_SERVERS);
    if managed_servers.exists() {
        rules.make_exclusive(managed_servers.clone(), &reader.paths.display(&managed_servers));
    }
    for file in configs.iter().filter(|file| !file.in_workspace) {
        for project in reader.project_roots() {
            let record = file.setting(&["projects", &project.to_string_lossy()]);
            for name in record.get("disabledMcpServers").texts() {
                rules.ban_name(name, format!("disabledMcpServers in {}", file.shown));
            }
            ban_project_servers(rules, &record);
        }
    }
    read_server_lists(rules, &settings);
    read_permissions(rules, &settings);
    let hooks_of_plugins = plugins::read(reader, &settings.all);
    let switches = settings.all.iter().rev().filter(|file| file.is_users_own);
    let hooks_are_off = switches.filter_map(|file| file.setting(&["disableAllHooks"]).flag()).next() == Some(true);
    if hooks_are_off {
        read_hooks(rules, &settings.managed);
    } else {
        read_hooks(rules, &settings.all);
        read_hooks(rules, &hooks_of_plugins);
    }
}

fn read_server_lists(rules: &mut ClientRules, settings: &Settings) {
    for file in &settings.all {
        ban_project_servers(rules, &file.setting(&[]));
        server_lists::deny(rules, &file.setting(&["deniedMcpServers"]));
    }
    // Once without the workspace's files, so that they cannot widen the user's list.
    for files in [settings.allowing("allowManagedMcpServersOnly"), settings.all.iter().map(|file| &**file).collect()] {
        let lists: Vec<_> = files.iter().map(|file| file.setting(&["allowedMcpServers"])).collect();
        server_lists::allow_only(rules, &lists);
    }
}

fn ban_project_servers(rules: &mut ClientRules, section: &Setting<'_>) {
    for name in section.get("disabledMcpjsonServers").texts() {
        let name = name.to_owned();
        rules.ban(format!("disabledMcpjsonServers in {}", section.file().shown), move |subject| {
            subject.is_the_clients_own && subject.in_workspace && subject.is_named(&name)
        });
    }
}

fn read_permissions(rules: &mut ClientRules, settings: &Settings) {
    for file in &settings.all {
        for (key, verdict) in [("ask", Verdict::Ask), ("deny", Verdict::Deny)] {
            let list = file.setting(&["permissions", key]);
            // A list for each, since no rule here undoes another.
            for rule in list.texts() {
                rules.restrict(vec![pattern(rule, verdict, &list)]);
            }
        }
    }
    for file in settings.allowing("allowManagedPermissionRulesOnly") {
        let list = file.setting(&["permissions", "allow"]);
        // Claude Code skips an allow rule that does not spell its server's name.
        let spells_server = |rule: &&str| {
            let server = rule.strip_prefix("mcp__").and_then(|rest| rest.split("__").next());
            server.is_some_and(|server| !server.contains(['*', '?']))
        };
        let patterns = list.texts().into_iter().filter(spells_server).map(|rule| pattern(rule, Verdict::Allow, &list));
        rules.allow(patterns.filter(|pattern| pattern.verdict == Verdict::Allow).collect());
    }
}

fn pattern(rule: &str, verdict: Verdict, list: &Setting<'_>) -> Pattern {
    let (name, condition) = rule.trim().split_once('(').unwrap_or((rule.trim(), ")"));
    // The person judges a condition on the arguments.
    let verdict = if [")", "*)"].contains(&condition) { verdict } else { Verdict::Ask };
    let is_whole_server = name.strip_prefix("mcp__").is_some_and(|rest| !rest.contains("__") && !rest.contains('*'));
    let text = if is_whole_server { format!("{name}__*") } else { name.into() };
    Pattern::of_full_name(&text, verdict, format!("{rule} under {}", list.origin()))
}

fn read_hooks(rules: &mut ClientRules, files: &[Rc<Source>]) {
    rules.guard(Hook::in_files(files, &["PreToolUse"], PlainMatcher::WholeNames));
    // These stand in for a prompt. One for all tools still runs at the prompt for sandbook's own.
    let at_prompts = Hook::in_files(files, &["PermissionRequest"], PlainMatcher::WholeNames);
    rules.guard(at_prompts.into_iter().filter(|hook| hook.spells("mcp__")));
}
