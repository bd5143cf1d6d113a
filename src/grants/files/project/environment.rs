//! Finds the workspace's Python environment. Nothing of it is run here: the kernel takes it up, in the sandbox.

use std::path::{Path, PathBuf};

use crate::config::{Settings, variable};

const USUAL_NAMES: [&str; 6] = [".venv", "venv", "env", ".env", ".conda", ".pixi/envs/default"];
/// These name the one that the user has activated.
const VARIABLES: [&str; 3] = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX"];

/// `None` also if the user has named a Python.
pub fn find(settings: &Settings) -> Option<PathBuf> {
    if settings.sandbox.python.is_some() {
        return None;
    }
    let workspace = &settings.paths.workspace;
    let names = VARIABLES.into_iter().filter_map(variable).chain(USUAL_NAMES.map(String::from));
    let found = names.map(|name| workspace.join(name)).filter(|folder| is_environment(folder));
    found.filter_map(|folder| folder.canonicalize().ok()).find(|folder| folder.starts_with(workspace))
}

pub fn is_environment(folder: &Path) -> bool {
    let bin = folder.join("bin/python");
    bin.symlink_metadata().is_ok() && (folder.join("pyvenv.cfg").is_file() || folder.join("conda-meta").is_dir())
}
