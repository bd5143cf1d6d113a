//! The session's task, and all that waits for a disk, a server or the kernel. `actor` feeds the core and carries out its effects.

pub mod actor;
pub mod archive;
pub mod explore;
mod granted;
mod hiding;
pub mod images;
pub mod jobs;
pub mod kernel_link;
pub mod lanes;
pub mod mounting;
pub mod open_notebook;
pub mod outputs;
pub mod preparer;
pub mod store;
pub mod subscribers;
pub mod undoing;
pub mod writer;
