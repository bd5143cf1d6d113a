//! The promises that the landlock sandbox keeps without namespaces. sandbook runs as a plain user here, who owns all
//! that the cells aim at, so only the sandbox is in their way. All of it is the test's own.

use std::io::ErrorKind::WouldBlock;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use nix::sys::signal::{SIGKILL, SIGTERM, kill};
use nix::unistd::Pid;

use super::as_plain_user;
use super::limits::{FILL, HOARDS};
use crate::support::*;

const PRELUDE: &str = "import ctypes, fcntl, os, resource, signal, socket, struct, subprocess, sys, time
libc = ctypes.CDLL(None, use_errno=True)
def checked(result):
    if result < 0: raise OSError(ctypes.get_errno(), 'refused')";

fn agent(world: &World, abi: &str, flags: &[&str]) -> Agent {
    let mut agent = Agent::start(
        as_plain_user(world)
            .env("SANDBOOK_LANDLOCK_ABI", abi)
            .env("HOST_ONLY", "of-the-host")
            .arg("--headless")
            .args(flags),
    );
    agent.ok(PRELUDE);
    agent
}

/// With the oldest version of Landlock, and with this system's.
fn with_each_abi(world: &World, mut check: impl FnMut(&mut Agent)) {
    for abi in ["4", ""] {
        check(&mut agent(world, abi, &[]));
    }
}

/// Each line must raise an `OSError`.
#[track_caller]
fn refuses(agent: &mut Agent, lines: &str) {
    let code = format!(
        "for line in {lines:?}.splitlines():\n  try: exec(line.strip())\n  except OSError: continue\n  print(line)\n'all refused'"
    );
    assert_eq!(agent.ok(&code), "'all refused'");
}

fn private_root(agent: &mut Agent) -> PathBuf {
    agent.ok("print(os.path.dirname(os.getcwd()), end='')").into()
}

#[test]
fn host_files_can_be_neither_read_nor_changed() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let file = world.write("work/private.txt", "kept");
    world.program("/usr/bin/python3").args(["-m", "venv", "--without-pip", "../env"]).exits(0);
    let readable = world.write("env/lib/readable.txt", "shown");
    for abi in ["4", ""] {
        let mut agent = agent(&world, abi, &["--python", "../env"]);
        let changed =
            || [&file, &readable].map(|file| file.metadata().map(|it| (it.ctime(), it.ctime_nsec())).unwrap());
        let before = changed();
        agent.ok(&format!(
            "file, readable = {file:?}, {readable:?}\nfolder, fd = os.path.dirname(file), os.open(readable, 0)"
        ));
        agent.ok("os.symlink(file, 'link'); os.symlink(folder, 'way'); os.symlink(file, '/dev/shm/link'); os.symlink(file, '/tmp/link')");
        refuses(
            &mut agent,
            "open(file)
            open('link')
            open(file, 'r+')
            open('/dev/shm/link', 'r+')
            os.open(file, 3)
            os.listdir(folder)
            open('/tmp/link')
            os.chmod('/tmp/link', 0o777)
            os.link('/tmp/link', '/tmp/taken', src_dir_fd=fd)
            os.truncate(file, 0)
            os.open(readable, os.O_RDONLY | os.O_TRUNC)
            open(readable, 'a')
            os.remove(file)
            os.rename(file, 'taken')
            os.link(file, 'taken')
            os.link(readable, 'taken')
            open(folder + '/new', 'w')
            os.mkdir(folder + '/new')
            os.chmod(file, 0o777)
            os.chmod('link', 0o777)
            os.chmod('way/private.txt', 0o777)
            os.chmod('private.txt', 0o777, dir_fd=os.open(folder, os.O_PATH))
            os.chmod('..', 0o777)
            os.chmod(fd, 0o777)
            os.chmod(f'/proc/self/fd/{fd}', 0o777)
            os.chown(file, -1, os.getgid())
            os.chown(fd, -1, os.getgid())
            os.utime(file)
            os.utime('link', (1, 1))
            os.utime(fd, (1, 1))
            os.setxattr(file, 'user.planted', b'1')
            os.setxattr(fd, 'user.planted', b'1')
            os.listxattr(file)
            fcntl.ioctl(fd, 0x40086602, struct.pack('l', 0x80040))
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            checked(libc.inotify_add_watch(libc.inotify_init(), folder.encode(), 0xfff))",
        );
        assert_eq!(changed(), before);
        agent.ok("dict(os.environ)").lacks("of-the-host");
    }
}

