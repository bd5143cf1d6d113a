//! What the landlock sandbox's launcher does in place of mounts. `files` and `file_guards` run on it too.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::as_plain_user;
use crate::file_guards::CHORES;
use crate::support::*;

const SECRET: &str = "kept-from-cells";

/// As the user of the tests, who may be root, and then as one who is not. Each gets a world that `fill` has prepared.
fn as_each_user(flags: &[&str], fill: impl Fn(&World), check: impl Fn(&World, &mut Agent)) {
    for is_plain in [false, true] {
        let Some(world) = World::on(Sandbox::Landlock) else { return };
        fill(&world);
        let mut command = if is_plain { as_plain_user(&world) } else { world.sandbook(&[]) };
        let mut agent = Agent::start(command.arg("--headless").args(flags));
        agent.ok("import os, signal, subprocess, sys, threading, time");
        check(&world, &mut agent);
    }
}

fn shell(agent: &mut Agent, command: &str) -> String {
    agent.ok(&format!("import os\n_ = os.system({command:?})"))
}

fn write_program(world: &World, path: &str, content: impl AsRef<[u8]>) {
    std::fs::set_permissions(world.write(path, content), PermissionsExt::from_mode(0o700)).unwrap();
}

#[test]
fn tmp_is_private_and_works_like_any_folder() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let script = world.write("outside/chores.py", CHORES);
    std::fs::create_dir(world.path("outside/work")).unwrap();
    let expected = world.program(&*PYTHON).arg(script).current_dir(world.path("outside/work")).exits(0);
    let mut agent = world.agent(&[]);
    let folder = format!("/tmp/{}", world.marker());
    agent.ok(&format!("import os\nos.mkdir({folder:?}); os.chdir({folder:?})"));
    agent.ok(CHORES).has(expected.trim_end());
    assert_eq!(agent.ok("print(os.getcwd(), *os.listdir('/tmp'))"), format!("{folder} {}", world.marker()));
    assert_eq!(
        shell(&mut agent, "mkfifo pipe; echo piped > pipe & cat pipe; ln -s /bin/sh sh; ./sh -c 'echo ran'"),
        "piped\nran"
    );
    assert!(!std::path::Path::new(&folder).exists());
    agent.error("os.rename('/tmp', '/tmp-moved')").has("Error");
    assert_eq!(world.agent(&[]).ok("import os\nos.listdir('/tmp')"), "[]");
}

#[test]
fn it_has_terminals_of_its_own_and_no_other() {
    let terminals = nix::pty::openpty(None, None).unwrap();
    let other = nix::unistd::ttyname(&terminals.slave).unwrap();
    std::fs::set_permissions(&other, PermissionsExt::from_mode(0o666)).unwrap();
    as_each_user(
        &[],
        |_| {},
        |_, agent| {
            let session = "import pty
child, terminal = pty.fork()
if not child:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    subprocess.run(['stty', '-echo'], check=True)
    os.write(os.open('/dev/tty', os.O_WRONLY), b'ready')
    time.sleep(600)
said = os.read(terminal, 5)
os.write(terminal, b'\\x03')
said, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])";
            assert_eq!(agent.ok(session), "(b'ready', -2)");
            agent.error(&format!("open({other:?})")).has("PermissionError");
            agent.error(&format!("os.symlink({other:?}, '/tmp/link'); open('/tmp/link', 'w')")).has("PermissionError");
        },
    );
}

