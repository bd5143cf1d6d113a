//! A thread of the sandbox that is stopped in a system call: its memory, and its folder in `/proc`.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{iovec, pid_t};
use nix::errno::Errno;

/// The smallest that there is.
const PAGE_SIZE: usize = 4096;

#[derive(Clone, Copy)]
pub struct Thread(pub pid_t);

impl Thread {
    /// As far as there is memory. `SIZE` is at most a page.
    pub fn read<const SIZE: usize>(self, address: u64) -> io::Result<[u8; SIZE]> {
        let mut bytes = [0; SIZE];
        let here = iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: SIZE };
        // A part that reaches past the memory may be left out whole.
        let first = SIZE.min(PAGE_SIZE - address as usize % PAGE_SIZE);
        let there = [span(address, first), span(address.wrapping_add(first as u64), SIZE - first)];
        // SAFETY: `here` describes `bytes`, and all of them outlive the call.
        Errno::result(unsafe { libc::process_vm_readv(self.0, &here, 1, there.as_ptr(), 2, 0) })?;
        Ok(bytes)
    }

    pub fn path(self, address: u64) -> io::Result<PathBuf> {
        let bytes = self.read::<{ libc::PATH_MAX as usize }>(address)?;
        let path = CStr::from_bytes_until_nul(&bytes).or(Err(Errno::ENAMETOOLONG))?;
        Ok(OsStr::from_bytes(path.to_bytes()).into())
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let here = span(bytes.as_ptr() as u64, bytes.len());
        // SAFETY: `here` describes `bytes`, which are only read.
        let written = unsafe { libc::process_vm_writev(self.0, &here, 1, &span(address, bytes.len()), 1, 0) };
        if written == bytes.len() as isize { Ok(()) } else { Err(Errno::EFAULT.into()) }
    }

    pub fn memory(self) -> io::Result<File> {
        File::options().read(true).write(true).open(self.in_proc("mem"))
    }

    pub fn umask(self) -> io::Result<u32> {
        let status = fs::read(self.in_proc("status"))?;
        let status = String::from_utf8_lossy(&status);
        let umask = status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
        Ok(umask.ok_or(Errno::ESRCH)?)
    }

    /// Leads to one of its open files, or to its working directory for `AT_FDCWD`.
    pub fn link_to(self, fd: RawFd) -> PathBuf {
        if fd == libc::AT_FDCWD { self.in_proc("cwd") } else { self.in_proc(format!("fd/{fd}")) }
    }

    pub fn folder_in_proc(self) -> PathBuf {
        format!("/proc/{}", self.0).into()
    }

    pub fn in_proc(self, name: impl AsRef<Path>) -> PathBuf {
        self.folder_in_proc().join(name)
    }
}

fn span(address: u64, length: usize) -> iovec {
    iovec { iov_base: address as *mut _, iov_len: length }
}
