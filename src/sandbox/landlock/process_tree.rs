//! Every process and thread of the sandbox. The launcher traces them, so none can slip away or outlive it, and none
//! loses its number to a stranger before the launcher has heard of its end.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use libc::{c_int, pid_t};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::files::Rewriter;
use super::registers::Registers;
use super::thread::Thread;
use crate::sandbox::linux::launcher::FAILED;
use crate::util::locked;

const OPTIONS: c_int = libc::PTRACE_O_EXITKILL
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACESYSGOOD;
/// Reported in place of a signal.
const END_OF_A_CALL: c_int = libc::SIGTRAP | 0x80;

#[derive(Default)]
pub struct ProcessTree {
    first: pid_t,
    /// Each thread, and whether it is a process's first.
    living: HashMap<pid_t, bool>,
    /// Processes that have ended, and may not have been waited for.
    ended: HashSet<pid_t>,
    /// Threads that have leave to start another.
    forking: HashSet<pid_t>,
    most: u64,
    file_size: u64,
    may_write: bool,
    is_ending: bool,
}

impl ProcessTree {
    /// Only the thread that calls this can [`trace`].
    pub fn seize(first: pid_t, most: u64, file_size: u64) -> nix::Result<Self> {
        request(libc::PTRACE_SEIZE as _, first, OPTIONS as usize)?;
        let mut tree = Self { first, most, file_size, may_write: true, ..Self::default() };
        tree.add(first);
        Ok(tree)
    }

    pub fn first(&self) -> pid_t {
        self.first
    }

    pub fn has(&self, thread: pid_t) -> bool {
        self.living.contains_key(&thread)
    }

    pub fn had(&self, process: pid_t) -> bool {
        self.ended.contains(&process) && exists(process)
    }

    pub fn processes(&self) -> Vec<pid_t> {
        self.living.iter().filter(|(_, is_process)| **is_process).map(|(&pid, _)| pid).collect()
    }

    fn kill(&self, process: pid_t) {
        if self.has(process) {
            let _ = kill(Pid::from_raw(process), Signal::SIGKILL);
        }
    }

    pub fn end(&mut self) {
        self.is_ending = true;
        for process in self.processes() {
            self.kill(process);
        }
    }

    pub fn let_write(&mut self, may_write: bool) {
        if std::mem::replace(&mut self.may_write, may_write) != may_write {
            self.processes().into_iter().for_each(|process| self.limit_files(process));
        }
    }

    /// The limit would hold for the user's files too.
    pub fn allow_any_file_size(&mut self) {
        self.file_size = u64::MAX;
        self.processes().into_iter().for_each(|process| self.limit_files(process));
    }

    fn limit_files(&self, process: pid_t) {
        self.limit(process, Resource::RLIMIT_FSIZE, if self.may_write { self.file_size } else { 0 });
    }

    fn limit(&self, thread: pid_t, resource: Resource, most: u64) {
        let hard = getrlimit(resource).map_or(0, |(_, hard)| hard);
        let limit = libc::rlimit { rlim_cur: most.min(hard), rlim_max: hard };
        // SAFETY: the limit outlives the call, and the other pointer may be null.
        let result = Errno::result(unsafe { libc::prlimit(thread, resource as _, &limit, std::ptr::null_mut()) });
        if result.is_err_and(|error| error != Errno::ESRCH) {
            self.kill(thread);
        }
    }

    fn add(&mut self, thread: pid_t) {
        if self.has(thread) {
            return;
        }
        // SAFETY: the call takes no pointers, and sends nothing.
        let is_process = unsafe { libc::syscall(libc::SYS_tgkill, thread, thread, 0) } == 0;
        self.living.insert(thread, is_process);
        if self.is_ending {
            self.kill(thread);
        } else if is_process {
            self.limit_files(thread);
        }
    }

    /// `RLIMIT_NPROC` counts all of the user's processes, so it serves only as a switch that makes this fork fail.
    fn judge_fork(&mut self, thread: pid_t) {
        self.ended.retain(|&process| exists(process));
        let has_room = ((self.living.len() + self.ended.len() + self.forking.len()) as u64) < self.most;
        self.limit(thread, Resource::RLIMIT_NPROC, if has_room { u64::MAX } else { 0 });
        if has_room {
            self.forking.insert(thread);
        }
    }

