//! Entering a folder and running a program are the calls that no other process can make for the sandbox. So the
//! launcher, which traces it, gives them other arguments. That guards nothing: Landlock still judges the call.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use libc::{AT_FDCWD, c_long, pid_t};
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::Files;
use super::calls::{self, Action, FILE_CALLS};
use super::found::{Found, Zone};
use crate::sandbox::landlock::registers::Registers;
use crate::sandbox::landlock::thread::Thread;
use crate::util::locked;

pub const CALLS_TO_REWRITE: &[c_long] = &[libc::SYS_chdir, libc::SYS_fchdir, libc::SYS_execve, libc::SYS_execveat];
/// In place of a call's number, it has the kernel make none.
const NO_CALL: c_long = -1;
/// A function may keep values this far below the top of the stack.
const RED_ZONE: u64 = 128;
/// As in the kernel.
const FIRST_LINE_SIZE: u64 = 256;
const MAX_INTERPRETERS: usize = 5;
const MAX_ARGUMENTS: usize = 1 << 18;
/// The results with which the kernel restarts a call after a signal: if the handler asked for that, or always.
const RESTART_IF_ASKED: i64 = -512;
const RESTART: i64 = -513;

/// A call's number and its arguments.
type Call = (c_long, Vec<u64>);

pub struct Rewriter<'a> {
    files: &'a Mutex<Files>,
    /// The threads that are in a rewritten call: what to put back at its end, and its error if it is not made.
    in_call: HashMap<pid_t, (Registers, Option<i32>)>,
}

impl<'a> Rewriter<'a> {
    pub fn new(files: &'a Mutex<Files>) -> Self {
        Self { files, in_call: HashMap::new() }
    }

    pub fn takes(registers: &Registers) -> bool {
        CALLS_TO_REWRITE.contains(&registers.call())
    }

    pub fn begin_call(&mut self, thread: Thread, registers: Registers) {
        let ((call, arguments), error) = match rewrite(&mut locked(self.files), thread, &registers) {
            Ok(None) => return,
            Ok(Some(call)) => (call, None),
            Err(error) => ((NO_CALL, Vec::new()), Some(error.raw_os_error().unwrap_or(libc::EINVAL))),
        };
        if registers.replace_call(thread, call, &arguments).is_ok() {
            self.in_call.insert(thread.0, (registers, error));
        }
    }

    pub fn is_in_call(&self, thread: Thread) -> bool {
        self.in_call.contains_key(&thread.0)
    }

    pub fn end_call(&mut self, thread: Thread) {
        if let (Some((earlier, error)), Ok(now)) = (self.in_call.remove(&thread.0), Registers::of(thread)) {
            let _ = earlier.set_result(thread, error.map_or(now.result(), |error| (-error).into()));
        }
    }

    /// For a thread that has ended, or runs another program.
    pub fn forget(&mut self, thread: Thread) {
        self.in_call.remove(&thread.0);
    }

    /// A signal ends the wait for the launcher, and no program expects `EINTR` of `stat` or `mkdir`.
    pub fn before_signal(&self, thread: Thread) {
        let Ok(registers) = Registers::of(thread) else { return };
        if registers.result() != RESTART_IF_ASKED || !FILE_CALLS.contains(&registers.call()) {
            return;
        }
        if let Some((path, Action::Open { .. })) = calls::decode(registers.call(), registers.arguments())
            && let Ok(Some(found)) = locked(self.files).view.find(thread, path)
            && found.is(|status| status.file_type().is_fifo())
        {
            // It may wait for ever, so it must be possible to interrupt it.
            return;
        }
        let _ = registers.set_result(thread, RESTART);
    }
}

/// `None` if the call is right as it is.
fn rewrite(files: &mut Files, thread: Thread, registers: &Registers) -> io::Result<Option<Call>> {
    let [first, second, third, fourth, fifth, _] = registers.arguments();
    let mut stack = Stack { thread, top: registers.stack().saturating_sub(RED_ZONE) };
    let (start, address, arguments, variables, flags) = match registers.call() {
        libc::SYS_execve => (AT_FDCWD, first, second, third, 0),
        libc::SYS_execveat => (first as i32, second, third, fourth, fifth as i32),
        libc::SYS_fchdir => return enter(files, files.view.find_open_file(thread, first as i32)?, &mut stack),
        _ => return enter(files, files.view.find_path(thread, AT_FDCWD, &thread.path(first)?, true)?, &mut stack),
    };
    let name = thread.path(address)?;
    let program = if name.as_os_str().is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
        files.view.find_open_file(thread, start)?
    } else {
        files.view.find_path(thread, start, &name, flags & libc::AT_SYMLINK_NOFOLLOW == 0)?
    };
    let Some(program) = program else { return Ok(None) };
    let name = if start == AT_FDCWD { name } else { program.path.clone() };
    let Some((path, first_arguments)) = how_to_run(files, thread, program, name)? else { return Ok(None) };

    let mut arguments = arguments;
    if !first_arguments.is_empty() {
        let mut list: Vec<u64> = first_arguments.iter().map(|word| stack.push_text(word)).collect::<Result<_, _>>()?;
        list.extend(read_list(thread, arguments)?.into_iter().skip(1).chain([0]));
        arguments = stack.push(&list.into_iter().flat_map(u64::to_ne_bytes).collect::<Vec<_>>())?;
    }
    Ok(Some((libc::SYS_execve, vec![stack.push_text(&path)?, arguments, variables])))
}

