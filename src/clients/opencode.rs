use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::json;

use super::Base::{Config, Home, ManagedPreferences, ManagedUserPreferences, System, Variable};
use super::{Choices, Client, DEFAULT, DEFAULT_INSTALL, Install, ProjectSearch};
use crate::clients::discovery::document::Document;
use crate::clients::discovery::rules::{Verdict, fits, plain_name};
use crate::clients::discovery::{Access, ClientRules, Hook, Installed, PathList, Pattern, Reader, Setting, Source};

pub const CLIENT: Client = Client {
    id: "opencode",
    user_files: &[
        &[(Config, "opencode/opencode.json")],
        &[(Config, "opencode/opencode.jsonc")],
        &[(Variable("OPENCODE_CONFIG"), "")],
        &[(Home, ".opencode/opencode.json")],
        &[(Home, ".opencode/opencode.jsonc")],
        &[(Variable("OPENCODE_CONFIG_DIR"), "opencode.json")],
        &[(Variable("OPENCODE_CONFIG_DIR"), "opencode.jsonc")],
        &[(System("opencode", "opencode"), "opencode.json")],
        &[(System("opencode", "opencode"), "opencode.jsonc")],
        &[(ManagedPreferences, "ai.opencode.managed.plist")],
        &[(ManagedUserPreferences, "ai.opencode.managed.plist")],
    ],
    config_variable: Some("OPENCODE_CONFIG_CONTENT"),
    other_variables: &[PERMISSION_VARIABLE],
    project_files: &["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"],
    project_search: ProjectSearch::GitRoot,
    sections: &[&["mcp"], &["mcp", "servers"]],
    has_layers: true,
    rules,
    path_rules,
    install: Install {
        file_choices: 2,
        entry: |program, argument| json!({"type": "local", "command": [program, argument]}),
        allows_by_default: true,
        how_to_allow,
        ..DEFAULT_INSTALL
    },
    ..DEFAULT
};

const PERMISSION_VARIABLE: &str = "OPENCODE_PERMISSION";
const FOLDERS: [Choices; 3] =
    [&[(Config, "opencode")], &[(Home, ".opencode")], &[(Variable("OPENCODE_CONFIG_DIR"), "")]];
const VERDICTS: &[(&str, Verdict)] = &[("allow", Verdict::Allow), ("ask", Verdict::Ask), ("deny", Verdict::Deny)];

/// A rule in the form of OpenCode 2. For a server's tool, the action is its name and the resource is `*`.
#[derive(Clone)]
struct Permission {
    action: String,
    resource: String,
    verdict: Verdict,
    origin: String,
}

/// In each list, the last rule that fits decides.
struct Lists {
    users_permissions: Vec<Permission>,
    /// The workspace's files are in lists apart from the user's, so that they cannot allow what the user denies.
    all: Vec<Vec<Permission>>,
}

impl Lists {
    fn read(reader: &mut Reader<'_>, configs: &[Rc<Source>]) -> Self {
        let variable = reader.read_variable(PERMISSION_VARIABLE);
        let (users, others): (Vec<_>, Vec<_>) = configs.iter().cloned().partition(|file| file.is_users_own);
        let users_permissions = permissions(&users, variable.as_deref());
        let mut all = vec![
            users_permissions.clone(),
            permissions(configs, variable.as_deref()),
            tool_policies(&users),
            tool_policies(&others),
        ];
        for agent in BTreeSet::from([default_agent(&users), default_agent(configs)]) {
            all.extend(agent_files(reader, agent).into_iter().map(|file| section_permissions(&[file], &[], None)));
        }
        Self { users_permissions, all }
    }
}

