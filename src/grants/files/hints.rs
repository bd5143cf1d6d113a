//! What to say to a cell that failed over a file of the workspace.

use std::path::{Component, Path};

use cap_std::fs::Dir;

use super::file_index::FileIndex;
use crate::config::Settings;
use crate::grants::remedy::Remedy;
use crate::grants::store::check_possible;
use crate::kernel::{FileError, FileErrorKind};
use crate::protocol::{FileAccess, Grant};
use crate::sandbox::{Access, Mask};
use crate::undo::name;

const MAX_PATHS: usize = 20;

/// For a sandbox without the workspace, whose own working directory is `stand_in`. It blocks.
pub fn when_closed(settings: &Settings, stand_in: &Path, error: &FileError) -> Option<String> {
    if error.kind == FileErrorKind::Closed {
        return None;
    }
    let workspace = &settings.paths.workspace;
    let root = Dir::open_ambient_dir(workspace, cap_std::ambient_authority()).ok()?;
    error.paths.iter().take(MAX_PATHS).find_map(|written| {
        let path = written.strip_prefix(workspace).or(written.strip_prefix(stand_in)).unwrap_or(written);
        if path.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir)) {
            None
        } else if root.exists(Path::new(".").join(path)) {
            let fact = format!("{} is in the workspace, which is closed to cells.", name(written));
            Some(fact + &how_to_get(settings, Grant::Files(FileAccess::Read)))
        } else if written.parent() == Some(workspace) || path.parent().is_some_and(|folder| root.is_dir(folder)) {
            let fact = format!("The folder of {} is in the workspace, which is closed to cells.", name(written));
            Some(fact + &how_to_get(settings, Grant::Files(FileAccess::Write)))
        } else {
            None
        }
    })
}

pub fn when_shared(settings: &Settings, access: Access, file_index: &FileIndex, error: &FileError) -> Option<String> {
    error.paths.iter().take(MAX_PATHS).find_map(|host_path| {
        let path = host_path.strip_prefix(&settings.paths.workspace).ok()?;
        match (error.kind, file_index.masks().over(path)) {
            (FileErrorKind::Missing, _) => None,
            (_, Some(Mask::Hidden)) => Some(match file_index.denied().read_denial(host_path, host_path.is_dir()) {
                Some(rule) => format!("{} is hidden from cells by {rule}.", name(path)),
                None => format!("{} may hold secrets, so it is hidden from cells.", name(path)),
            }),
            (_, Some(Mask::Substitute { .. })) => {
                Some(format!("{} may hold secrets, so cells get a read-only copy without them.", name(path)))
            }
            (FileErrorKind::ReadOnly, _) if access == Access::Read => Some(format!(
                "The workspace is read-only; /tmp is not.{}",
                how_to_get(settings, Grant::Files(FileAccess::Write))
            )),
            (FileErrorKind::ReadOnly, _) if let Some(rule) = file_index.denied().write_denial(host_path, false) => {
                Some(format!("{} is read-only to cells by {rule}.", name(path)))
            }
            (FileErrorKind::ReadOnly, _) => Some(
                "Cells cannot create, change or move repositories, hooks, clients' config files, the scripts that \
                 those name, or sandbook's programs, because programs outside the sandbox run what they say."
                    .into(),
            ),
            _ => None,
        }
    })
}

/// With a space before it.
pub fn how_to_get(settings: &Settings, grant: Grant) -> String {
    if let Err(error) = check_possible(&grant, &settings.paths) {
        return format!(" But {error}.");
    }
    let can_ask = !settings.grants.are_final && !settings.grants.closes_files;
    let words = if grant == Grant::Git { r#""git""#.into() } else { format!(r#""files", {:?}"#, grant.what()) };
    let asking = if can_ask { format!(" Ask with `await runtime.allow({words})`.") } else { "".into() };
    format!("{asking} {}", Remedy::new(settings).advice(&[grant]))
}
