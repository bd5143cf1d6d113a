//! The `Read(…)` and `Edit(…)` rules, and the paths that Claude Code's own sandbox closes.

use std::path::Path;

use super::{Settings, folder};
use crate::clients::discovery::{Access, PathList, Reader, Source};
use crate::config::Paths;

pub fn rules(reader: &mut Reader<'_>) -> Vec<PathList> {
    let mut lists = Vec::new();
    for file in Settings::read(reader).all {
        for (tool, key, access) in [("Read", "denyRead", Access::Read), ("Edit", "denyWrite", Access::Write)] {
            lists.extend(permissions(&file, "deny", tool, access, reader.paths));
            lists.extend(permissions(&file, "ask", tool, access, reader.paths));
            lists.push(sandbox(&file, key, access, reader.paths));
        }
    }
    lists
}

fn permissions(file: &Source, key: &str, tool: &str, access: Access, paths: &Paths) -> [PathList; 2] {
    let setting = file.setting(&["permissions", key]);
    let above_settings = file.path.ancestors().nth(2).unwrap_or(&paths.workspace);
    let project = if file.in_workspace { above_settings } else { &paths.workspace };
    // They are apart because a `!` rule makes exceptions only among the relative ones.
    let mut anchored = PathList::new(access);
    let mut relative = PathList::new(access);
    for rule in setting.texts() {
        let Some(pattern) = pattern_in(rule.trim(), tool) else { continue };
        // The files grant is itself the answer to a question about all files.
        if key == "ask" && pattern.chars().all(|c| "*./".contains(c)) {
            continue;
        }
        let origin = format!("{rule} under {}", setting.origin());
        if pattern.starts_with("//") {
            anchored.add_gitignore(Path::new("/"), pattern, &origin);
        } else if pattern.starts_with("~/") {
            anchored.add_gitignore(&paths.home, &pattern[1..], &origin);
        } else if pattern.starts_with('/') && file.path == folder(paths).join("settings.json") {
            anchored.add_gitignore(&folder(paths), pattern, &origin);
        } else {
            let list = if pattern.starts_with('/') { &mut anchored } else { &mut relative };
            // Claude Code may have been started in either.
            for base in [project, &paths.workspace] {
                list.add_gitignore(base, &as_gitignore(pattern), &origin);
            }
        }
    }
    [anchored, relative]
}

fn pattern_in<'a>(rule: &'a str, tool: &str) -> Option<&'a str> {
    match rule.strip_prefix(tool)? {
        "" | "()" => Some("**"),
        rest => rest.strip_prefix('(')?.strip_suffix(')'),
    }
}

/// In a denial, `secrets/**` means a folder of that name at any depth.
fn as_gitignore(pattern: &str) -> String {
    let (sign, pattern) = pattern.split_at(usize::from(pattern.starts_with('!')));
    let pattern = pattern.strip_prefix("./").unwrap_or(pattern);
    match pattern.strip_suffix("/**") {
        Some(folder) if !folder.is_empty() && !folder.contains('/') && folder != ".." => format!("{sign}**/{pattern}"),
        _ => format!("{sign}{pattern}"),
    }
}

fn sandbox(file: &Source, key: &str, access: Access, paths: &Paths) -> PathList {
    let setting = file.setting(&["sandbox", "filesystem", key]);
    let mut list = PathList::new(access);
    for path in setting.texts() {
        list.add_sandbox_path(paths, path, &format!("{path} under {}", setting.origin()));
    }
    list
}
