//! Judges the calls that are harmless inside the sandbox and harmful outside, which a filter cannot tell apart.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use libc::pid_t;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{Pid, getpgid};

use super::caller::{Answer, Caller};
use super::fd_passing;
use super::files::Files;
use super::process_tree::ProcessTree;
use super::request::PROXY;
use crate::util::locked;

const DONE: io::Result<Answer> = Ok(Answer::Done(0));
/// From Linux 6.6. The caller and the broker take turns, so they are best kept on one processor.
const SET_FLAGS: libc::Ioctl = 0x4008_2104;
const WAKE_ON_SAME_PROCESSOR: u64 = 1;

pub struct Broker<'a> {
    pub tree: &'a Mutex<ProcessTree>,
    pub files: &'a Mutex<Files>,
    /// To the command, which relays the proxy's connections.
    pub proxy: UnixStream,
}

impl Broker<'_> {
    /// Returns when the last process has gone.
    pub fn serve(&self, listener: &'static OwnedFd) {
        // SAFETY: the request takes no pointer.
        unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS, WAKE_ON_SAME_PROCESSOR) };
        loop {
            let mut watched = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
            if poll(&mut watched, PollTimeout::NONE).is_ok() && watched[0].revents() != Some(PollFlags::POLLIN) {
                return;
            }
            // It fails if a signal has ended the caller's wait.
            if let Ok(caller) = Caller::next(listener) {
                let answer = self.judge(&caller);
                caller.answer(answer);
            }
        }
    }

    fn judge(&self, caller: &Caller) -> io::Result<Answer> {
        let number = |place| caller.number(place);
        match caller.call() {
            libc::SYS_kill if number(0) <= 0 => self.reach_group(caller, number(0)),
            libc::SYS_kill | libc::SYS_tkill | libc::SYS_tgkill => self.reach(caller, number(0)),
            libc::SYS_rt_sigqueueinfo | libc::SYS_rt_tgsigqueueinfo => self.reach(caller, number(0)),
            libc::SYS_setpriority if number(0) != libc::PRIO_PROCESS as i32 => Err(Errno::EPERM.into()),
            libc::SYS_setpriority => self.reach(caller, number(1)),
            libc::SYS_sched_setparam | libc::SYS_sched_setscheduler => self.reach(caller, number(0)),
            libc::SYS_connect => self.connect(caller),
            _ => locked(self.files).answer(caller),
        }
    }

    /// As in a PID namespace, others do not exist, and the first process is deaf. Zero is the caller.
    fn reach(&self, caller: &Caller, target: pid_t) -> io::Result<Answer> {
        let tree = locked(self.tree);
        if target == tree.first() && target != caller.thread().0 {
            DONE
        } else if target == 0 || tree.has(target) {
            Ok(Answer::Proceed)
        } else if tree.had(target) {
            DONE
        } else {
            Err(Errno::ESRCH.into())
        }
    }

    fn reach_group(&self, caller: &Caller, target: pid_t) -> io::Result<Answer> {
        let group_of = |thread| getpgid(Some(Pid::from_raw(thread))).map(Pid::as_raw);
        let group = if target == 0 { group_of(caller.thread().0)? } else { target.wrapping_neg() };
        let tree = locked(self.tree);
        if target == -1 || group == tree.first() {
            return Err(Errno::EPERM.into());
        }
        // The sandbox has sessions of its own, so a group is wholly inside or wholly outside.
        let is_inside = tree.processes().into_iter().any(|process| group_of(process) == Ok(group));
        if is_inside { Ok(Answer::Proceed) } else { Err(Errno::ESRCH.into()) }
    }

    /// Landlock could open the proxy's port only on every address, so the sandbox never connects by itself.
    fn connect(&self, caller: &Caller) -> io::Result<Answer> {
        let [family @ .., high, low, a, b, c, d] = caller.read::<8>(1)?;
        let address = SocketAddrV4::new([a, b, c, d].into(), u16::from_be_bytes([high, low]));
        if i32::from(u16::from_ne_bytes(family)) != libc::AF_INET {
            return Err(Errno::EAFNOSUPPORT.into());
        } else if address != PROXY {
            return Err(if address.ip().is_loopback() { Errno::ECONNREFUSED } else { Errno::ENETUNREACH }.into());
        }
        let socket = caller.number(0);
        let (near, far) = tcp_pair()?;
        let flags = caller.flags_of(socket)?;
        near.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
        near.set_nodelay(true)?;
        fd_passing::send(&self.proxy, far.as_fd()).or(Err(Errno::ECONNREFUSED))?;
        caller.give(near.as_fd(), Some(socket), flags).and(DONE)
    }
}

/// Both ends of a connection. A pair of Unix sockets would refuse the TCP options that clients set.
fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    loop {
        // Another program may have got in first.
        let (far, from) = listener.accept()?;
        if from == near.local_addr()? {
            return Ok((near, far));
        }
    }
}