#[test]
fn the_workspaces_programs_run_under_their_own_names() {
    let fill = |world: &World| {
        let shell = std::fs::read("/bin/sh").unwrap();
        write_program(world, "work/closed/sh", &shell);
        write_program(world, "work/tool.key", &shell);
        let first_line = format!("#! {} -e \n", world.path("work/closed/sh").display());
        write_program(world, "work/closed/job", first_line + "echo $0 $- $2; cd -P $(dirname $0); /bin/pwd; cat note");
        world.write("work/closed/note", "noted");
        std::fs::set_permissions(world.path("work/closed"), PermissionsExt::from_mode(0o700)).unwrap();
    };
    as_each_user(&["--files", "write"], fill, |world, agent| {
        let closed = world.path("work/closed").display().to_string();
        assert_eq!(shell(agent, "closed/job one 'two words'"), format!("closed/job e two words\n{closed}\nnoted"));
        agent.error("subprocess.run('closed/note')").has("PermissionError");
        agent.error("subprocess.run(['./tool.key', '-c', 'true'])").has("PermissionError");
        let rebuilt =
            "umask 77; mkdir -p a/b; cp /bin/true a/b/new; a/b/new; echo $?; cp /bin/false a/b/new; a/b/new; echo $?";
        shell(agent, rebuilt).has("0\n1");
        assert_eq!(world.path("work/a/b/new").metadata().unwrap().uid(), world.path("work").metadata().unwrap().uid());
    });
}

/// The launcher leaves a path through a process's number to the kernel.
#[test]
fn what_gets_past_the_launcher_meets_landlock() {
    let fill = |world: &World| {
        for file in ["work/deploy.key", "beside/private.txt"] {
            world.write(file, SECRET);
        }
    };
    as_each_user(&["--files", "write"], fill, |world, agent| {
        assert_eq!(agent.ok("os.path.exists('../beside'), os.listdir('..')"), "(False, ['work'])");
        for file in ["work/deploy.key", "beside/private.txt"] {
            agent.ok(&format!("path = f'/proc/{{os.getpid()}}/root' + {:?}", world.path(file)));
            for attempt in ["open(path)", "open(path, 'a')", "os.chmod(path, 0o777)", "os.remove(path)"] {
                agent.error(attempt).has("PermissionError");
            }
            assert_eq!(world.read(file), SECRET);
        }
    });
}

#[test]
fn a_workspace_in_usr_is_closed_like_any_other() {
    let (Some(world), Some(unshare)) = (World::on(Sandbox::Landlock), installed("unshare")) else { return };
    world.write("work/deploy.key", SECRET);
    world.write("work/plain", "for-cells");
    let code = "import os; os.system(f'cat plain deploy.key /proc/{os.getpid()}/cwd/deploy.key')";
    let script = r#"mount --bind . /usr/src && cd /usr/src && exec "$0" run --files read -c "$1""#;
    let mut command = world.program(unshare);
    command.args(["-rm", "sh", "-c", script, env!("CARGO_BIN_EXE_sandbook"), code]);
    command.exits(0).has("for-cells").lacks(SECRET);
}

/// Threads swap a link, a folder and the text of a path while others open them.
const RACE: &str = r#"
import ctypes
libc, name, seen = ctypes.CDLL(None), ctypes.create_string_buffer(64), set()
def swap():
    for _ in range(40):
        os.rename('real', 'place'); os.rename('place', 'real')
        os.mkdir('place'); os.rename('place', f'spent/{_}')
        for target in ('deploy.key', 'plain'):
            os.symlink(target, 'next'); os.rename('next', 'link')
def rewrite():
    while swapper.is_alive():
        name.value = b'/usr/bin/env'; name.value = b'deploy.key'
os.mkdir('spent')
swapper = threading.Thread(target=swap)
swapper.start()
threading.Thread(target=rewrite).start()
sys.setswitchinterval(1e-5)
while swapper.is_alive():
    for path in (name, b'link', b'place/deploy.key'):
        for flags in (os.O_RDONLY, os.O_RDWR):
            if (fd := libc.open(path, flags)) >= 0:
                seen.add(os.read(fd, 20)); os.close(fd)
seen
"#;

#[test]
fn no_race_leads_past_a_mask() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    for secret in ["work/deploy.key", "work/real/deploy.key"] {
        world.write(secret, SECRET);
    }
    world.write("work/plain", "for-cells");
    let mut agent = world.agent(&["--files", "write"]);
    agent.ok("import os, sys, threading");
    agent.ok(RACE).has("for-cells").lacks(SECRET);
}

