//! What sandbook tells the launcher.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::RawFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::folders::Folders;
use crate::sandbox::linux::plan::Plan;

/// Nothing listens there. The launcher answers a `connect` to it with a connection of its own making.
pub const PROXY: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 3128);
/// The socket on which the command is handed the other end of each such connection.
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
