//! A socket through which a sandbox's first command hands the host the far ends of its connections.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

pub struct SideSocket(UnixStream);

impl SideSocket {
    /// The command finds its end's number in this variable.
    pub const VARIABLE: &str = "SANDBOOK_SIDE_SOCKET";

    /// With the command's end.
    pub fn new() -> std::io::Result<(Self, OwnedFd)> {
        let (own, its_end) = UnixStream::pair()?;
        own.set_nonblocking(true)?;
        Ok((Self(own), its_end.into()))
    }

    /// Never waits.
    pub fn receive(&self) -> Option<OwnedFd> {
        #[cfg(target_os = "linux")]
        return super::landlock::fd_passing::receive(&self.0);
        #[cfg(not(target_os = "linux"))]
        None
    }
}
