//! Samples what the sandbox holds in memory and on disk, and ends it when sandbook's end of its input closes.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::Instant;

use libc::pid_t;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::folders::size_of_file;
use super::process_tree::ProcessTree;
use super::request::LaunchRequest;
use super::thread::Thread;
use crate::sandbox::linux::memory::{self, INTERVAL};
use crate::util::locked;

pub fn memory_until_hangup(tree: &Mutex<ProcessTree>, request: &LaunchRequest) {
    let input = io::stdin();
    // With no events asked for, the input wakes us only by hanging up.
    let mut watched = [PollFd::new(input.as_fd(), PollFlags::empty())];
    let first = Thread(locked(tree).first()).folder_in_proc();
    let mut earlier = Vec::new();
    let mut pause = INTERVAL;
    while matches!(
        poll(&mut watched, PollTimeout::try_from(pause).unwrap_or(PollTimeout::MAX)),
        Ok(0) | Err(Errno::EINTR)
    ) {
        let began = Instant::now();
        let processes = locked(tree).processes();
        let usage = memory::usage_of(processes.into_iter().map(|process| Thread(process).folder_in_proc()));
        if usage != earlier {
            memory::enforce(&usage, &first, request.plan.layout.memory);
            earlier = usage;
        }
        pause = memory::pause_after(began);
    }
    locked(tree).end();
}

/// Past the limit no file can be written to. New names and mappings can still add to it, so far past it all ends.
pub fn disk(tree: &Mutex<ProcessTree>, request: &LaunchRequest) {
    let room: u64 = request.plan.layout.scratch.iter().map(|(_, size)| size).sum();
    let mut earlier = Vec::new();
    let mut size_when_full = None;
    let mut pause = INTERVAL;
    loop {
        std::thread::sleep(pause);
        let began = Instant::now();
        let processes = locked(tree).processes();
        let activity: Vec<_> = processes.iter().map(|&process| (process, processor_time(process))).collect();
        if activity != earlier {
            earlier = activity;
            let size = request.folders.size().saturating_add(size_of_removed_files(&processes));
            locked(tree).let_write(size <= room);
            size_when_full = (size > room).then(|| size_when_full.unwrap_or(size).min(size));
            if size_when_full.is_some_and(|full| size >= full.saturating_add(room)) {
                let _ =
                    writeln!(io::stderr(), "its files went far past their limit of {}", crate::util::text::size(room));
                return locked(tree).end();
            }
        }
        pause = memory::pause_after(began);
    }
}

/// Those that are still open.
fn size_of_removed_files(processes: &[pid_t]) -> u64 {
    let threads = processes.iter().filter_map(|&process| memory::live_thread(&Thread(process).folder_in_proc()));
    let links = threads.filter_map(|thread| fs::read_dir(thread.join("fd")).ok()).flatten();
    let files = links.filter_map(|link| fs::metadata(link.ok()?.path()).ok());
    let removed = files.filter(|file| file.is_file() && file.nlink() == 0);
    removed.map(|file| (file.ino(), size_of_file(&file))).collect::<HashMap<_, _>>().values().sum()
}

fn processor_time(process: pid_t) -> (i64, i64) {
    // SAFETY: all zeroes is a valid time, and both values outlive the calls.
    unsafe {
        let mut clock = 0;
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_getcpuclockid(process, &mut clock);
        libc::clock_gettime(clock, &mut time);
        (time.tv_sec, time.tv_nsec)
    }
}
