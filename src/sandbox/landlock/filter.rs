//! Closes the calls that a native sandbox may make only because it has namespaces. That sandbox's list of allowed
//! calls applies on top of these filters, and a refusal by any of them wins.

use std::os::fd::{FromRawFd, OwnedFd};

use anyhow::Result;
use libc::*;
use nix::errno::Errno;
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

use super::files::{CALLS_TO_REWRITE, FILE_CALLS};
use crate::sandbox::linux::seccomp::{Rules, compile, install};

const F_SETOWN_EX: c_int = 15;
const SOCKET_KIND: u64 = 0xf;
const ACCESS_MODE: u64 = 0b11;
/// Any other could change a file that is open only for reading, or list the network's interfaces. Most are for
/// terminals, of which the sandbox can open only its own.
#[rustfmt::skip]
const HARMLESS_IOCTLS: [Ioctl; 27] = [
    FIONREAD, FIONBIO, FIOCLEX, FIONCLEX, TCGETS, TCSETS, TCSETSW, TCSETSF, TCGETS2, TCSETS2, TCSETSW2, TCSETSF2,
    TCFLSH, TCSBRK, TCXONC, TIOCOUTQ, TIOCPKT, TIOCGWINSZ, TIOCSWINSZ, TIOCGPTN, TIOCSPTLCK, TIOCSCTTY, TIOCNOTTY,
    TIOCGPGRP, TIOCSPGRP, TIOCGSID, TIOCGETD,
];
/// As `WATCHED` in the kernel's `stopped_calls.py`: the 64 descriptors from this one.
const FIRST_WATCHED: c_int = 960;
const WATCHED_BITS: u64 = 0xffff_ffc0;

#[rustfmt::skip]
const UNSUPPORTED: &[c_long] = &[
    SYS_fgetxattr, SYS_flistxattr, SYS_fremovexattr, SYS_fsetxattr, SYS_getxattr, SYS_lgetxattr, SYS_listxattr,
    SYS_llistxattr, SYS_lremovexattr, SYS_lsetxattr, SYS_removexattr, SYS_setxattr,
    // It takes room on disk past the limit on a file's size.
    SYS_fallocate,
];
#[rustfmt::skip]
const MISSING: &[c_long] = &[
    SYS_inotify_add_watch, SYS_openat2, SYS_pidfd_open, SYS_pidfd_send_signal, SYS_semctl, SYS_semop, SYS_semtimedop,
    SYS_shmat, SYS_shmctl,
];
#[rustfmt::skip]
const JUDGED: &[c_long] = &[
    SYS_bind, SYS_listen, SYS_connect, SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo,
    SYS_setpriority, SYS_sched_setparam, SYS_sched_setscheduler,
];

#[cfg(target_arch = "x86_64")]
mod processor {
    use libc::*;
    pub const FORBIDDEN: &[c_long] = &[SYS_futimesat, SYS_utime, SYS_utimes];
    pub const FORKS: &[c_long] = &[SYS_clone, SYS_fork, SYS_vfork];
    /// Each with the place of its flags.
    pub const OPENS: &[(c_long, u8)] = &[(SYS_open, 1), (SYS_openat, 2)];
    pub const SET_LIMIT: c_long = SYS_setrlimit;
    /// Each with the place of the descriptor that it writes to, or copies.
    pub const WRITES: &[(c_long, u8)] = &[(SYS_sendfile, 0), (SYS_dup2, 0)];
}

#[cfg(not(target_arch = "x86_64"))]
mod processor {
    use libc::*;
    pub const FORBIDDEN: &[c_long] = &[];
    pub const FORKS: &[c_long] = &[SYS_clone];
    pub const OPENS: &[(c_long, u8)] = &[(SYS_openat, 2)];
    pub const SET_LIMIT: c_long = 164;
    pub const WRITES: &[(c_long, u8)] = &[(71, 0)];
}

/// A call matches if all the conditions of one of its cases hold, or if it has no cases.
type Cases = Vec<Vec<Condition>>;
type Condition = (u8, SeccompCmpOp, u64);

