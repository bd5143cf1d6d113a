//! What `%undo`, `%redo` and `%diff` ask for, and the screen's keys for the same.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UndoRequest {
    pub action: UndoAction,
    /// A cell's. Without one, it is the last cell that changed a file.
    pub number: Option<u64>,
    pub force: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum UndoAction {
    #[default]
    Undo,
    Redo,
    Diff,
    DiffAll,
}
