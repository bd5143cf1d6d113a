//! What a backend can do. Callers refuse a setting by this, never by the backend's name.

use std::path::PathBuf;

pub const LIMITS: [&str; 3] = ["memory", "pids", "cpus"];

#[derive(Clone, Debug)]
pub struct Capabilities {
    /// A writable folder inside, where commands start.
    pub working_directory: PathBuf,
    /// Whether the host's folders can be mounted inside.
    pub mounts: bool,
    /// Whether it can write to the host's folders under the user's own id.
    pub writes_as_user: bool,
    /// Whether it can run more commands beside the first.
    pub execs: bool,
    /// The settings among [`LIMITS`] that it enforces.
    pub limits: Vec<&'static str>,
}
