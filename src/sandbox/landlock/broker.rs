//! Judges the calls that are harmless inside the sandbox and harmful outside, which a filter cannot tell apart.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Mutex;

use libc::pid_t;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{Pid, getpgid};

use super::caller::{Answer, Caller, DONE, PROCEED};
use super::files::Files;
use super::network::Network;
use super::process_tree::ProcessTree;
use crate::util::locked;

/// From Linux 6.6. The caller and the broker take turns, so they are best kept on one processor.
const SET_FLAGS: libc::Ioctl = 0x4008_2104;
const WAKE_ON_SAME_PROCESSOR: u64 = 1;

pub struct Broker<'a> {
    pub tree: &'a Mutex<ProcessTree>,
    pub files: &'a Mutex<Files>,
    pub network: &'static Network,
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
            libc::SYS_bind => self.network.bind(caller),
            libc::SYS_listen => self.network.listen(caller),
            libc::SYS_connect => {
                let is_supervisor = caller.thread().0 == locked(self.tree).first();
                self.network.connect(caller, is_supervisor)
            }
            _ => locked(self.files).answer(caller),
        }
    }

    /// As in a PID namespace, others do not exist, and the first process is deaf. Zero is the caller.
    fn reach(&self, caller: &Caller, target: pid_t) -> io::Result<Answer> {
        let tree = locked(self.tree);
        if target == tree.first() && target != caller.thread().0 {
            DONE
        } else if target == 0 || tree.has(target) {
            PROCEED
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
        if is_inside { PROCEED } else { Err(Errno::ESRCH.into()) }
    }
}
