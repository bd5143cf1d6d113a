//! What is said to a session and by it. Data only: peers send [`Op`]s and get [`Notice`]s, and cells send [`Request`]s.

mod changed_files;
mod event;
mod failure;
mod grant;
mod notice;
mod op;
mod packages;
mod path_pattern;
mod ranking;
mod request;
mod script;
mod servers;
mod undo_request;

pub use changed_files::*;
pub use event::*;
pub use failure::*;
pub use grant::*;
pub use notice::*;
pub use op::*;
pub use packages::*;
pub use path_pattern::{PathPattern, PathSpelling};
pub use ranking::*;
pub use request::*;
pub use script::*;
pub use servers::*;
pub use undo_request::*;
