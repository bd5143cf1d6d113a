//! A thread of the sandbox that is stopped in a system call: its memory, and its folder in `/proc`.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::pid_t;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

/// The smallest that there is.
const PAGE_SIZE: usize = 4096;

#[derive(Clone, Copy)]
pub struct Thread(pub pid_t);

impl Thread {
    /// As far as there is memory. `SIZE` is at most a page.
    pub fn read<const SIZE: usize>(self, address: u64) -> io::Result<[u8; SIZE]> {
        let mut bytes = [0; SIZE];
        // A part that reaches past the memory may be left out whole.
        let first = SIZE.min(PAGE_SIZE - address as usize % PAGE_SIZE);
        let there = [span(address, first), span(address.wrapping_add(first as u64), SIZE - first)];
        process_vm_readv(Pid::from_raw(self.0), &mut [IoSliceMut::new(&mut bytes)], &there)?;
        Ok(bytes)
    }

    pub fn path(self, address: u64) -> io::Result<PathBuf> {
        let bytes = self.read::<{ libc::PATH_MAX as usize }>(address)?;
        let path = CStr::from_bytes_until_nul(&bytes).or(Err(Errno::ENAMETOOLONG))?;
        Ok(OsStr::from_bytes(path.to_bytes()).into())
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let written = process_vm_writev(Pid::from_raw(self.0), &[IoSlice::new(bytes)], &[span(address, bytes.len())]);
        if written == Ok(bytes.len()) { Ok(()) } else { Err(Errno::EFAULT.into()) }
    }

    pub fn memory(self) -> io::Result<File> {
        File::options().read(true).write(true).open(self.in_proc("mem"))
    }

    pub fn umask(self) -> io::Result<u32> {
        Ok(self.octal_field("status", "Umask:").ok_or(Errno::ESRCH)?)
    }

    /// Such as `O_NONBLOCK` and `O_CLOEXEC`.
    pub fn flags_of(self, fd: RawFd) -> io::Result<i32> {
        Ok(self.octal_field(&format!("fdinfo/{fd}"), "flags:").ok_or(Errno::EBADF)? as i32)
    }

    fn octal_field(self, file: &str, label: &str) -> Option<u32> {
        let facts = fs::read(self.in_proc(file)).ok()?;
        String::from_utf8_lossy(&facts)
            .lines()
            .find_map(|line| u32::from_str_radix(line.strip_prefix(label)?.trim(), 8).ok())
    }

    /// Leads to one of its open files, or to its working directory for `AT_FDCWD`.
    pub fn link_to(self, fd: RawFd) -> PathBuf {
        if fd == libc::AT_FDCWD { self.in_proc("cwd") } else { self.in_proc(format!("fd/{fd}")) }
    }

    pub fn folder_in_proc(self) -> PathBuf {
        format!("/proc/{}", self.0).into()
    }

    fn in_proc(self, name: impl AsRef<Path>) -> PathBuf {
        self.folder_in_proc().join(name)
    }
}

fn span(address: u64, length: usize) -> RemoteIoVec {
    RemoteIoVec { base: address as usize, len: length }
}
