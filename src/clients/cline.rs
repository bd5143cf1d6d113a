use std::rc::Rc;

use super::Base::{Application, Home, Variable};
use super::{BASIC_VARIABLES, Choices, Client, DEFAULT, DEFAULT_INSTALL, ENV_REFERENCE, Install, Passing};
use crate::clients::discovery::{ClientRules, Hook, Installed, PathList, Reader, Source};

pub const CLIENT: Client = Client {
    id: "cline",
    user_files: &[
        &[
            (Variable("CLINE_MCP_SETTINGS_PATH"), ""),
            (Variable("CLINE_DATA_DIR"), "settings/cline_mcp_settings.json"),
            (Variable("CLINE_DIR"), "data/settings/cline_mcp_settings.json"),
            (Home, ".cline/data/settings/cline_mcp_settings.json"),
        ],
        &[(Application, "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json")],
    ],
    passing: Passing::Only(BASIC_VARIABLES),
    forwarding: ENV_REFERENCE,
    rules,
    path_rules: |reader| PathList::in_ignore_files(reader, ".clineignore"),
    install: Install { file_choices: 2, how_to_allow, ..DEFAULT_INSTALL },
    ..DEFAULT
};

const HOOKS: Choices = &[(Variable("CLINE_DIR"), "hooks"), (Home, ".cline/hooks")];

fn how_to_allow(Installed { name, source, .. }: &Installed, tool: &str) -> Option<String> {
    Some(format!(r#"put `"autoApprove": ["{tool}"]` in the entry {name} in {source}"#))
}

/// A hook is a program that is named after its event, and it has no matcher.
fn rules(rules: &mut ClientRules, reader: &mut Reader<'_>, configs: &[Rc<Source>]) {
    let mut folders = vec![reader.folder(HOOKS)];
    // Only for those who use Cline, since macOS asks the user before a program may look in Documents.
    if !configs.is_empty() {
        folders.extend(["Hooks", "Rules/Hooks"].map(|name| reader.paths.home.join("Documents/Cline").join(name)));
    }
    folders.extend([".clinerules/hooks", ".cline/hooks"].map(|name| reader.paths.workspace.join(name)));
    for folder in folders {
        for file in reader.matching(&folder, "*") {
            if file.file_stem().is_some_and(|name| name.eq_ignore_ascii_case("PreToolUse")) {
                rules.guard([Hook::for_all_tools(format!("the hook {}", reader.paths.display(&file)))]);
            }
        }
    }
}
