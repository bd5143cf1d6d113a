//! A thread that waits in a system call for the broker's answer.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::errno::Errno;

use super::thread::Thread;

pub const DONE: io::Result<Answer> = Ok(Answer::Done(0));
pub const PROCEED: io::Result<Answer> = Ok(Answer::Proceed);

pub enum Answer {
    /// The kernel carries the call out. The caller can change its memory until then, so nothing that was read from
    /// there may be the reason why that is safe.
    Proceed,
    Done(i64),
    /// It has had its answer, or will get it from another thread or process.
    Elsewhere,
}

#[derive(Clone)]
pub struct Caller {
    listener: &'static OwnedFd,
    notice: libc::seccomp_notif,
}

impl Caller {
    pub fn next(listener: &'static OwnedFd) -> nix::Result<Self> {
        // SAFETY: all zeroes is what the request expects, and the notice outlives it.
        unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            Errno::result(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice))?;
            Ok(Self { listener, notice })
        }
    }

    pub fn answer(self, answer: io::Result<Answer>) {
        let (val, error, flags) = match answer {
            Ok(Answer::Proceed) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::Done(value)) => (value, 0, 0),
            Ok(Answer::Elsewhere) => return,
            Err(error) => (0, -error.raw_os_error().unwrap_or(libc::EINVAL), 0),
        };
        let response = libc::seccomp_notif_resp { id: self.notice.id, val, error, flags };
        // SAFETY: the response outlives the request, which fails only if the caller was killed.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
    }

    pub fn thread(&self) -> Thread {
        Thread(self.notice.pid as _)
    }

    pub fn call(&self) -> libc::c_long {
        self.notice.data.nr.into()
    }

    /// An argument of type `int`.
    pub fn number(&self, place: usize) -> i32 {
        self.notice.data.args[place] as i32
    }

    pub fn arguments(&self) -> [u64; 6] {
        self.notice.data.args
    }

    /// As the kernel sent it.
    pub fn notice(&self) -> &[u8] {
        // SAFETY: the structure is made of numbers, with no gap between them.
        unsafe { std::slice::from_raw_parts((&raw const self.notice).cast(), size_of_val(&self.notice)) }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let listener = self.listener.as_raw_fd();
        // Else the thread has ended, and its number may be a stranger's.
        // SAFETY: the id outlives the request.
        Errno::result(unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &self.notice.id) })?;
        self.thread().write(address, bytes)
    }

    /// Puts a copy of a descriptor in the place of one of its own.
    pub fn replace(&self, own: RawFd, fd: BorrowedFd, flags: i32) -> io::Result<()> {
        self.add_descriptor(fd, own, flags, libc::SECCOMP_ADDFD_FLAG_SETFD as u32)
    }

    /// Gives it a copy of a descriptor, whose number is the call's result.
    pub fn answer_with(&self, fd: BorrowedFd, flags: i32) -> io::Result<Answer> {
        self.add_descriptor(fd, 0, flags, libc::SECCOMP_ADDFD_FLAG_SEND as u32)?;
        Ok(Answer::Elsewhere)
    }

    fn add_descriptor(&self, fd: BorrowedFd, place: RawFd, flags: i32, how: u32) -> io::Result<()> {
        let gift = libc::seccomp_notif_addfd {
            id: self.notice.id,
            flags: how,
            srcfd: fd.as_raw_fd() as u32,
            newfd: place as u32,
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        // SAFETY: the structure outlives the request.
        Errno::result(unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &gift) })?;
        Ok(())
    }
}
