//! Where there is no inotify, a watch cannot be made, and the tree is walked instead.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

pub enum Watch {}

impl Watch {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn add(&mut self, _: &Dir, _: &Path) -> io::Result<()> {
        match *self {}
    }

    pub fn signal(&self) -> io::Result<OwnedFd> {
        match *self {}
    }

    pub fn take(&mut self) -> Option<Vec<PathBuf>> {
        match *self {}
    }
}