fn enter(files: &mut Files, folder: Option<Found>, stack: &mut Stack) -> io::Result<Option<Call>> {
    let Some(folder) = folder.filter(|folder| !folder.is_direct) else { return Ok(None) };
    if !folder.status()?.is_dir() {
        return Err(Errno::ENOTDIR.into());
    }
    folder.check_access(libc::X_OK)?;
    // The layer will be gone when the real workspace is back.
    let needs_stand_in = folder.zone == Zone::Layer || is_out_of_reach(&folder);
    let path = if needs_stand_in { files.view.stand_ins.folder(&folder.path)? } else { folder.real_path };
    Ok(Some((libc::SYS_chdir, vec![stack.push_text(&path)?])))
}

/// For nobody, as whom root's sandboxes run.
fn is_out_of_reach(found: &Found) -> bool {
    !found.is_direct && access(&found.real_path, AccessFlags::X_OK).is_err()
}

/// The file that the kernel can run, and for a script the arguments that take the place of the first. The kernel
/// would look for a script's interpreter by itself, and tell it the copy's name.
fn how_to_run(
    files: &mut Files,
    thread: Thread,
    mut program: Found,
    name: PathBuf,
) -> io::Result<Option<(PathBuf, Vec<PathBuf>)>> {
    let mut arguments = Vec::new();
    let mut is_direct = true;
    for _ in 0..=MAX_INTERPRETERS {
        if !program.status()?.is_file() {
            return Err(Errno::EACCES.into());
        }
        program.check_access(libc::X_OK)?;
        if program.zone == Zone::Host && !files.ruleset.lets_open(&program.path, false, false) {
            return Err(Errno::EACCES.into());
        }
        let needs_copy = !matches!(program.zone, Zone::Host | Zone::Private) || is_out_of_reach(&program);
        is_direct &= program.is_direct && !needs_copy;
        let words = interpreter_of(&program);
        let Some(interpreter) = words.first() else {
            let path = if needs_copy { files.view.stand_ins.program(&program)? } else { program.real_path };
            return Ok((!is_direct).then_some((path, arguments)));
        };
        program = files.view.find_path(thread, AT_FDCWD, interpreter, true)?.ok_or(Errno::EACCES)?;
        if arguments.is_empty() {
            arguments.push(name.clone());
        }
        arguments.splice(..0, words);
    }
    Err(Errno::ELOOP.into())
}

/// The program that a script's first line names, and its argument if it has one. Nothing for another file.
fn interpreter_of(program: &Found) -> Vec<PathBuf> {
    let mut beginning = Vec::new();
    if let Ok(file) = program.open(libc::O_RDONLY, 0) {
        let _ = file.take(FIRST_LINE_SIZE).read_to_end(&mut beginning);
    }
    let Some(rest) = beginning.strip_prefix(b"#!") else { return Vec::new() };
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let line = rest.split(|byte| matches!(byte, b'\n' | 0)).next().unwrap_or_default();
    let words = trim(line, is_blank).splitn(2, is_blank).map(|word| trim(word, is_blank));
    words.filter(|word| !word.is_empty()).map(|word| OsStr::from_bytes(word).into()).collect()
}

fn trim(text: &[u8], is_blank: impl Fn(&u8) -> bool) -> &[u8] {
    let start = text.iter().position(|byte| !is_blank(byte)).unwrap_or(0);
    let end = text.iter().rposition(|byte| !is_blank(byte)).map_or(0, |last| last + 1);
    &text[start..end]
}

/// Addresses, up to the null that ends them.
fn read_list(thread: Thread, address: u64) -> io::Result<Vec<u64>> {
    let mut list = Vec::new();
    loop {
        let item = if address == 0 { [0; 8] } else { thread.read(address.wrapping_add(8 * list.len() as u64))? };
        match u64::from_ne_bytes(item) {
            0 => return Ok(list),
            _ if list.len() == MAX_ARGUMENTS => return Err(Errno::E2BIG.into()),
            item => list.push(item),
        }
    }
}

/// The unused memory below a thread's stack.
struct Stack {
    thread: Thread,
    top: u64,
}

impl Stack {
    /// Returns their address.
    fn push(&mut self, bytes: &[u8]) -> io::Result<u64> {
        self.top = self.top.saturating_sub(bytes.len() as u64) & !7;
        // Unlike `Thread::write`, this lets the stack grow.
        self.thread.memory()?.write_all_at(bytes, self.top).or(Err(Errno::E2BIG))?;
        Ok(self.top)
    }

    fn push_text(&mut self, text: &Path) -> io::Result<u64> {
        self.push(&[text.as_os_str().as_bytes(), &[0]].concat())
    }
}
