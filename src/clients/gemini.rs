use std::rc::Rc;

use super::Base::{Home, System, Variable};
use super::{Choices, Client, DEFAULT, DEFAULT_INSTALL, Forwarding, Install, Passing};
use crate::clients::discovery::rules::Verdict;
use crate::clients::discovery::{
    Access, ClientRules, Hook, Installed, PathList, Pattern, PlainMatcher, Reader, Setting, Source,
};
use crate::protocol::PathSpelling;

pub const CLIENT: Client = Client {
    id: "gemini",
    user_files: &[
        &[(Variable("GEMINI_CLI_HOME"), ".gemini/settings.json"), (Home, ".gemini/settings.json")],
        &[(Variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), ""), (System("gemini-cli", "GeminiCli"), "settings.json")],
    ],
    default_files: &[&[
        (Variable("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), ""),
        (System("gemini-cli", "GeminiCli"), "system-defaults.json"),
    ]],
    project_files: &[".gemini/settings.json"],
    bare_variables: true,
    passing: Passing::AllButSecrets { words: DROPPED_WORDS, names: DROPPED_NAMES },
    forwarding: Forwarding::Reference("$", ""),
    is_impatient: false,
    tool_prefix: "mcp_SERVER_",
    other_tool_prefixes: &["SERVER__", "mcp__SERVER__"],
    rules,
    path_rules,
    install: Install { allow_list: Some(("mcp", "allowed")), how_to_allow, ..DEFAULT_INSTALL },
    ..DEFAULT
};

const DROPPED_WORDS: &[&str] =
    &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "KEY", "AUTH", "CREDENTIAL", "CREDS", "PRIVATE", "CERT"];
#[rustfmt::skip]
const DROPPED_NAMES: &[&str] = &[
    "CLIENT_ID", "DB_URI", "CONNECTION_STRING", "AWS_DEFAULT_REGION", "AZURE_CLIENT_ID", "AZURE_TENANT_ID",
    "SLACK_WEBHOOK_URL", "TWILIO_ACCOUNT_SID", "DATABASE_URL", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_ACCOUNT",
    "FIREBASE_PROJECT_ID",
];

const FOLDER: Choices = &[(Variable("GEMINI_CLI_HOME"), ".gemini"), (Home, ".gemini")];
const SYSTEM_POLICIES: Choices = &[(System("gemini-cli", "GeminiCli"), "policies/*.toml")];
const VERDICTS: &[(&str, Verdict)] = &[("allow", Verdict::Allow), ("ask_user", Verdict::Ask), ("deny", Verdict::Deny)];

/// Added to a policy's own priority, which is under 1000.
const USER_TIER: f64 = 0.0;
const ADMIN_TIER: f64 = 1000.0;
const POLICY_PATHS: [(&str, f64); 2] = [("policyPaths", USER_TIER), ("adminPolicyPaths", ADMIN_TIER)];
/// Those that Gemini CLI gives to its lists of tools.
const NOT_CORE_PRIORITY: f64 = 240.0;
const CORE_PRIORITY: f64 = 250.0;
const ALLOWED_PRIORITY: f64 = 300.0;

struct Policy {
    priority: f64,
    pattern: Pattern,
    /// Whether it depends on a call's arguments, or on the tool's annotations.
    has_condition: bool,
}

