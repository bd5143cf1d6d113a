//! The files that a cell changed, as its events and the screen have them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedFiles {
    pub listed: Vec<ChangedFile>,
    /// How many more there are.
    pub unlisted: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    /// Below the workspace. A folder's ends in a slash.
    pub path: String,
    pub change: FileChange,
    /// How many were added and removed, for a text that is not too large.
    pub lines: Option<(usize, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileChange {
    Added,
    Changed,
    Removed,
}