#[test]
fn a_mask_follows_its_file_and_not_its_name() {
    let key = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}");
    as_each_user(
        &["--files", "read"],
        |world| drop(world.write("work/deploy", &key)),
        |world, agent| {
            agent.error("open('deploy')").has("hidden from cells").lacks("writable");
            let other_ways = "ln -s $PWD/deploy /tmp/link; cat /tmp/link /proc/self/cwd/deploy /usr/..$PWD/deploy; exec 3<.; cat /dev/fd/3/deploy";
            shell(agent, other_ways).lacks(SECRET);
            std::fs::rename(world.write("draft", "harmless"), world.path("work/deploy")).unwrap();
            assert_eq!(shell(agent, other_ways.split_once("; ").unwrap().1), "harmless".repeat(4));
        },
    );
}

#[cfg(target_arch = "x86_64")]
#[test]
fn nothing_deep_in_a_masked_folder_is_found() {
    let fill = |world: &World| {
        world.write("work/a/.ssh/old/notes.txt", "private");
        world.write("work/a/open/old/notes.txt", "public");
    };
    as_each_user(&["--files", "read"], fill, |_, agent| {
        agent.ok("open('a/open/old/notes.txt').read()").has("public");
        agent.error("open('a/.ssh/old/notes.txt').read()").has("PermissionError");
        agent.error("__import__('os').stat('a/.ssh/old/notes.txt')").has("PermissionError");
    });
}

#[test]
fn a_signal_fails_no_call_that_waits_for_the_launcher() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let code = "import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 1e-4, 2e-4)
for _ in range(1000): os.mkdir('/tmp/a'); os.stat('/tmp/a'); os.rmdir('/tmp/a')
signal.setitimer(signal.ITIMER_REAL, 0)
'done'";
    assert_eq!(world.agent(&[]).ok(code), "'done'");
}

#[test]
fn the_limit_on_its_own_files_spares_the_workspace() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let mut agent = world.agent(&["--files", "write", "--memory", "128m"]);
    agent.ok("with open('large', 'wb') as file: file.seek(100 << 20); file.write(b'x')");
    assert_eq!(world.path("work/large").metadata().unwrap().len(), (100 << 20) + 1);
}

#[test]
fn a_resume_sees_its_own_changes_and_keeps_none() {
    let Some(world) = World::on(Sandbox::Landlock) else { return };
    let fill = || {
        for (file, content) in [("a/b/log", "one"), ("a/old", "old"), ("gone/deep/file", ""), ("a/deploy.key", SECRET)]
        {
            world.write(&format!("work/{file}"), content);
        }
    };
    fill();
    let job = "import os, shutil, subprocess
with open('a/b/log', 'a') as log: log.write(' two')
os.rename('a/old', 'a/b/new'); shutil.rmtree('gone'); os.makedirs('out/deep'); os.chdir('out/deep')
shutil.copy('/bin/echo', 'echo'); os.symlink('../../a/b/new', 'link')
seen = [open('link').read(), open('../../a/b/log').read(), subprocess.getoutput('./echo ran; cat ../../a/deploy.key')]
seen += [os.getcwd().endswith('/work/out/deep')]
os.chdir('../..')
seen += sorted(os.path.join(top, name) for top, folders, files in os.walk('.') for name in folders + files)";
    let mut agent = world.agent(&["--files", "write"]);
    agent.ok(job);
    let seen = agent.ok("seen");
    seen.has("'old', 'one two', 'ran").has("True").lacks(SECRET);
    drop(agent);
    world.program("rm").args(["-r", "a", "out"]).exits(0);
    fill();
    let mut agent = world.agent(&["--files", "write", "--resume"]);
    agent.ok("seen").has(&seen);
    assert_eq!(shell(&mut agent, "cat a/b/log; echo; ls . a"), "one\n.:\na\ngone\n\na:\nb\ndeploy.key\nold");
}
