//! The sandbox's pseudo-terminals. They are among the user's own in `/dev/pts`, which Landlock keeps closed.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::found::Found;
use crate::sandbox::landlock::handles::{handle, open, path_to};

/// The host has a few thousand in all.
const MOST: usize = 256;

/// By its path, a handle on the far end of each. Unlike the path, it cannot lead to a later terminal of that number.
#[derive(Default)]
pub struct Terminals(HashMap<PathBuf, File>);

impl Terminals {
    /// `None` for any other file.
    pub fn open(&mut self, found: &Found, flags: i32) -> Option<io::Result<File>> {
        let flags = flags & (libc::O_WRONLY | libc::O_RDWR | libc::O_NONBLOCK) | libc::O_NOCTTY;
        if found.path == Path::new("/dev/ptmx") || found.path == Path::new("/dev/pts/ptmx") {
            return Some(self.make(flags));
        }
        Some(open(&path_to(self.0.get(&found.path)?), flags, 0))
    }

    fn make(&mut self, flags: i32) -> io::Result<File> {
        self.0.retain(|_, far_end| far_end.metadata().is_ok_and(|status| status.nlink() > 0));
        if self.0.len() >= MOST {
            return Err(Errno::ENOSPC.into());
        }
        let terminal = open(Path::new("/dev/ptmx"), flags, 0)?;
        let mut number: libc::c_uint = 0;
        // SAFETY: the number outlives the request.
        Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGPTN, &mut number) })?;
        let path = PathBuf::from(format!("/dev/pts/{number}"));
        let far_end = handle(&path, 0)?;
        self.0.insert(path, far_end);
        Ok(terminal)
    }
}
