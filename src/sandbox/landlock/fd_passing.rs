//! Passes a descriptor over a Unix socket.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixDatagram, UnixStream};

use nix::errno::Errno;

#[repr(C)]
struct Control {
    header: libc::cmsghdr,
    fd: RawFd,
}

/// Never waits.
pub fn send(socket: &UnixStream, fd: BorrowedFd) -> nix::Result<()> {
    // SAFETY: the message and all that it points to outlive the call.
    let send = |message: &mut _| unsafe { libc::sendmsg(socket.as_raw_fd(), message, libc::MSG_DONTWAIT) };
    exchange(fd.as_raw_fd(), &mut [0], send).map(drop)
}

/// As one message. It waits for room.
pub fn send_with(socket: &UnixDatagram, fd: BorrowedFd, bytes: &mut [u8]) -> nix::Result<()> {
    // SAFETY: the message and all that it points to outlive the call.
    let send = |message: &mut _| unsafe { libc::sendmsg(socket.as_raw_fd(), message, 0) };
    exchange(fd.as_raw_fd(), bytes, send).map(drop)
}

/// `None` if the other end closed instead.
pub fn receive(socket: &UnixStream) -> Option<OwnedFd> {
    // SAFETY: the message and all that it points to outlive the call.
    let receive = |message: &mut _| unsafe { libc::recvmsg(socket.as_raw_fd(), message, libc::MSG_CMSG_CLOEXEC) };
    // SAFETY: a descriptor that was received is new, so nothing else owns it.
    exchange(-1, &mut [0], receive).ok().filter(|&fd| fd >= 0).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

fn exchange(fd: RawFd, bytes: &mut [u8], call: impl FnOnce(&mut libc::msghdr) -> isize) -> nix::Result<RawFd> {
    // SAFETY: all zeroes is valid for it.
    let mut control: Control = unsafe { std::mem::zeroed() };
    // SAFETY: all zeroes is valid for it.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    // SAFETY: it is only arithmetic.
    let length = unsafe { libc::CMSG_LEN(size_of::<RawFd>() as u32) };
    control.header.cmsg_level = libc::SOL_SOCKET;
    control.header.cmsg_type = libc::SCM_RIGHTS;
    control.header.cmsg_len = length as _;
    control.fd = fd;
    let mut data = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    message.msg_iov = &raw mut data;
    message.msg_iovlen = 1;
    message.msg_control = (&raw mut control).cast();
    // With the padding there would be room for a second descriptor, which nobody would close.
    message.msg_controllen = length as _;
    Errno::result(call(&mut message))?;
    Ok(control.fd)
}
