//! Keeps what cells are about to change in the workspace, and puts it back.
//! A `Recorder` writes a record of each cell's changes. Undoing them is a change like any other, with a record of its
//! own, so redo is the undo of that record. Everything here blocks.

mod change;
mod content;
mod databases;
mod differences;
mod history;
mod patch;
mod plan;
mod record;
mod recorder;
mod restore;
mod store;
mod summary;
mod tree;

pub use change::{Change, Saved};
pub use history::{Choice, Direction, History, PartlyDone};
pub use patch::{BinaryFiles, NOT_SHOWN, PatchOptions};
pub use record::CellName;
pub use recorder::Recorder;
pub use restore::{Openers, RestoreOptions};
pub use store::Store;
pub use summary::{listed, name};
