//! What the host and `workspace.py` tell each other.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::sandbox::Access;

/// The workspace as it is mounted now.
#[derive(Clone, Debug, Serialize)]
pub struct MountedWorkspace {
    pub folder: String,
    pub access: Access,
    /// How often it has been mounted, so that no two mounts have equal views.
    pub mounts: u32,
    /// The address of the broker that makes its changes.
    pub broker: String,
    pub project: ProjectView,
}

/// For the kernel's package `project`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ProjectView {
    /// The folder of the Python environment that cells are to use.
    pub environment: Option<String>,
    /// The folders of the user's `PATH`.
    pub path: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// By path below the sandbox's home folder.
    pub home_files: BTreeMap<String, String>,
    pub home_links: BTreeMap<String, String>,
    pub git: GitView,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct GitView {
    pub config: String,
    pub ignore: String,
    /// The repository's top is above the workspace.
    pub is_subfolder: bool,
    /// Its history is not in the sandbox.
    pub is_closed: bool,
    /// For when git fails over what it may not read or change. Empty where there is no repository.
    pub advice: String,
    pub masked: Vec<MaskedFile>,
}

/// A file that git tracks, and that is blanked or hidden.
#[derive(Clone, Debug, Default, Serialize)]
pub struct MaskedFile {
    pub work_tree: String,
    pub path: String,
    /// The person has changed the real file.
    pub is_edited: bool,
    /// Whether git, given the mask, would name the file as changed, and whether it could show the changed lines.
    pub differs_by_name: bool,
    pub differs_by_line: bool,
    /// The stored versions, blanked like the file, by their hashes.
    pub blanked_blobs: BTreeMap<String, String>,
}

/// A cell failed over one of these paths.
#[derive(Debug, Deserialize)]
pub struct FileError {
    pub kind: FileErrorKind,
    pub paths: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileErrorKind {
    Missing,
    ReadOnly,
    Closed,
}
