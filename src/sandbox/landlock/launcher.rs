//! The process between sandbook and a landlock sandbox. It stays outside, as the sandbox's user, and removes
//! everything when the command ends or sandbook's end of its input closes.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{self, ForkResult};

use super::broker::Broker;
use super::files::{self, Files, Rewriter};
use super::network::Network;
use super::process_tree::{self, ProcessTree};
use super::request::{LaunchRequest, PROXY_FD};
use super::ruleset::Ruleset;
use super::{fd_passing, filter, folders, watch};
use crate::sandbox::NOBODY;
use crate::sandbox::linux::confine;
use crate::sandbox::linux::identity::{become_user, becomes_nobody};
use crate::sandbox::linux::launcher::{self, FAILED, fail, release_streams};

pub const COMMAND: &str = "__landlock";
const CAPABILITY_VERSION: u32 = 0x2008_0522;

pub fn main(request: &str) -> ! {
    let request: &LaunchRequest = Box::leak(Box::new(launcher::begin::<LaunchRequest>(request)));
    let code = run(request).unwrap_or_else(fail);
    folders::remove(request.folders.root());
    std::process::exit(code)
}

fn run(request: &'static LaunchRequest) -> Result<i32> {
    let is_roots = becomes_nobody();
    give_up_privileges(is_roots).context("cannot become an unprivileged user")?;
    request.folders.create()?;
    let ruleset = files::with_users_rights(|| Ruleset::new(request))?;
    prctl::set_child_subreaper(true)?;
    let (mut socket, childs_socket) = UnixStream::pair()?;
    // SAFETY: this process has one thread.
    let ForkResult::Parent { child } = (unsafe { unistd::fork() })? else {
        drop(socket);
        let first = become_first(request, &ruleset, childs_socket, is_roots);
        std::process::exit(first.map_or_else(fail, |never| match never {}));
    };
    drop(childs_socket);
    // The files that it makes for the sandbox have the caller's own mask.
    umask(Mode::empty());
    // It holds every masked file open.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files);
    let files = &*Box::leak(Box::new(Mutex::new(Files::new(request, ruleset, is_roots)?)));
    // Whoever ends sandbook this way closes the input too, and the folders are still to be removed.
    SigSet::from_iter([Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT]).thread_block()?;

    if socket.read_exact(&mut [0]).is_err() {
        // The child has said why.
        return Ok(FAILED);
    }
    let largest_file = request.plan.layout.scratch.iter().map(|(_, size)| *size).max().unwrap_or(0);
    let tree = ProcessTree::seize(child.as_raw(), request.plan.pids, largest_file).context(
        "the system refused ptrace, by which it keeps hold of its processes. Use --sandbox docker or podman",
    )?;
    let tree = &*Box::leak(Box::new(Mutex::new(tree)));
    socket.write_all(&[0])?;
    release_streams(&[1])?;
    // SAFETY: sandbook has handed this descriptor on, and nothing else here owns it.
    let mounter = unsafe { UnixStream::from_raw_fd(request.mounter) };
    let network = &*Box::leak(Box::new(Network::new(socket.try_clone()?)?));
    thread::Builder::new().spawn(move || {
        if let Some(listener) = fd_passing::receive(&socket) {
            let listener = &*Box::leak(Box::new(listener));
            let _ = thread::Builder::new().spawn(move || files::serve_mounter(&mounter, files, tree, listener));
            Broker { tree, files, network }.serve(listener);
        }
    })?;
    thread::Builder::new().spawn(|| watch::memory_until_hangup(tree, request))?;
    thread::Builder::new().spawn(|| watch::disk(tree, request))?;
    Ok(process_tree::trace(tree, Rewriter::new(files)))
}

/// Root's launcher keeps root as its saved user, which lets it read what root shares with the sandbox.
fn give_up_privileges(is_roots: bool) -> nix::Result<()> {
    confine::drop_bounding_set();
    if !is_roots {
        return drop_capabilities();
    }
    unistd::setgroups(&[])?;
    unistd::setresgid(NOBODY.into(), NOBODY.into(), NOBODY.into())?;
    unistd::setresuid(NOBODY.into(), NOBODY.into(), unistd::ROOT)
}

fn drop_capabilities() -> nix::Result<()> {
    let header = [CAPABILITY_VERSION, 0];
    let none = [0_u32; 6];
    // SAFETY: both have the layout that this version names, and outlive the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, &header, &none) }).map(drop)
}

fn become_first(
    request: &LaunchRequest,
    ruleset: &Ruleset,
    mut socket: UnixStream,
    is_roots: bool,
) -> Result<Infallible> {
    if is_roots {
        become_user(NOBODY)?;
    }
    drop_capabilities()?;
    // A change of user clears this, and it could then not be traced.
    prctl::set_dumpable(true)?;
    socket.write_all(&[0])?;
    unistd::setsid()?;
    // It adopts orphans, as process 1 would.
    prctl::set_child_subreaper(true)?;
    confine::restrict(&request.plan)?;
    // Nothing may run before it is traced.
    socket.read_exact(&mut [0]).unwrap_or_else(|_| std::process::exit(FAILED));
    ruleset.enforce().context("cannot enforce the Landlock rules")?;
    let listener = filter::apply().context("cannot install the seccomp filter")?;
    fd_passing::send(&socket, listener.as_fd())?;
    // SAFETY: neither call takes a pointer, and whatever had that number is not used again.
    if unsafe { libc::dup2(socket.as_raw_fd(), PROXY_FD) < 0 || libc::fcntl(PROXY_FD, libc::F_SETFD, 0) < 0 } {
        return Err(io::Error::last_os_error().into());
    }
    confine::run(&request.plan, &request.command, unistd::getpid().as_raw(), false)
}