fn how_to_allow(Installed { name, source, .. }: &Installed, tool: &str) -> Option<String> {
    Some(format!(r#"put `"{}_{tool}": "allow"` last under permission in {source}"#, plain_name(name)))
}

fn rules(rules: &mut ClientRules, reader: &mut Reader<'_>, configs: &[Rc<Source>]) {
    let lists = Lists::read(reader, configs);
    rules.allow(tool_patterns(&lists.users_permissions));
    for list in &lists.all {
        rules.restrict(tool_patterns(list));
    }
    let (users, others): (Vec<_>, Vec<_>) = configs.iter().cloned().partition(|file| file.is_users_own);
    ban_by_policy(rules, &users);
    ban_by_policy(rules, &others);
    rules.guard(plugin_hooks(reader));
}

fn tool_patterns(list: &[Permission]) -> Vec<Pattern> {
    let for_tools = list.iter().filter(|rule| fits(&rule.resource, "*"));
    for_tools.map(|rule| Pattern::of_full_name(&rule.action, rule.verdict, rule.origin.clone())).collect()
}

/// Nothing tells a server which agent is calling, so the default agent's rules are taken.
fn default_agent(layers: &[Rc<Source>]) -> &str {
    layers.iter().rev().find_map(|file| file.setting(&["default_agent"]).text()).unwrap_or("build")
}

/// The Markdown files that define an agent. Their rules only restrict.
fn agent_files(reader: &mut Reader<'_>, agent: &str) -> Vec<Rc<Source>> {
    let mut files = Vec::new();
    for folder in config_folders(reader) {
        for kind in ["agent", "agents", "mode", "modes"] {
            let path = folder.join(format!("{kind}/{agent}.md"));
            let Some(text) = reader.text(&path) else { continue };
            match Document::front_matter(text.clone()) {
                Ok(document) => files.push(reader.keep(path, false, document)),
                Err(error) => reader.report_unreadable(&path, &error.to_string(), Some(text)),
            }
        }
    }
    files
}

fn config_folders(reader: &Reader<'_>) -> Vec<PathBuf> {
    let mut folders: Vec<_> = FOLDERS.iter().filter_map(|place| super::place(place, reader.paths)).collect();
    folders.extend(CLIENT.project_folders(&reader.paths.workspace).iter().map(|folder| folder.join(".opencode")));
    folders
}

fn permissions(layers: &[Rc<Source>], variable: Option<&Source>) -> Vec<Permission> {
    let agent = default_agent(layers);
    let mut list = section_permissions(layers, &[], variable);
    for key in ["agent", "agents"] {
        list.extend(section_permissions(layers, &[key, agent], None));
    }
    list
}

fn section_permissions(layers: &[Rc<Source>], section: &[&str], variable: Option<&Source>) -> Vec<Permission> {
    let mut list = Vec::new();
    for key in ["tools", "permission"] {
        for file in layers {
            merge_table(&mut list, &file.setting(section).get(key));
        }
    }
    if let Some(variable) = variable {
        merge_table(&mut list, &variable.setting(&[]));
    }
    list.extend(layers.iter().flat_map(|file| statements(&file.setting(section).get("permissions"))));
    list
}

/// OpenCode 1 maps actions to verdicts. As in a JavaScript object, a key that comes again keeps its place.
fn merge_table(list: &mut Vec<Permission>, table: &Setting<'_>) {
    for (action, resources) in entries_or_all(table) {
        for (resource, setting) in entries_or_all(&resources) {
            let verdict = match setting.value().as_bool() {
                Some(true) => Some(Verdict::Allow),
                Some(false) => Some(Verdict::Deny),
                None => setting.one_of(VERDICTS),
            };
            let Some(verdict) = verdict else { continue };
            let rule =
                Permission { action: action.into(), resource: resource.into(), verdict, origin: setting.origin() };
            match list.iter_mut().find(|earlier| earlier.action == action && earlier.resource == resource) {
                Some(earlier) => *earlier = rule,
                None => list.push(rule),
            }
        }
    }
}

fn entries_or_all<'a>(table: &Setting<'a>) -> Vec<(&'a str, Setting<'a>)> {
    if table.value().is_string() || table.value().is_boolean() { vec![("*", table.clone())] } else { table.entries() }
}

fn statements(list: &Setting<'_>) -> Vec<Permission> {
    let statement = |item: &Setting<'_>| {
        let action = item.get("action").required_text()?;
        let resource = item.get("resource").text().unwrap_or("*");
        let name = if resource == "*" { action.into() } else { format!("{action} {resource}") };
        Some(Permission {
            action: action.into(),
            resource: resource.into(),
            verdict: item.get("effect").one_of(VERDICTS)?,
            origin: format!("{name} under {}", list.origin()),
        })
    };
    list.items().iter().filter_map(statement).collect()
}

