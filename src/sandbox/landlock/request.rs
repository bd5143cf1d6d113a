//! What sandbook tells the launcher.

use std::os::fd::RawFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::folders::Folders;
use crate::sandbox::linux::plan::Plan;

/// Nothing listens there. The command answers a `connect` to it.
pub const PROXY_PORT: u16 = 3128;
/// The socket on which the command hears of each `connect`.
pub const PROXY_FD: RawFd = 3;

#[derive(Serialize, Deserialize)]
pub struct LaunchRequest {
    pub plan: Plan,
    pub command: Vec<String>,
    pub folders: Folders,
    pub abi: u32,
    pub workspace: Option<PathBuf>,
    /// The socket on which the mounter's requests arrive.
    pub mounter: RawFd,
}