/// Returns the descriptor on which the calls for the broker arrive.
pub fn apply() -> Result<OwnedFd> {
    let refuse = |calls, error: c_int| install(rules(calls)?, SeccompAction::Errno(error as u32), SeccompAction::Allow);
    refuse(always(&[UNSUPPORTED]), EOPNOTSUPP)?;
    refuse(always(&[MISSING]), ENOSYS)?;
    let others = HARMLESS_IOCTLS.map(|request| (1, SeccompCmpOp::Ne, u64::from(request as u32)));
    refuse(vec![(SYS_ioctl, vec![others.into()])], ENOTTY)?;
    refuse([always(&[processor::FORBIDDEN]), forbidden_uses()].concat(), EPERM)?;
    // Not for the broker, since a signal would make a fork that waits for it fail.
    let traced = always(&[processor::FORKS, CALLS_TO_REWRITE]);
    install(rules(traced)?, SeccompAction::Trace(0), SeccompAction::Allow)?;
    let mut judged = rules([always(&[JUDGED, FILE_CALLS]), writes_that_undo_must_see()].concat())?;
    // With this flag they are how the C library spells `fstat`.
    let with_a_path = |(call, flags)| (call, vec![vec![masked(flags, AT_EMPTY_PATH as u64, 0)]]);
    judged.extend(rules([(SYS_newfstatat, 3), (SYS_statx, 2)].map(with_a_path).into())?);
    hand_to_broker(judged)
}

/// The kernel's `stopped_calls.py` has the same cases, as a test checks.
fn writes_that_undo_must_see() -> Vec<(c_long, Cases)> {
    let watched = |place| masked(place, WATCHED_BITS, FIRST_WATCHED);
    let mut calls = vec![
        (SYS_ftruncate, Vec::new()),
        (SYS_pwritev2, vec![vec![watched(0)], vec![is_not(5, 0)]]),
        (SYS_mmap, vec![vec![watched(4), has(2, PROT_WRITE), has(3, MAP_SHARED)]]),
        (
            SYS_fcntl,
            vec![
                vec![watched(0), is(1, F_DUPFD)],
                vec![watched(0), is(1, F_DUPFD_CLOEXEC)],
                vec![is(1, F_SETFL), masked(2, O_APPEND as u64, 0)],
            ],
        ),
    ];
    let first = [SYS_write, SYS_pwrite64, SYS_writev, SYS_pwritev, SYS_dup, SYS_dup3].map(|call| (call, 0));
    let third = [(SYS_splice, 2), (SYS_copy_file_range, 2)];
    let writes = first.iter().chain(&third).chain(processor::WRITES);
    calls.extend(writes.map(|&(call, place)| (call, vec![vec![watched(place)]])));
    calls
}

fn forbidden_uses() -> Vec<(c_long, Cases)> {
    let other_kinds = |allowed: &[c_int]| -> Cases {
        (0..16).filter(|kind| !allowed.contains(kind)).map(|kind| vec![masked(1, SOCKET_KIND, kind)]).collect()
    };
    // The launcher turns these two up and down.
    let held_limits = [RLIMIT_FSIZE as c_int, RLIMIT_NPROC as c_int];
    let not_tcp = vec![vec![is_not(0, AF_INET)], vec![is_not(2, 0), is_not(2, IPPROTO_TCP)]];
    let mut uses = vec![
        (SYS_socket, [not_tcp, other_kinds(&[SOCK_STREAM])].concat()),
        // One of a pair of datagram sockets can still send to any address.
        (SYS_socketpair, [vec![vec![is_not(0, AF_UNIX)]], other_kinds(&[SOCK_STREAM, SOCK_SEQPACKET])].concat()),
        // Without its key, a server would hear the host's programs.
        (SYS_setsockopt, [TCP_MD5SIG, TCP_MD5SIG_EXT].map(|name| vec![is(1, IPPROTO_TCP), is(2, name)]).into()),
        // This flag connects without `connect`.
        (SYS_sendto, vec![vec![has(3, MSG_FASTOPEN)]]),
        (SYS_sendmsg, vec![vec![has(2, MSG_FASTOPEN)]]),
        (SYS_sendmmsg, vec![vec![has(3, MSG_FASTOPEN)]]),
        // An owner gets signals, and a lease stalls whoever opens the file.
        (SYS_fcntl, [F_SETOWN, F_SETOWN_EX, F_SETLEASE].map(|command| vec![is(1, command)]).into()),
        // These would hide a process, or its files, from the launcher.
        (
            SYS_clone,
            vec![vec![has(0, CLONE_UNTRACED)], vec![masked(0, (CLONE_THREAD | CLONE_FILES) as u64, CLONE_THREAD)]],
        ),
        (SYS_prctl, vec![vec![is(0, PR_SET_DUMPABLE), is(1, 0)]]),
        (processor::SET_LIMIT, held_limits.map(|limit| vec![is(0, limit)]).into()),
        (
            SYS_prlimit64,
            held_limits.map(|limit| vec![is(1, limit), is_not(2, 0)]).into_iter().chain([vec![is_not(0, 0)]]).collect(),
        ),
    ];
    // Landlock does not judge an open that is for neither reading nor writing.
    uses.extend(processor::OPENS.iter().map(|&(call, flags)| (call, vec![vec![has(flags, ACCESS_MODE as c_int)]])));
    uses
}