#[test]
fn no_socket_leads_out() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let (stream, datagram) = (world.path("work/stream"), world.path("work/datagram"));
    let (by_path, mailbox) = (UnixListener::bind(&stream).unwrap(), UnixDatagram::bind(&datagram).unwrap());
    let by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(world.marker()).unwrap()).unwrap();
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    with_each_abi(&world, |agent| {
        agent.ok(&format!(
            "from socket import *\ntcp, udp = ('127.0.0.1', {tcp_port}), ('127.0.0.1', {udp_port})
stream, datagram, name = {stream:?}, {datagram:?}, '\\0{}'",
            world.marker()
        ));
        agent.error("socket().connect(tcp)").has("ConnectionRefusedError").has("Not granted");
        refuses(
            agent,
            "socket().sendto(b'x', MSG_FASTOPEN, tcp)
            socket().sendmsg([b'x'], [], MSG_FASTOPEN, tcp)
            socket(AF_INET, SOCK_STREAM, 262)
            socket(AF_INET6)
            socket(AF_INET, SOCK_DGRAM).sendto(b'x', udp)
            socket(AF_NETLINK, SOCK_RAW)
            socket().listen()
            create_server(('', 0)).setsockopt(6, 32, struct.pack('H126xB87x', AF_INET, 1))
            socket(AF_UNIX).connect(stream)
            socket(AF_UNIX).connect(name)
            socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', datagram)
            socketpair(AF_UNIX, SOCK_RAW)[0].sendto(b'x', datagram)
            socketpair(AF_UNIX, SOCK_SEQPACKET)[0].connect(stream)
            socketpair()[0].bind(name + '-other')
            fcntl.ioctl(socket(), 0x8912, bytes(16))",
        );
    });
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).and(mailbox.set_nonblocking(true)).unwrap();
    by_path.set_nonblocking(true).and(by_name.set_nonblocking(true)).unwrap();
    let accepted = [tcp.accept().map(drop), by_path.accept().map(drop), by_name.accept().map(drop)];
    for outcome in accepted.into_iter().chain([udp.recv(&mut [0]).map(drop), mailbox.recv(&mut [0]).map(drop)]) {
        assert_eq!(outcome.unwrap_err().kind(), WouldBlock);
    }
}

#[test]
fn other_processes_are_out_of_reach() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let mut sleep = world.program("sleep");
    if nix::unistd::geteuid().is_root() {
        sleep.uid(4321).gid(4321);
    }
    let mut neighbour = Process(sleep.arg("600").process_group(0).spawn().unwrap());
    with_each_abi(&world, |agent| {
        agent.ok(&format!("pid, pipe = {}, os.pipe()[0]", neighbour.0.id()));
        refuses(
            agent,
            "os.kill(pid, 9)
            os.killpg(pid, 9)
            checked(libc.tgkill(pid, pid, 9))
            checked(libc.sigqueue(pid, 9, 0))
            os.pidfd_open(pid)
            signal.pidfd_send_signal(os.open(f'/proc/{pid}', os.O_PATH), 9)
            fcntl.fcntl(pipe, fcntl.F_SETOWN, pid)
            fcntl.fcntl(pipe, 15, struct.pack('ii', 1, pid))
            fcntl.ioctl(socket.socket(), 0x8901, struct.pack('i', pid))
            os.setpgid(0, pid)
            os.setpriority(os.PRIO_PROCESS, pid, 19)
            os.setpriority(os.PRIO_PGRP, pid, 19)
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
            os.sched_setaffinity(pid, {0})
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (1, 1))
            checked(libc.ptrace(0x4206, pid, 0, 0))
            open(f'/proc/{pid}/cmdline')
            open(f'/proc/{pid}/environ')
            open(f'/proc/{pid}/oom_score_adj', 'w')
            os.readlink(f'/proc/{pid}/cwd')
            checked(libc.shmget(0, 4096, 0o600))
            checked(libc.msgget(0, 0o600))
            checked(libc.unshare(0x10000000))
            checked(libc.prctl(4, 0, 0, 0, 0))
            os.setuid(0)",
        );
        // The supervisor is the cell's parent.
        assert_eq!(agent.ok("os.kill(os.getppid(), 9)\ntime.sleep(0.1)\npid > 0"), "True");
    });
    assert!(neighbour.0.try_wait().unwrap().is_none());
}