    fn resume(&mut self, thread: pid_t, signal: c_int, event: c_int, rewriter: &mut Rewriter) {
        self.add(thread);
        let mut other: libc::c_ulong = 0;
        let mut other =
            || request(libc::PTRACE_GETEVENTMSG as _, thread, &raw mut other as usize).map(|()| other as pid_t);
        match event {
            0 if signal == END_OF_A_CALL => rewriter.end_call(Thread(thread)),
            0 => rewriter.before_signal(Thread(thread)),
            libc::PTRACE_EVENT_SECCOMP => match Registers::of(Thread(thread)) {
                Ok(registers) if Rewriter::takes(&registers) => rewriter.begin_call(Thread(thread), registers),
                _ => self.judge_fork(thread),
            },
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                // The child's whole life may have been reported first.
                if let Some(child) = other().ok().filter(|&child| is_traced(child)) {
                    self.add(child);
                }
            }
            // A thread that runs another program takes its process's number.
            libc::PTRACE_EVENT_EXEC => {
                if let Some(former) = other().ok().filter(|&former| former != thread) {
                    self.living.remove(&former);
                    self.forking.remove(&former);
                    rewriter.forget(Thread(former));
                }
                rewriter.forget(Thread(thread));
                // Running a file that cannot be read closes a process's `/proc` folder, and so hides what it holds.
                let files = std::fs::read_dir(format!("/proc/{thread}/fd"));
                if files.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied) {
                    self.kill(thread);
                }
            }
            _ => {}
        }
        // It fails only for a thread that was killed meanwhile.
        let _ = match event {
            _ if rewriter.is_in_call(Thread(thread)) => request(libc::PTRACE_SYSCALL as _, thread, 0),
            0 if signal != END_OF_A_CALL => request(libc::PTRACE_CONT as _, thread, signal as usize),
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => request(libc::PTRACE_LISTEN as _, thread, 0),
            _ => request(libc::PTRACE_CONT as _, thread, 0),
        };
    }
}

/// Returns the first process's exit code once nothing is left. Its end is the end of all.
pub fn trace(tree: &Mutex<ProcessTree>, mut rewriter: Rewriter) -> i32 {
    let mut code = FAILED;
    loop {
        let thread = match peek(libc::P_ALL, 0, 0) {
            Ok(thread) => thread,
            Err(Errno::EINTR) => continue,
            Err(_) => return code,
        };
        // Waiting frees the number, so nobody may be about to use it.
        let mut tree = locked(tree);
        let mut status = 0;
        // SAFETY: the status outlives the call.
        if unsafe { libc::waitpid(thread, &mut status, libc::__WALL | libc::WNOHANG) } != thread {
            continue;
        }
        tree.forking.remove(&thread);
        if libc::WIFSTOPPED(status) {
            tree.resume(thread, libc::WSTOPSIG(status), status >> 16, &mut rewriter);
            continue;
        }
        rewriter.forget(Thread(thread));
        if tree.living.remove(&thread) == Some(true) {
            tree.ended.insert(thread);
        }
        if thread == tree.first {
            code = if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) };
            tree.end();
        }
    }
}

/// A thread that has something to report, which is left for `waitpid`.
fn peek(kind: libc::idtype_t, thread: pid_t, flags: c_int) -> nix::Result<pid_t> {
    // SAFETY: all zeroes is a valid `siginfo_t`, and it outlives the call.
    unsafe {
        let mut report: libc::siginfo_t = std::mem::zeroed();
        let flags = flags | libc::WEXITED | libc::WNOWAIT | libc::__WALL;
        Errno::result(libc::waitid(kind, thread as _, &mut report, flags)).map(|_| report.si_pid())
    }
}

fn is_traced(thread: pid_t) -> bool {
    peek(libc::P_PID, thread, libc::WNOHANG).is_ok()
}

fn exists(process: pid_t) -> bool {
    kill(Pid::from_raw(process), None).is_ok()
}

fn request(request: libc::c_long, thread: pid_t, data: usize) -> nix::Result<()> {
    // SAFETY: only PTRACE_GETEVENTMSG takes a pointer, and its caller gives one to a `c_ulong`.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, 0_usize, data) }).map(drop)
}
