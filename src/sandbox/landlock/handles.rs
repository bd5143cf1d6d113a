//! Opens files with exact flags, and names them by descriptor, so that a path that is swapped later misleads nobody.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::Mode;

/// The standard library would change the flags: on musl it drops `O_PATH`.
pub fn open(path: &Path, flags: i32, mode: u32) -> io::Result<File> {
    Ok(nix::fcntl::open(path, OFlag::from_bits_retain(libc::O_CLOEXEC | flags), Mode::from_bits_retain(mode))?.into())
}

/// Names a file without opening it for reading or writing.
pub fn handle(path: &Path, flags: i32) -> io::Result<File> {
    open(path, libc::O_PATH | flags, 0)
}

/// The same, for a path that must pass no link. At its end it names a link itself.
pub fn locate(folder: impl AsFd, path: &Path) -> io::Result<File> {
    let flags = OFlag::O_PATH | OFlag::O_CLOEXEC | OFlag::O_NOFOLLOW;
    Ok(openat2(folder, path, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))?.into())
}

/// Leads to this very file, whatever has become of its name.
pub fn path_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
