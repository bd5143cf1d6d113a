use std::rc::Rc;

use super::Base::{Config, Home, System};
use super::{Choices, Client, DEFAULT, ENV_REFERENCE};
use crate::clients::discovery::{ClientRules, Hook, PathList, PlainMatcher, Reader, Source};

pub const CLIENT: Client = Client {
    id: "windsurf",
    user_files: &[&[(Home, ".codeium/windsurf/mcp_config.json")], &[(Config, "devin/mcp_config.json")]],
    project_files: &[".devin/mcp_config.json"],
    forwarding: ENV_REFERENCE,
    rules,
    path_rules: |reader| PathList::in_ignore_files(reader, ".codeiumignore"),
    ..DEFAULT
};

const HOOKS: [Choices; 3] = [
    &[(Home, ".codeium/windsurf/hooks.json")],
    &[(System("windsurf", "Windsurf"), "hooks.json")],
    &[(System("devin", "Devin"), "hooks.json")],
];

fn rules(rules: &mut ClientRules, reader: &mut Reader<'_>, _: &[Rc<Source>]) {
    let mut files = reader.project_files(".windsurf/hooks.json");
    files.extend(reader.user_files(&HOOKS));
    rules.guard(Hook::in_files(&files, &["pre_mcp_tool_use"], PlainMatcher::Regex));
}