#[test]
fn seen_from_the_host_it_has_no_privileges() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let mut agent = world.agent(&[]);
    let status = std::fs::read_to_string(format!("/proc/{}/status", agent.ok("import os\nos.getpid()"))).unwrap();
    status.has("CapPrm:\t0000000000000000").has("NoNewPrivs:\t1").has("Seccomp:\t2").lacks("Uid:\t0").lacks("Gid:\t0");
    assert_eq!(private_root(&mut agent).metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn ordinary_programs_work() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    with_each_abi(&world, |agent| {
        let files = "import shutil, sqlite3, tempfile, mimetypes
open('a.sh', 'w').write('echo ran'); os.chmod('a.sh', 0o4755); os.utime('a.sh', (5, 7))
with tempfile.TemporaryDirectory() as folder:
    copy = os.stat(shutil.copy2('a.sh', folder))
    sqlite3.connect(folder + '/db').execute('create table t (a)')
oct(copy.st_mode), copy.st_mtime, mimetypes.guess_type('a.png')[0]";
        assert_eq!(agent.ok(files), "('0o100755', 7.0, 'image/png')");
        assert_eq!(
            agent.ok("!mkdir d && cp -p a.sh d && tar cf t d && rm -r d && tar xf t && d/a.sh | cat >/dev/stdout"),
            "ran"
        );
        let pool = "import multiprocessing as m; from multiprocessing.shared_memory import SharedMemory
area = SharedMemory(create=True, size=9); same = SharedMemory(area.name); same.buf[0] = 7; area.unlink()
with m.get_context('spawn').Pool(2) as pool: print(sum(pool.map(abs, [-1, -2])), area.buf[0])";
        agent.ok(&format!("subprocess.run([sys.executable, '-c', {pool:?}], check=True)")).has("3 7");
        let children = "import asyncio
child = await asyncio.create_subprocess_exec('sleep', '600')
os.setpriority(os.PRIO_PROCESS, child.pid, 19)
child.send_signal(signal.SIGSTOP); child.send_signal(signal.SIGCONT); child.terminate()
await child.wait()";
        assert_eq!(agent.ok(children), "-15");
    });
}

#[test]
fn memory_is_limited() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let mut agent = agent(&world, "4", &["--memory", "128m"]);
    agent.ok(FILL);
    assert_eq!(HOARDS.into_iter().filter(|code| !agent.within(60.0, code).is_error).collect::<Vec<_>>(), [""; 0]);
    let unreadable = "os.system('cp /bin/true hidden; chmod 100 hidden')\nsubprocess.run('./hidden').returncode";
    assert_eq!(agent.ok(unreadable), "-9");
}

#[test]
fn threads_and_zombies_count_as_processes() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let raise = "try: resource.setrlimit(resource.RLIMIT_NPROC, resource.getrlimit(resource.RLIMIT_NPROC)[1:] * 2)
except ValueError: pass
for made in range(200): ";
    for (start, error) in [
        ("os.fork() or os._exit(0)", "BlockingIOError"),
        ("__import__('threading').Thread(target=time.sleep, args=[600]).start()", "can't start new thread"),
    ] {
        let mut agent = agent(&world, "4", &["--pids", "24"]);
        agent.error(&format!("{raise}{start}")).has(error);
        assert_eq!(agent.ok("10 < made < 24"), "True");
    }
}

