//! Each promise of the sandbox, against files and listeners that the test sets up itself.

mod host;
mod landlock;
mod landlock_files;
mod limits;

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use nix::sys::signal::{SIGKILL, SIGTERM};

use crate::support::*;

on_each_sandbox!(a_fork_loop_meets_the_process_limit, nothing_outlives_sandbook);
on_each_sandbox_with_namespaces!(
    the_host_is_out_of_sight,
    there_is_no_network,
    the_process_has_no_privileges,
    only_scratch_space_is_writable_and_it_is_bounded,
    mounts_are_read_only_unless_asked,
);

fn the_host_is_out_of_sight(world: &World) {
    let files = [world.write("home/private.txt", "x"), world.write("work/project.txt", "x")];
    let mut agent = Agent::start(world.sandbook(&["--headless"]).env("HOST_ONLY", "of-the-host"));
    agent.ok("import os");
    for file in files {
        assert_eq!(agent.ok(&format!("os.path.exists({file:?})")), "False");
    }
    agent.ok("dict(os.environ)").lacks("of-the-host");
    agent.ok("os.system('head -c 200 /proc/*/cmdline')").has("python").lacks("--headless");
}

fn there_is_no_network(world: &World) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let _local = std::os::unix::net::UnixListener::bind(world.path("work/host.sock")).unwrap();
    let mut agent = world.agent(&[]);
    agent.error(&format!("import socket\nsocket.create_connection(('127.0.0.1', {port}), 5)")).has("Error");
    agent.error(&format!("socket.socket(socket.AF_UNIX).connect({:?})", world.path("work/host.sock"))).has("Error");
    assert!(listener.accept().is_err());
    assert_eq!(agent.ok("open('/proc/net/route').readlines()[1:]"), "[]");
}

fn the_process_has_no_privileges(world: &World) {
    let mut agent = world.agent(&[]);
    let status = agent.ok("print(open('/proc/self/status').read())");
    status.has("CapEff:\t0000000000000000").has("CapBnd:\t0000000000000000").has("NoNewPrivs:\t1").has("Seccomp:\t2");
    assert_eq!(agent.ok("import os\n0 in (os.getuid(), os.getgid())"), "False");
    agent.error("os.setuid(0)").has("Error");
}

fn only_scratch_space_is_writable_and_it_is_bounded(world: &World) {
    let mut agent = world.agent(&["--memory", "128m"]);
    for path in ["/new", "/etc/new", "/usr/new"] {
        agent.error(&format!("open({path:?}, 'w')")).has("Error");
    }
    for path in ["here", "/tmp/there"] {
        let fill = format!("with open({path:?}, 'wb', 0) as file:\n  for _ in range(500): file.write(bytes(1 << 20))");
        agent.error(&fill).has("No space left");
        assert_eq!(agent.ok(&format!("import os\nos.remove({path:?})\n'alive'")), "'alive'");
    }
}

fn a_fork_loop_meets_the_process_limit(world: &World) {
    let mut agent = world.agent(&["--pids", "24"]);
    let fork = "import os, time
children = []
for _ in range(200):
    children.append(os.fork() or (time.sleep(600), os._exit(0)))";
    agent.error(fork).has("BlockingIOError");
    assert_eq!(agent.ok("0 < len(children) < 24"), "True");
    agent.ok("for child in children: os.kill(child, 9); os.waitpid(child, 0)");
    assert_eq!(agent.ok("os.system('true')"), "0");
}

fn mounts_are_read_only_unless_asked(world: &World) {
    world.write("data in/given.txt", "given");
    world.write("out/.keep", "");
    std::fs::set_permissions(world.path("out"), PermissionsExt::from_mode(0o777)).unwrap();
    let mut agent = world.agent(&["--mount", "../data in:/data", "--mount", "../out:/out:rw"]);
    assert_eq!(agent.ok("open('/data/given.txt').read()"), "'given'");
    agent.error("open('/data/new', 'w')").has("Error");
    agent.ok("with open('/out/made.txt', 'w') as file: file.write('made')");
    assert_eq!(world.read("out/made.txt"), "made");
    assert_ne!(world.path("out/made.txt").metadata().unwrap().uid(), 0, "cells must not be root on the host");
}