fn policies(files: &[Rc<Source>]) -> Vec<Permission> {
    let lists =
        files.iter().flat_map(|file| [file.setting(&["experimental", "policies"]), file.setting(&["policies"])]);
    lists.flat_map(|list| statements(&list)).collect()
}

/// A policy on tools has a permission's `ACTION:RESOURCE` as its resource.
fn tool_policies(files: &[Rc<Source>]) -> Vec<Permission> {
    let on_tools = policies(files).into_iter().filter(|rule| ["tool.use", "permission"].contains(&&*rule.action));
    let split = |rule: Permission| {
        let (action, resource) = rule.resource.split_once(':').unwrap_or((&rule.resource, "*"));
        Permission { action: action.into(), resource: resource.into(), ..rule.clone() }
    };
    on_tools.map(split).collect()
}

fn ban_by_policy(rules: &mut ClientRules, files: &[Rc<Source>]) {
    let mut allowed_later = Vec::new();
    for rule in policies(files).into_iter().rev() {
        let names = match (&*rule.action, rule.resource.strip_prefix("mcp:")) {
            ("mcp.use", _) => rule.resource.clone(),
            ("integration.use", Some(names)) => names.to_owned(),
            _ => continue,
        };
        if rule.verdict == Verdict::Allow {
            allowed_later.push(names);
            continue;
        }
        let exceptions = allowed_later.clone();
        rules.ban(rule.origin, move |subject| {
            let is_meant = subject.is_named(&names) || (subject.is_the_clients_own && fits(&names, subject.name));
            is_meant && !exceptions.iter().any(|names| fits(names, subject.name))
        });
    }
}

/// A plugin judges calls in a function for `tool.execute.before`.
fn plugin_hooks(reader: &mut Reader<'_>) -> Vec<Hook> {
    let mut hooks = Vec::new();
    for folder in config_folders(reader) {
        for pattern in ["plugin/*.js", "plugin/*.ts", "plugins/*.js", "plugins/*.ts"] {
            for file in reader.matching(&folder, pattern) {
                if reader.text(&file).is_some_and(|code| code.contains("execute.before")) {
                    hooks.push(Hook::for_all_tools(format!("the plugin {}", reader.paths.display(&file))));
                }
            }
        }
    }
    hooks
}

fn path_rules(reader: &mut Reader<'_>) -> Vec<PathList> {
    let configs = reader.configs();
    let mut lists = Vec::new();
    for permissions in Lists::read(reader, &configs).all {
        for (action, access) in [("read", Access::Read), ("edit", Access::Write)] {
            let mut list = PathList::new(access);
            for rule in permissions.iter().filter(|rule| fits(&rule.action, action)) {
                // The files grant is itself the answer to a question about all files, and an exception to a rule
                // for all of OpenCode's tools.
                if rule.resource == "*" && (rule.verdict == Verdict::Ask || rule.action != action) {
                    continue;
                }
                let in_home = rule.resource.strip_prefix("~/").or(rule.resource.strip_prefix("$HOME/"));
                let (base, pattern) = match in_home {
                    Some(rest) => (&*reader.paths.home, rest),
                    None if rule.resource.starts_with('/') => (Path::new("/"), &*rule.resource),
                    None => (&*reader.paths.workspace, &*rule.resource),
                };
                list.add_wildcard(base, pattern, rule.verdict != Verdict::Allow, &rule.origin);
            }
            lists.push(list);
        }
    }
    lists
}
