//! Where the workspace, the user's config and sandbook's own data are. Every process of one user must find the same
//! folders, whichever variables its client strips.

mod config_home;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::util::files;

#[derive(Clone, Debug)]
pub struct Paths {
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// `$XDG_CONFIG_HOME` or `~/.config`.
    pub user_config: PathBuf,
    pub state: PathBuf,
}

impl Paths {
    pub fn new(workspace: Option<&str>) -> Result<Self> {
        let home = std::env::home_dir().context("cannot find the home folder: set HOME")?;
        let named = workspace.unwrap_or(".");
        let workspace = expand_home(named, &home).canonicalize();
        let workspace = workspace.with_context(|| format!("cannot open the workspace {named}"))?;
        ensure!(workspace.is_dir(), "the workspace {named} is not a folder");
        let state = default_state(&home);
        config_home::remember(&state);
        Ok(Self { user_config: config_home::find(&home, &state), state, workspace, home })
    }

    /// For a run that has just made sandbook's folder there.
    pub fn remember_config_home(&self) {
        config_home::remember(&default_state(&self.home));
    }

    /// A second folder of sandbook's whose rules count: the one that `XDG_CONFIG_HOME` names when it is not stripped.
    pub fn other_own_config(&self) -> Option<PathBuf> {
        let other = config_home::remembered(&default_state(&self.home)).filter(|other| *other != self.user_config);
        other.map(|folder| folder.join("sandbook"))
    }

    pub fn with_default_state(&self) -> Self {
        Self { state: default_state(&self.home), ..self.clone() }
    }

    /// For what nothing inside a workspace may decide: a state folder there can be written or cloned.
    pub fn with_trusted_state(&self) -> Self {
        let state = self.state.ancestors().find_map(|folder| folder.canonicalize().ok());
        let is_inside = state.is_some_and(|state| state.starts_with(&self.workspace));
        if is_inside { self.with_default_state() } else { self.clone() }
    }

    pub fn own_config(&self) -> PathBuf {
        self.user_config.join("sandbook")
    }

    /// Where running sessions listen. It depends on the home folder alone, so that every process finds it.
    pub fn live_sessions(&self) -> PathBuf {
        default_state(&self.home).join("live")
    }

    /// Whether the workspace holds the home folder. Clients that have no project start servers in such a one.
    pub fn is_no_project(&self) -> bool {
        self.home.canonicalize().unwrap_or(self.home.clone()).starts_with(&self.workspace)
    }

    /// `PATH` without the workspace's folders, for finding a program to run on the host.
    pub fn search_path(&self) -> OsString {
        self.without_workspace(&std::env::var_os("PATH").unwrap_or_default())
    }

    /// The same for another list of folders.
    pub fn without_workspace(&self, path: &OsStr) -> OsString {
        let is_the_workspaces = |folder: &PathBuf| {
            let mut real = folder.ancestors().filter_map(|folder| folder.canonicalize().ok());
            real.any(|real| real.starts_with(&self.workspace)) && !self.is_no_project()
        };
        let folders = std::env::split_paths(path).filter(|folder| folder.is_absolute() && !is_the_workspaces(folder));
        std::env::join_paths(folders).unwrap_or_default()
    }

    pub fn workspace_id(&self) -> String {
        files::digest(self.workspace.as_os_str().as_bytes())
    }

    pub fn workspace_state(&self) -> PathBuf {
        self.state.join("workspaces").join(self.workspace_id())
    }

    /// A path as people write it, with `~` for the home folder.
    pub fn display(&self, path: &Path) -> String {
        match path.strip_prefix(&self.home) {
            Ok(inside) if self.home.parent().is_some() => Path::new("~").join(inside).display().to_string(),
            _ => path.display().to_string(),
        }
    }

    pub fn expand_home(&self, text: &str) -> PathBuf {
        expand_home(text, &self.home)
    }
}

/// `XDG_STATE_HOME` is not read: clients strip it, and the agent would then see other memory and trust.
pub(super) fn default_state(home: &Path) -> PathBuf {
    home.join(".local/state/sandbook")
}

pub fn expand_home(text: &str, home: &Path) -> PathBuf {
    Path::new(text).strip_prefix("~").map_or_else(|_| text.into(), |inside| home.join(inside))
}