fn nothing_outlives_sandbook(world: &World) {
    let (in_cell, in_server) = (world.marker() + "-cell", world.marker() + "-server");
    world.set_servers(json!({"mock": world.mock(&["--child", &in_server])}));
    for signal in [None, Some(SIGTERM), Some(SIGKILL)] {
        let mut agent = world.agent(&[]);
        agent.begin(&format!(
            "import subprocess
mcp_mock.echo()
subprocess.Popen(['sh', '-c', 'sleep 600; true', {in_cell:?}], start_new_session=True)
while True: pass"
        ));
        eventually("both children ran", || is_running(&in_cell) && is_running(&in_server));
        match signal {
            Some(signal) => drop(agent.process.signal(signal)),
            None => drop(agent.process.0.stdin.take()),
        }
        eventually("all had ended", || !is_running(&world.marker()) && world.containers_of(agent.process.0.id()) == 0);
    }
}

#[test]
fn without_a_sandbox_no_cell_runs() {
    let world = World::new();
    let code = format!("open({:?}, 'w')", world.path("escaped"));
    world.agent(&["--sandbox", "docker"]).error(&code).has("No sandbox").has("no-engine.sock");
    world.agent(&["--sandbox", "auto", "--image", "localhost/named"]).error(&code).has("No sandbox");
    world.agent(&["--python", "/no/such/python"]).error(&code).has("/no/such/python");
    assert!(!world.path("escaped").exists());
}

#[test]
fn auto_falls_back_to_native_and_says_so() {
    World::new().sandbook(&["doctor", "--sandbox", "auto"]).exits(0).has("native");
}

/// The program, run by a user who is not root and who owns the world as it is now.
pub fn as_plain_user(world: &World) -> std::process::Command {
    use std::os::unix::process::CommandExt;
    if !nix::unistd::geteuid().is_root() {
        return world.sandbook(&[]);
    }
    let program = world.path("sandbook");
    world.program("cp").arg("--update").arg(env!("CARGO_BIN_EXE_sandbook")).arg(&program).exits(0);
    world.program("chown").args(["-R", "4321:4321"]).arg(world.path("")).exits(0);
    let mut command = world.program(&program);
    command.uid(4321).gid(4321).env_remove("SANDBOOK_PYTHON").env("PATH", "/usr/local/bin:/usr/bin:/bin");
    command
}

#[test]
fn native_works_for_a_user_who_is_not_root() {
    let world = World::new();
    let mut agent = Agent::start(as_plain_user(&world).args(["--headless", "--memory", "128m"]));
    agent.ok("kept = 1\nprint(open('/proc/self/status').read())").has("Seccomp:\t2");
    agent.error("hoard = [b'x' * (8 << 20) for _ in range(100)]").to_lowercase().has("memory");
    assert_eq!(agent.ok("kept"), "1");
}

/// Without a cgroup, as for this user, memory is sampled.
#[cfg(target_os = "linux")]
#[test]
fn a_process_whose_first_thread_has_ended_still_meets_the_memory_limit() {
    let hoarder = "import ctypes, os, threading, time
def hoard():
    time.sleep(0.2)
    kept = b'x' * (70 << 20)
    time.sleep(20)
    os._exit(0)
threading.Thread(target=hoard).start()
ctypes.CDLL(None).pthread_exit(None)";
    for sandbox in ["native", "landlock"] {
        let world = World::new();
        let mut agent =
            Agent::start(as_plain_user(&world).args(["--headless", "--memory", "128m", "--sandbox", sandbox]));
        let first_to_end = format!(
            "import os, subprocess, sys\n\
            children = [subprocess.Popen([sys.executable, '-c', {hoarder:?}]) for _ in range(3)]\n\
            os.waitstatus_to_exitcode(os.wait()[1])"
        );
        assert_eq!(agent.ok(&first_to_end), "-9", "{sandbox}");
    }
}

/// The engine is reached through a relay, which the test cuts and restores.
#[test]
fn a_session_recovers_when_its_engine_comes_back() {
    let Some(world) = World::on(Sandbox::Docker) else { return };
    let engine = std::env::var("SANDBOOK_TEST_DOCKER").unwrap().replace("unix://", "");
    let socket = world.path("relay.sock");
    let relay = || {
        let _ = std::fs::remove_file(&socket);
        let (runtime, engine) = (tokio::runtime::Runtime::new().unwrap(), engine.clone());
        let listener = runtime.block_on(async { tokio::net::UnixListener::bind(&socket).unwrap() });
        runtime.spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut far = tokio::net::UnixStream::connect(&engine).await.unwrap();
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
            }
        });
        runtime
    };
    let first = relay();
    let address = format!("unix://{}", socket.display());
    let mut agent = Agent::start(world.sandbook(&["--headless"]).env("DOCKER_HOST", address));
    agent.ok("x = 1");
    drop(first);
    agent.error("x");
    agent.error("x").has("docker no longer answers").has("Start it");
    let _second = relay();
    agent.ok("'x' in dir()").has("False");
}
