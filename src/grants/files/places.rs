//! What sandbook and the clients keep outside any project, in case a workspace holds some of it after all.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::guards::{Guard, Guards, READ_ONLY_NAMES, client_config_format, resolved};
use crate::clients::{CLIENTS, choose};
use crate::config::{Settings, variable};
use crate::util::files::{self, entries};
use crate::util::secrets::Format;

/// Among the many files in a client's own folder, its configs have one of these in their names.
const CONFIG_WORDS: [&str; 4] = ["config", "hooks", "mcp", "settings"];

/// `programs` are those that the sandbox's backend runs on the host. It blocks.
pub fn guards(settings: &Settings, programs: Vec<PathBuf>) -> Result<Guards> {
    let paths = &settings.paths;
    let mut guards = Guards::new(&paths.workspace);
    let configs: Vec<_> = paths.other_own_config().into_iter().chain([paths.own_config()]).collect();
    for own in configs.iter().chain([&paths.state, &paths.with_default_state().state]) {
        let real = resolved(own);
        ensure!(!paths.workspace.starts_with(&real), "it is part of sandbook's own folder {}", paths.display(own));
        if real.starts_with(&paths.workspace) {
            // So that it is hidden before anything is stored in it.
            files::create_private_dir(own)?;
        }
        guards.add(own, Guard::Hidden);
    }
    // People keep these in a repository, and link to them.
    for file in configs.iter().flat_map(|folder| entries(folder)) {
        guards.add(&file, Guard::Hidden);
    }
    for file in client_configs(settings) {
        guards.add(&file, Guard::Blanked(Format::Quoted));
    }
    let in_home: Vec<_> = READ_ONLY_NAMES.iter().map(|name| paths.home.join(name)).collect();
    let settings_in_home = in_home.iter().flat_map(|folder| entries(folder)).filter(|path| path.is_file());
    let programs = programs.into_iter().chain(std::env::current_exe());
    for path in in_home.iter().cloned().chain(settings_in_home).chain(user_files(settings)).chain(programs) {
        guards.add(&path, Guard::ReadOnly);
    }
    Ok(guards)
}

/// The configs that apply in the workspace without lying in it: the user's own, and those of the folders above.
pub fn client_configs(settings: &Settings) -> BTreeSet<PathBuf> {
    let paths = &settings.paths;
    let folders = paths.workspace.ancestors().skip(1).chain([paths.home.as_path()]);
    let named: Vec<_> = folders.flat_map(|folder| READ_ONLY_NAMES.iter().map(|name| folder.join(name))).collect();
    let moved = ["CLAUDE_CONFIG_DIR", "CODEX_HOME"].into_iter().filter_map(variable).map(PathBuf::from);
    let inside = named.iter().cloned().chain(moved).flat_map(|folder| entries(&folder)).filter(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_config = name.ends_with(".json") || name.ends_with(".toml");
        is_config && (CONFIG_WORDS.iter().any(|word| name.contains(word)) || file.with_file_name("").ends_with("hooks"))
    });
    let themselves = named.iter().filter(|file| client_config_format(file).is_some()).cloned();
    let listed = user_files(settings).into_iter().flat_map(|path| entries(&path).chain([path]));
    let mut configs: BTreeSet<_> = inside.chain(themselves).chain(listed).filter(|file| file.is_file()).collect();
    configs.insert(paths.home.join(".claude/settings.json"));
    configs
}

/// Files of servers. For a pattern, it is the folder.
fn user_files(settings: &Settings) -> Vec<PathBuf> {
    let of_clients = CLIENTS.iter().flat_map(|client| client.user_files);
    let of_clients = of_clients.filter_map(|choices| choose(choices, &settings.paths));
    let of_clients = of_clients.map(|(base, pattern)| base.join(pattern.split('*').next().unwrap_or_default()));
    let all = of_clients.chain(settings.config.clone());
    all.filter_map(|path| Some(std::path::absolute(path).ok()?.components().collect())).collect()
}
