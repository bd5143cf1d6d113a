//! How the rest of the program uses a session. It has the handle, a peer's connection and replay.

pub mod handle;
pub mod link;
pub mod replay;
pub mod resources;