fn is(place: u8, value: c_int) -> Condition {
    (place, SeccompCmpOp::Eq, value as u64)
}

fn is_not(place: u8, value: c_int) -> Condition {
    (place, SeccompCmpOp::Ne, value as u64)
}

fn has(place: u8, flag: c_int) -> Condition {
    masked(place, flag as u64, flag)
}

fn masked(place: u8, mask: u64, value: c_int) -> Condition {
    (place, SeccompCmpOp::MaskedEq(mask), value as u64)
}

fn always(lists: &[&[c_long]]) -> Vec<(c_long, Cases)> {
    lists.concat().into_iter().map(|call| (call, Vec::new())).collect()
}

fn rules(calls: Vec<(c_long, Cases)>) -> Result<Rules> {
    let rule = |call, case: Vec<Condition>| {
        let conditions = case.into_iter().map(|(place, comparison, value)| {
            // The kernel ignores the upper half of a number, and so must we, but not that of a pointer.
            let is_pointer = (call, place) == (SYS_prlimit64, 2);
            let width = if is_pointer { SeccompCmpArgLen::Qword } else { SeccompCmpArgLen::Dword };
            SeccompCondition::new(place, width, comparison, value)
        });
        SeccompRule::new(conditions.collect::<Result<_, _>>()?)
    };
    let of_call = |(call, cases): (c_long, Cases)| {
        Ok((call, cases.into_iter().map(|case| rule(call, case)).collect::<Result<_, _>>()?))
    };
    calls.into_iter().map(of_call).collect()
}

/// The compiler lacks this action, so another stands in for it.
fn hand_to_broker(rules: Rules) -> Result<OwnedFd> {
    let mut program: BpfProgram = compile(rules, SeccompAction::Trap, SeccompAction::Allow)?;
    for step in &mut program {
        if (u32::from(step.code), step.k) == (BPF_RET, SECCOMP_RET_TRAP) {
            step.k = SECCOMP_RET_USER_NOTIF;
        }
    }
    let program = sock_fprog { len: program.len().try_into()?, filter: program.as_mut_ptr().cast() };
    let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the program outlives the call, and the descriptor that it returns is new.
    unsafe {
        let listener = Errno::result(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program))?;
        Ok(OwnedFd::from_raw_fd(listener as i32))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// An argument's place, some of its bits, and their value. Without a value, any of them is set.
    type Test = (u8, u64, Option<u64>);

    #[test]
    fn undo_sees_the_same_writes_as_in_the_other_sandboxes() {
        let printing = "
import json
names = list(NUMBERS)
on_descriptors = names[names.index('write'):]
print(json.dumps({number_of(name): CASES.get(name, []) for name in on_descriptors if number_of(name)}))";
        let code = [include_str!("../../../sandbox-image/sandbook_kernel/stopped_calls.py"), printing].concat();
        let printed = std::process::Command::new("python3").args(["-I", "-c", &code]).output().unwrap();
        let mut expected: BTreeMap<c_long, Vec<Vec<Test>>> = serde_json::from_slice(&printed.stdout).unwrap();
        // This sandbox refuses those.
        expected.retain(|call, _| !UNSUPPORTED.contains(call) && *call != SYS_ioctl);

        let as_test = |(place, comparison, value): Condition| match comparison {
            SeccompCmpOp::MaskedEq(bits) if bits == value => (place, bits, None),
            SeccompCmpOp::MaskedEq(bits) => (place, bits, Some(value)),
            SeccompCmpOp::Ne if value == 0 => (place, u32::MAX.into(), None),
            SeccompCmpOp::Eq => (place, u32::MAX.into(), Some(value)),
            other => panic!("{other:?} {value}"),
        };
        let as_tests = |cases: Cases| cases.into_iter().map(|case| case.into_iter().map(as_test).collect()).collect();
        let own = writes_that_undo_must_see().into_iter().map(|(call, cases)| (call, as_tests(cases)));
        assert_eq!(own.collect::<BTreeMap<_, Vec<Vec<Test>>>>(), expected);
    }
}
