use std::rc::Rc;

use super::Base::{Config, Home, System, Variable};
use super::{Choices, Client, DEFAULT, DEFAULT_INSTALL, ENV_REFERENCE, Install};
use crate::clients::discovery::rules::Verdict;
use crate::clients::discovery::{
    Access, ClientRules, Hook, Installed, PathList, Pattern, PlainMatcher, Reader, Setting, Source,
};

pub const CLIENT: Client = Client {
    id: "cursor",
    user_files: &[&[(Home, ".cursor/mcp.json")]],
    project_files: &[".cursor/mcp.json"],
    other_variables: &["CURSOR_CONFIG_DIR"],
    forwarding: ENV_REFERENCE,
    tool_prefix: "SERVER:",
    other_tool_prefixes: &["MCP:", ""],
    rules,
    path_rules,
    install: Install { defers_schemas: true, how_to_allow, ..DEFAULT_INSTALL },
    ..DEFAULT
};

const CLI_CONFIGS: [Choices; 2] = [
    &[(Variable("CURSOR_CONFIG_DIR"), "cli-config.json"), (Home, ".cursor/cli-config.json")],
    &[(Config, "cursor/cli-config.json")],
];
const HOOKS: [Choices; 2] = [&[(Home, ".cursor/hooks.json")], &[(System("cursor", "Cursor"), "hooks.json")]];

fn cli_configs(reader: &mut Reader<'_>) -> Vec<Rc<Source>> {
    let mut files = reader.user_files(&CLI_CONFIGS);
    files.extend(reader.project_files(".cursor/cli.json"));
    files
}

fn how_to_allow(Installed { name, .. }: &Installed, tool: &str) -> Option<String> {
    Some(format!(r#"add `"Mcp({name}:{tool})"` to permissions.allow in ~/.cursor/cli-config.json"#))
}

fn rules(rules: &mut ClientRules, reader: &mut Reader<'_>, _: &[Rc<Source>]) {
    for file in cli_configs(reader) {
        let patterns = |key, verdict| {
            let list = file.setting(&["permissions", key]);
            arguments_of("Mcp", &list).into_iter().map(|rule| pattern(rule, verdict, &list)).collect()
        };
        rules.restrict(patterns("deny", Verdict::Deny));
        if file.is_users_own {
            rules.allow(patterns("allow", Verdict::Allow));
        }
    }
    for file in reader.user_files(&[&[(Home, ".cursor/permissions.json")]]).iter().filter(|file| file.is_users_own) {
        let list = file.setting(&["mcpAllowlist"]);
        rules.allow(list.texts().into_iter().map(|rule| pattern(rule, Verdict::Allow, &list)).collect());
    }
    let mut hook_files = reader.user_files(&HOOKS);
    hook_files.extend(reader.project_files(".cursor/hooks.json"));
    rules.guard(Hook::in_files(&hook_files, &["beforeMCPExecution", "preToolUse"], PlainMatcher::Regex));
    ban_disabled_servers(rules, reader);
}

/// What stands between the brackets in rules such as `Mcp(github:*)`.
fn arguments_of<'a>(kind: &str, list: &Setting<'a>) -> Vec<&'a str> {
    let argument = |rule: &'a str| rule.trim().strip_prefix(kind)?.strip_prefix('(')?.strip_suffix(')');
    list.texts().into_iter().filter_map(argument).collect()
}

fn pattern(rule: &str, verdict: Verdict, list: &Setting<'_>) -> Pattern {
    let origin = format!("{rule} under {}", list.origin());
    let (server, tool) = rule.rsplit_once(':').unwrap_or((rule, "*"));
    if server.contains(['*', '?']) {
        Pattern::of_full_name(&format!("{server}:{tool}"), verdict, origin)
    } else {
        Pattern::of_server(server.trim(), tool.trim(), verdict, origin)
    }
}

/// `agent mcp disable` keeps a list for each project, in a folder that is named after the project's path.
fn ban_disabled_servers(rules: &mut ClientRules, reader: &mut Reader<'_>) {
    for root in reader.project_roots() {
        let root = root.to_string_lossy();
        let words: Vec<_> = root.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let file = reader.paths.home.join(".cursor/projects").join(words.join("-")).join("mcp-disabled.json");
        let Some(text) = reader.text(&file) else { continue };
        match serde_json::from_str::<Vec<String>>(&text) {
            Ok(names) => names.iter().for_each(|name| rules.ban_name(name, reader.paths.display(&file))),
            Err(error) => {
                let problem = format!("line {}: it must be a list of servers' names", error.line());
                reader.report_unreadable(&file, &problem, Some(text));
            }
        }
    }
}

fn path_rules(reader: &mut Reader<'_>) -> Vec<PathList> {
    let mut lists = PathList::in_ignore_files(reader, ".cursorignore");
    for file in cli_configs(reader) {
        let denials = file.setting(&["permissions", "deny"]);
        for (kind, access) in [("Read", Access::Read), ("Write", Access::Write)] {
            let mut list = PathList::new(access);
            for glob in arguments_of(kind, &denials) {
                let origin = format!("{kind}({glob}) under {}", denials.origin());
                if glob.contains('/') {
                    list.add_glob(reader.paths, glob, &origin);
                } else {
                    list.add_gitignore(&reader.paths.workspace, glob, &origin);
                }
            }
            lists.push(list);
        }
    }
    lists
}