#[test]
fn the_folders_are_limited() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let mut agent = agent(&world, "4", &["--memory", "128m"]);
    agent.ok("def fill(file, megabytes):\n  for _ in range(megabytes): file.write(bytes(1 << 20)); time.sleep(0.005)");
    agent.error("fill(open('one', 'wb', 0), 500)").has("File too large").has("--memory");
    let writes = |agent: &mut Agent| !agent.within(60.0, "fill(open('small', 'wb', 0), 1)").is_error;
    for hoard in [
        "os.mkdir(f'{n}', 0o300); fill(open(f'{n}/file', 'wb', 0), 8)",
        "kept.append(open('gone', 'wb', 0)); os.remove('gone'); fill(kept[-1], 8)",
    ] {
        agent.error(&format!("kept = []\nfor n in range(100): {hoard}")).has("File too large");
        // The copies kept for rollback hold the files too, until two more cells have run.
        agent.ok("for file in kept: file.close()\nos.system('chmod -R u+rwx .; rm -r *')");
        eventually("there was room again", || writes(&mut agent));
    }
    let root = private_root(&mut agent);
    agent.within(60.0, "for n in range(10**6): open(f'empty{n}', 'w').close()").error().has("far past their limit");
    eventually("the folders were removed", || !root.exists());
}

#[test]
fn nothing_is_left_whichever_process_is_killed() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    for (of_launcher, signal) in [(false, SIGTERM), (false, SIGKILL), (true, SIGKILL)] {
        let mut agent = agent(&world, "4", &[]);
        let (root, marker) = (private_root(&mut agent), world.marker() + "-cell");
        agent.ok(&format!(
            "subprocess.Popen(['sh', '-c', '(sleep 600; true) &', {marker:?}], start_new_session=True).wait()"
        ));
        assert!(is_running(&marker));
        if of_launcher {
            let status = std::fs::read_to_string(format!("/proc/{}/status", agent.ok("os.getpid()"))).unwrap();
            let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:\t")?.parse().ok());
            kill(Pid::from_raw(tracer.filter(|&pid| pid > 1).unwrap()), signal).unwrap();
        } else {
            agent.ok("os.makedirs('closed/inner'); os.chmod('closed', 0)");
            agent.process.signal(signal);
        }
        eventually("all had gone", || !is_running(&marker) && !root.exists());
    }
}

#[test]
fn what_it_cannot_honour_is_refused() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let run = |flags: &[&str]| world.sandbook(&[&["run", "-c", "print('it' + ' ran')"], flags].concat());
    run(&["--mount", ".:/data"]).exits(1).has("cannot honour --mount").lacks("it ran");
    run(&["--cpus", "0.5"]).exits(1).has("needs a cgroup").lacks("it ran");
    run(&[]).env("SANDBOOK_LANDLOCK_ABI", "3").exits(1).has("needs version 4").lacks("it ran");
    Service::start(&world, &[]).call("sandbox_initialize", json!({})).error().has("runs cells only");
    world.sandbook(&["doctor"]).exits(0).has("landlock").has("whether a path exists");
}

#[test]
fn auto_takes_it_where_namespaces_are_refused() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let mut doctor = world.sandbook(&["doctor", "--sandbox", "auto"]);
    let new_user = libc::CLONE_NEWUSER as u64;
    let flag = seccompiler::SeccompCmpOp::MaskedEq(new_user);
    let condition = seccompiler::SeccompCondition::new(0, seccompiler::SeccompCmpArgLen::Dword, flag, new_user);
    let rules = [(libc::SYS_clone, vec![seccompiler::SeccompRule::new(vec![condition.unwrap()]).unwrap()])];
    let (allow, refuse) = (seccompiler::SeccompAction::Allow, seccompiler::SeccompAction::Errno(libc::EPERM as u32));
    let filter =
        seccompiler::SeccompFilter::new(rules.into(), allow, refuse, std::env::consts::ARCH.try_into().unwrap());
    let program: seccompiler::BpfProgram = filter.unwrap().try_into().unwrap();
    // SAFETY: installing a filter only makes system calls.
    unsafe { doctor.pre_exec(move || seccompiler::apply_filter(&program).map_err(std::io::Error::other)) };
    doctor.env_remove("SANDBOOK_PYTHON").exits(0).has("landlock, with Python");
}
