//! The registers of a traced thread that is stopped, as far as they describe its system call.

use libc::{c_int, c_long};
use nix::errno::Errno;

use super::thread::Thread;

#[cfg(target_arch = "x86_64")]
mod places {
    pub const COUNT: usize = 27;
    pub const CALL: usize = 15;
    pub const RESULT: usize = 10;
    pub const ARGUMENTS: [usize; 6] = [14, 13, 12, 7, 9, 8];
    pub const STACK: usize = 19;
}

#[cfg(not(target_arch = "x86_64"))]
mod places {
    pub const COUNT: usize = 34;
    pub const CALL: usize = 8;
    pub const RESULT: usize = 0;
    pub const ARGUMENTS: [usize; 6] = [0, 1, 2, 3, 4, 5];
    pub const STACK: usize = 31;
}

/// The sets of registers.
const GENERAL: c_int = 1;
const ARM_SYSTEM_CALL: c_int = 0x404;

#[derive(Clone, Copy)]
pub struct Registers([u64; places::COUNT]);

impl Registers {
    pub fn of(thread: Thread) -> nix::Result<Self> {
        let mut registers = Self([0; places::COUNT]);
        transfer(libc::PTRACE_GETREGSET as _, thread, GENERAL, &mut registers.0)?;
        Ok(registers)
    }

    pub fn call(&self) -> c_long {
        // The kernel ignores the upper half.
        (self.0[places::CALL] as c_int).into()
    }

    pub fn arguments(&self) -> [u64; 6] {
        places::ARGUMENTS.map(|place| self.0[place])
    }

    pub fn result(&self) -> i64 {
        self.0[places::RESULT] as i64
    }

    pub fn stack(&self) -> u64 {
        self.0[places::STACK]
    }

    pub fn set_result(mut self, thread: Thread, result: i64) -> nix::Result<()> {
        self.0[places::RESULT] = result as u64;
        transfer(libc::PTRACE_SETREGSET as _, thread, GENERAL, &mut self.0)
    }

    /// For a thread at the beginning of a call.
    pub fn replace_call(mut self, thread: Thread, call: c_long, arguments: &[u64]) -> nix::Result<()> {
        for (place, argument) in places::ARGUMENTS.into_iter().zip(arguments) {
            self.0[place] = *argument;
        }
        if cfg!(target_arch = "x86_64") {
            self.0[places::CALL] = call as u64;
        } else {
            transfer(libc::PTRACE_SETREGSET as _, thread, ARM_SYSTEM_CALL, &mut [call as c_int])?;
        }
        transfer(libc::PTRACE_SETREGSET as _, thread, GENERAL, &mut self.0)
    }
}

fn transfer<T>(request: c_long, thread: Thread, set: c_int, values: &mut [T]) -> nix::Result<()> {
    let mut area = libc::iovec { iov_base: values.as_mut_ptr().cast(), iov_len: size_of_val(values) };
    // SAFETY: the area describes the values, which are numbers, and both outlive the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, thread.0, c_long::from(set), &mut area) }).map(drop)
}