fn how_to_allow(Installed { name, source, .. }: &Installed, _tool: &str) -> Option<String> {
    Some(format!(r#"put `"trust": true` in the entry {name} in {source}"#))
}

fn rules(rules: &mut ClientRules, reader: &mut Reader<'_>, configs: &[Rc<Source>]) {
    let folder = reader.folder(FOLDER);
    for file in configs {
        read_server_lists(rules, file);
        restrict_each(rules, &file.setting(&["tools", "exclude"]), Verdict::Deny);
        restrict_each(rules, &file.setting(&["excludeTools"]), Verdict::Deny);
        restrict_each(rules, &file.setting(&["tools", "confirmationRequired"]), Verdict::Ask);
    }
    for file in reader.files(&folder, "mcp-server-enablement.json", false) {
        for (name, state) in file.setting(&[]).entries() {
            if state.get("enabled").flag() == Some(false) {
                rules.ban_name(name, file.shown.clone());
            }
        }
    }
    for manifest in reader.files(&folder, "extensions/*/gemini-extension.json", false) {
        restrict_each(rules, &manifest.setting(&["excludeTools"]), Verdict::Deny);
    }
    let switches = configs.iter().rev().filter(|file| file.is_users_own);
    if switches.filter_map(|file| file.setting(&["hooksConfig", "enabled"]).flag()).next() != Some(false) {
        let files = [configs, &reader.files(&folder, "extensions/*/hooks/hooks.json", false)].concat();
        rules.guard(Hook::in_files(&files, &["BeforeTool"], PlainMatcher::Regex));
    }
    read_policies(rules, reader, configs);
}

fn read_server_lists(rules: &mut ClientRules, file: &Source) {
    // Older settings have the same lists at the top.
    rules.ban_names(&file.setting(&["mcp", "excluded"]));
    rules.ban_names(&file.setting(&["excludeMCPServers"]));
    for list in [file.setting(&["mcp", "allowed"]), file.setting(&["allowMCPServers"])] {
        let allowed: Vec<_> = list.texts().into_iter().map(str::to_owned).collect();
        if !allowed.is_empty() {
            let origin = format!("the list of allowed servers in {}", file.shown);
            rules.ban_all_but(origin, move |subject| allowed.iter().any(|name| subject.is_named(name)));
        }
    }
}

/// A bare name means that tool of any server.
fn restrict_each(rules: &mut ClientRules, list: &Setting<'_>, verdict: Verdict) {
    for name in list.texts() {
        let bare = || Pattern::of_server("*", name, verdict, list.origin());
        rules.restrict(vec![pattern(name, verdict, list.origin()).unwrap_or_else(bare)]);
    }
}

/// `SERVER__TOOL` is the older way to write `mcp_SERVER_TOOL`. Other names are those of Gemini CLI's own tools.
fn pattern(name: &str, verdict: Verdict, origin: String) -> Option<Pattern> {
    if name == "*" || name.starts_with("mcp_") {
        return Some(Pattern::of_full_name(name, verdict, origin));
    }
    name.split_once("__").map(|(server, tool)| Pattern::of_server(server, tool, verdict, origin))
}

/// The files of each place, with its tier.
fn policy_files(reader: &mut Reader<'_>, configs: &[Rc<Source>]) -> Vec<(f64, Vec<Rc<Source>>)> {
    let folder = reader.folder(FOLDER);
    let mut tiers = vec![
        (USER_TIER, reader.files(&folder, "policies/*.toml", false)),
        (ADMIN_TIER, reader.user_files(&[SYSTEM_POLICIES])),
        (USER_TIER, reader.project_files(".gemini/policies/*.toml")),
        (USER_TIER, reader.files(&folder, "extensions/*/policies/*.toml", true)),
    ];
    for file in configs {
        for (key, tier) in POLICY_PATHS {
            for path in file.setting(&[key]).texts() {
                tiers.push((tier, reader.named_files(path, "*.toml", !file.is_users_own)));
            }
        }
    }
    tiers
}

fn read_policies(rules: &mut ClientRules, reader: &mut Reader<'_>, configs: &[Rc<Source>]) {
    // The workspace's and the extensions' stand alone, so that they never outrank the user's.
    let mut users = Vec::new();
    let mut others = Vec::new();
    for file in configs {
        let policies = if file.is_users_own { &mut users } else { &mut others };
        policies.extend(policies_in_settings(file));
    }
    for (tier, files) in policy_files(reader, configs) {
        for file in files {
            let policies = if file.is_users_own { &mut users } else { &mut others };
            policies.extend(file.setting(&["rule"]).items().iter().flat_map(|rule| policies_in_rule(rule, tier)));
        }
    }
    restrict_by(rules, &mut others);
    restrict_by(rules, &mut users);
    rules.allow(unconditional(&users));
}

/// It leaves them sorted, with the one that wins last.
fn restrict_by(rules: &mut ClientRules, policies: &mut [Policy]) {
    policies.sort_by(|one, other| {
        one.priority.total_cmp(&other.priority).then(one.pattern.verdict.cmp(&other.pattern.verdict))
    });
    rules.restrict(unconditional(policies));
    // A rule with a condition asks, unless a higher one allows. It never lifts a lower rule's denial.
    for (index, Policy { pattern, .. }) in policies.iter().enumerate().filter(|(_, policy)| policy.has_condition) {
        let asking = Pattern { verdict: pattern.verdict.min(Verdict::Ask), ..pattern.clone() };
        rules.restrict([asking].into_iter().chain(unconditional(&policies[index..])).collect());
    }
}

fn unconditional(policies: &[Policy]) -> Vec<Pattern> {
    policies.iter().filter(|policy| !policy.has_condition).map(|policy| policy.pattern.clone()).collect()
}

fn policies_in_settings(file: &Source) -> Vec<Policy> {
    let mut ranked = Vec::new();
    let core = file.setting(&["tools", "core"]);
    if core.is_set() {
        ranked.push((NOT_CORE_PRIORITY, Pattern::of_full_name("*", Verdict::Deny, core.origin())));
    }
    for (priority, list) in [(CORE_PRIORITY, core), (ALLOWED_PRIORITY, file.setting(&["tools", "allowed"]))] {
        let patterns = list.texts().into_iter().filter_map(|name| pattern(name, Verdict::Allow, list.origin()));
        ranked.extend(patterns.map(|pattern| (priority, pattern)));
    }
    ranked.into_iter().map(|(priority, pattern)| Policy { priority, pattern, has_condition: false }).collect()
}

fn holds_by_default(rule: &Setting<'_>) -> bool {
    let modes = rule.get("modes").texts();
    (modes.is_empty() || modes.contains(&"default")) && !rule.get("subagent").is_set()
}

fn policies_in_rule(rule: &Setting<'_>, tier: f64) -> Vec<Policy> {
    let Some(verdict) = rule.get("decision").one_of(VERDICTS) else { return Vec::new() };
    let has = |keys: &[&str]| keys.iter().any(|key| rule.get(key).is_set());
    if !holds_by_default(rule) || has(&["commandPrefix", "commandRegex"]) {
        return Vec::new();
    }
    let has_condition =
        has(&["argsPattern", "toolAnnotations"]) || (verdict == Verdict::Allow && has(&["interactive"]));
    let priority = tier + rule.get("priority").number().unwrap_or_default();
    let origin = format!("a policy in {}", rule.file().shown);
    let names = if has(&["toolName"]) { rule.get("toolName").texts() } else { vec!["*"] };
    let patterns = names.into_iter().filter_map(|name| match rule.get("mcpName").text() {
        Some(server) => {
            let tool = name.strip_prefix(&format!("mcp_{server}_")).unwrap_or(name);
            Some(Pattern::of_server(server, tool, verdict, origin.clone()))
        }
        None => pattern(name, verdict, origin.clone()),
    });
    patterns.map(|pattern| Policy { priority, pattern, has_condition }).collect()
}

fn path_rules(reader: &mut Reader<'_>) -> Vec<PathList> {
    let mut hidden = PathList::new(Access::Read);
    let mut read_only = PathList::new(Access::Write);
    let configs = reader.configs();
    // Or a cell could lift the policies that are kept in the workspace.
    for list in configs.iter().flat_map(|file| POLICY_PATHS.map(|(key, _)| file.setting(&[key]))) {
        for path in list.texts() {
            read_only.add_glob(reader.paths, path, &list.origin());
        }
    }
    for file in policy_files(reader, &configs).into_iter().flat_map(|(_, files)| files) {
        for rule in file.setting(&["rule"]).items().iter().filter(|rule| holds_by_default(rule)) {
            let tools = rule.get("toolName").texts();
            let list = if tools.contains(&"read_file") {
                &mut hidden
            } else if tools.contains(&"write_file") || tools.contains(&"replace") {
                &mut read_only
            } else {
                continue;
            };
            let arguments = rule.get("argsPattern");
            if arguments.is_set()
                && rule.get("decision").one_of(VERDICTS) != Some(Verdict::Allow)
                && let Some(regex) = arguments.regex("")
            {
                for spelling in [PathSpelling::absolute(), PathSpelling::relative_to(&reader.paths.workspace)] {
                    let in_arguments = PathSpelling { before: r#"{"file_path":""#, after: r#""}"#, ..spelling };
                    list.add_regex(regex.clone(), in_arguments, format!("a policy in {}", file.shown));
                }
            }
        }
    }
    let mut lists = PathList::in_ignore_files(reader, ".geminiignore");
    lists.extend([hidden, read_only]);
    lists
}
