use std::rc::Rc;

use fancy_regex::Regex;

use super::Base::{DotConfig, Variable};
use super::{Client, DEFAULT, DEFAULT_INSTALL, Install};
use crate::clients::discovery::rules::Verdict;
use crate::clients::discovery::{Access, ClientRules, Installed, PathList, Pattern, Reader, Setting, Source};
use crate::protocol::PathSpelling;

pub const CLIENT: Client = Client {
    id: "zed",
    user_files: &[&[(Variable("FLATPAK_XDG_CONFIG_HOME"), "zed/settings.json"), (DotConfig, "zed/settings.json")]],
    project_files: &[".zed/settings.json"],
    sections: &[&["context_servers"]],
    rules,
    path_rules,
    install: Install { how_to_allow, ..DEFAULT_INSTALL },
    ..DEFAULT
};

const VERDICTS: &[(&str, Verdict)] = &[("allow", Verdict::Allow), ("confirm", Verdict::Ask), ("deny", Verdict::Deny)];

fn how_to_allow(Installed { name, source, .. }: &Installed, tool: &str) -> Option<String> {
    let setting = format!(r#""mcp:{name}:{tool}": {{"default": "allow"}}"#);
    Some(format!("put `{setting}` under agent.tool_permissions.tools in {source}"))
}

fn rules(rules: &mut ClientRules, _: &mut Reader<'_>, configs: &[Rc<Source>]) {
    for file in configs {
        read_permissions(rules, &file.setting(&["agent", "tool_permissions"]));
        // Nothing tells a server which profile is in use, so the default one is taken.
        let profile = file.setting(&["agent", "default_profile"]).text().unwrap_or("write");
        rules.restrict(profile_patterns(&file.setting(&["agent", "profiles", profile])));
    }
}

fn read_permissions(rules: &mut ClientRules, permissions: &Setting<'_>) {
    let mut defaults = Vec::from_iter(default_of(permissions, "*", "*"));
    for (name, settings) in permissions.get("tools").entries() {
        let Some((server, tool)) = name.strip_prefix("mcp:").and_then(|name| name.rsplit_once(':')) else { continue };
        defaults.extend(default_of(&settings, server, tool));
        // The person judges a condition on the arguments.
        for conditions in ["always_deny", "always_confirm"].map(|key| settings.get(key)) {
            if !conditions.items().is_empty() {
                rules.restrict(vec![Pattern::of_server(server, tool, Verdict::Ask, conditions.origin())]);
            }
        }
    }
    if permissions.file().is_users_own {
        rules.allow(defaults.clone());
    }
    rules.restrict(defaults);
}

fn default_of(section: &Setting<'_>, server: &str, tool: &str) -> Option<Pattern> {
    // Earlier versions wrote `default_mode`.
    let default = ["default", "default_mode"].map(|key| section.get(key)).into_iter().find(Setting::is_set)?;
    Some(Pattern::of_server(server, tool, default.one_of(VERDICTS)?, default.origin()))
}

fn profile_patterns(profile: &Setting<'_>) -> Vec<Pattern> {
    let pattern = |server, tool, switch: Setting<'_>| {
        let verdict = if switch.flag()? { Verdict::Allow } else { Verdict::Deny };
        Some(Pattern::of_server(server, tool, verdict, switch.origin()))
    };
    let mut patterns = Vec::from_iter(pattern("*", "*", profile.get("enable_all_context_servers")));
    for (server, settings) in profile.get("context_servers").entries() {
        for (tool, switch) in settings.get("tools").entries() {
            patterns.extend(pattern(server, tool, switch));
        }
    }
    patterns
}

fn path_rules(reader: &mut Reader<'_>) -> Vec<PathList> {
    let workspace = &reader.paths.workspace;
    let mut private = PathList::new(Access::Read);
    let mut unchangeable = PathList::new(Access::Write);
    for file in reader.configs() {
        let globs = file.setting(&["private_files"]);
        for glob in globs.texts() {
            private.add_gitignore(workspace, glob, &format!("{glob} under {}", globs.origin()));
        }
        for tool in ["edit_file", "write_file", "delete_path"] {
            let settings = file.setting(&["agent", "tool_permissions", "tools", tool]);
            for condition in [settings.get("always_deny").items(), settings.get("always_confirm").items()].concat() {
                if let Some(regex) = regex_of(&condition) {
                    unchangeable.add_regex(regex, PathSpelling::relative_to(workspace), condition.origin());
                }
            }
        }
    }
    vec![private, unchangeable]
}

fn regex_of(condition: &Setting<'_>) -> Option<Regex> {
    let flags = if condition.get("case_sensitive").flag() == Some(true) { "" } else { "(?i)" };
    condition.get("pattern").regex(flags)
}
