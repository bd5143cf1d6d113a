//! Cron's `PATH` leads to another Python than the workspace's packages are for, and to no `npx` or `uvx`. So a job
//! gets the `PATH` of the workspace's last session.

use std::env;
use std::path::{Path, PathBuf};

use super::Paths;
use crate::util::files;

/// What cron, systemd and launchd give.
const SYSTEM_FOLDERS: [&str; 9] = [
    "/bin",
    "/sbin",
    "/usr/bin",
    "/usr/sbin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/games",
    "/usr/local/games",
    "/snap/bin",
];

fn file(paths: &Paths) -> PathBuf {
    paths.with_trusted_state().workspace_state().join("path.json")
}

/// Without the folders that cells could write to. It waits on the disk.
pub fn remember(paths: &Paths) {
    let folders: Vec<_> = env::split_paths(&paths.search_path()).filter(|folder| folder.is_absolute()).collect();
    if files::load(&file(paths)).ok().flatten().as_ref() != Some(&folders)
        && let Err(error) = files::store(&file(paths), &folders)
    {
        tracing::debug!("PATH is not remembered: {error:#}");
    }
}

/// # Safety
///
/// No other thread may be running.
pub unsafe fn restore_if_bare(paths: &Paths) {
    let current: Vec<_> = env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default();
    if current.iter().all(|folder| SYSTEM_FOLDERS.map(Path::new).contains(&folder.as_path()))
        && let Ok(Some(folders)) = files::load::<Vec<PathBuf>>(&file(paths))
        && let Ok(path) = env::join_paths(folders.iter().chain(current.iter().filter(|own| !folders.contains(own))))
    {
        // SAFETY: the caller has promised it.
        unsafe { env::set_var("PATH", path) };
    }
}
