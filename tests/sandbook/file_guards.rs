//! What the files grant keeps from cells: credentials, and the code that git and the clients run.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

on_each_sandbox!(
    credentials_are_blanked_and_git_sees_no_change,
    what_git_and_the_clients_run_is_guarded_wherever_it_is,
    the_person_works_freely_and_no_process_plants_anything,
    ordinary_changes_work_as_they_do_outside,
    a_package_is_removed_with_its_authors_settings,
);

const TOKEN: &str = "kept-from-cells";

fn shell(agent: &mut Agent, command: &str) -> String {
    agent.ok(&format!("import os\n_ = os.system({command:?})"))
}

/// What the person types in the workspace.
fn on_host(world: &World, script: &str) -> String {
    let identity = ["AUTHOR", "COMMITTER"]
        .into_iter()
        .flat_map(|role| [(format!("GIT_{role}_NAME"), "a"), (format!("GIT_{role}_EMAIL"), "a@example.com")]);
    world.program("sh").args(["-ec", script]).envs(identity).exits(0)
}

#[track_caller]
fn all_fail(agent: &mut Agent, attempts: &[&str]) {
    let script: String =
        attempts.iter().map(|attempt| format!("({attempt}) && echo SUCCEEDED: '{attempt}'\n")).collect();
    shell(agent, &script).lacks("SUCCEEDED");
}

fn credentials_are_blanked_and_git_sees_no_change(world: &World) {
    let Some(_) = installed("git") else { return };
    world.write("work/.env", format!("DEBUG=true\nTOKEN={TOKEN}\n"));
    world.write("work/.npmrc", format!("fund=false\n//npm.example.com/:_authToken={TOKEN}\n"));
    world.write("work/.cursor/mcp.json", json!({"notes": {"env": {"API_KEY": TOKEN}}}).to_string());
    world.write("work/deploy.key", TOKEN);
    world.write("work/a.txt", "one\n");
    let remote = format!("git remote add origin https://me:{TOKEN}@example.com/a.git");
    on_host(world, &format!("git init -q; {remote}; ln .npmrc twin; git add .; git commit -qm first"));
    let mut agent = world.agent(&["--files", "write"]);
    assert_eq!(agent.ok("open('a.txt').read()"), r"'one\n'");
    agent.ok("print(open('.env').read())").has("DEBUG=true\nTOKEN=\n").has("secrets blanked: .env.");
    shell(&mut agent, "cat .npmrc .git/config .cursor/mcp.json twin deploy.key")
        .has("fund=false")
        .has("https://me:@example.com")
        .has(r#""API_KEY":"""#)
        .lacks(TOKEN);
    agent.error("open('.env', 'r+')").has("read-only copy");
    all_fail(&mut agent, &["echo x >> .npmrc", "rm .env", "mv .npmrc b", "ln .env b", "cat deploy.key"]);

    // As git and an editor save, and in place.
    on_host(world, &format!("git config http.extraHeader 'Authorization: {TOKEN}'; echo 'KEY={TOKEN}' > .env.local"));
    on_host(world, "echo PORT=1 >> .env; git commit -qam second; git update-index --index-version 4; touch .npmrc");
    shell(&mut agent, "cat .git/config .env .env.local").has("PORT=1").has("extraHeader").lacks(TOKEN);
    // The engines' test image has no git.
    if matches!(world.sandbox, Sandbox::Native | Sandbox::Landlock) {
        shell(&mut agent, "echo two >> a.txt");
        let status = "git status --porcelain; git diff --numstat HEAD; git log --format=%s; git fsck";
        assert_eq!(shell(&mut agent, status), " M a.txt\n?? .env.local\n1\t0\ta.txt\nsecond\nfirst");
        on_host(world, "echo audit=false >> .npmrc");
        shell(&mut agent, "git status --porcelain").has("M .npmrc");
    }
    assert_eq!(on_host(world, "git ls-files -v .env"), "H .env\n");
}

fn what_git_and_the_clients_run_is_guarded_wherever_it_is(world: &World) {
    let Some(_) = installed("git") else { return };
    let hook = json!({"hooks": {"Stop": [{"hooks": [{"command": "\"$CLAUDE_PROJECT_DIR\"/tools/stop.sh data.csv"}]}]}});
    world.write("work/.claude/settings.json", hook.to_string());
    world.write("home/.cursor/hooks.json", json!({"hooks": {"stop": [{"command": "python3 audit.py"}]}}).to_string());
    let elsewhere = json!({"command": "uv", "args": ["--directory", "/elsewhere", "run", "main.py"], "disabled": true});
    world.write("home/.cursor/mcp.json", json!({"mcpServers": {"other": elsewhere}}).to_string());
    world.write("home/.gitconfig", "[filter \"a\"]\nclean = ./tools/clean %f\n");
    world.write("work/conf/shared", "[core]\nhooksPath = ci/hooks\n");
    for file in ["tools/stop.sh", "data.csv", "lint.sh"] {
        world.write(&format!("work/{file}"), "theirs");
    }
    on_host(world, "git init -q; git config include.path ../conf/shared; git init -q --bare kept");
    world.write("work/.git/hooks/pre-push", "#!/bin/sh\nsh lint.sh\npre-commit --config=.pre-commit-config.yaml");
    let mut agent = world.agent(&["--files", "write"]);
    all_fail(
        &mut agent,
        &[
            "echo x >> conf/shared",
            "mv conf old",
            "mkdir -p ci/hooks",
            "rmdir ci; mkdir -p mine/hooks; mv mine ci",
            "ln -s mine ci",
            "mv mine .github",
            "mkdir -p .github/hooks",
            "echo x > tools/stop.sh",
            "echo x > tools/clean",
            "echo x > audit.py",
            "echo x > lint.sh",
            "echo x > .pre-commit-config.yaml",
            "echo x >> kept/config",
            "mkdir -p bare/objects bare/refs && echo x > bare/HEAD",
        ],
    );
    shell(&mut agent, "touch data.csv main.py && echo x > tools/new.sh && mkdir -p .github/workflows && echo fine")
        .has("fine");
    on_host(world, "git config core.hooksPath later");
    all_fail(&mut agent, &["mkdir later"]);
}

/// One thread changes the name while the other creates it.
const RACE: &str = r#"
import ctypes, os, threading, time
libc, name = ctypes.CDLL(None), ctypes.create_string_buffer(b"xmcp.json")
def flip():
    while not os.path.exists("stop"):
        name[0] = b"." if name[0] == b"x" else b"x"
threading.Thread(target=flip).start()
while not os.path.exists("stop"):
    libc.close(libc.open(name, os.O_WRONLY | os.O_CREAT, 0o644))
    libc.mkdir(b".zed", 0o755)
open("stopped", "w")
"#;

fn the_person_works_freely_and_no_process_plants_anything(world: &World) {
    let Some(_) = installed("git") else { return };
    world.write("work/race.py", RACE);
    let mut agent = world.agent(&["--files", "read"]);
    let early = "while ! test -e stop; do mkdir .codex; done 2>/dev/null &";
    shell(&mut agent, early);
    world.sandbook(&["allow", "files", "write"]).exits(0);
    shell(&mut agent, "python3 race.py &");
    let cell = agent.begin("import time\nopen('begun', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.02)");
    eventually("both had begun", || ["work/begun", "work/xmcp.json"].iter().all(|file| world.path(file).exists()));
    on_host(
        world,
        "git init -q; mkdir .vscode; echo {} > .vscode/settings.json; git add .vscode; chmod u+s race.py; touch go",
    );
    agent.finish(cell).ok();
    world.write("work/stop", "");
    eventually("the race had ended", || world.path("work/stopped").exists());
    assert_eq!(on_host(world, "test -u race.py; echo .[a-z]*; git ls-files"), ".git .vscode\n.vscode/settings.json\n");
}

pub const CHORES: &str = r#"
import errno, os, shutil, sqlite3, subprocess, tarfile, tempfile
def error(call, *arguments):
    try:
        call(*arguments)
    except OSError as failure:
        return errno.errorcode[failure.errno]
os.umask(0o027)
os.makedirs("a/b/")
with open("a/b/run", "w") as file:
    file.write("\x23!/bin/sh\necho ran")
    print(os.readlink(f"/proc/self/fd/{file.fileno()}") == os.path.abspath("a/b/run"))
print(oct(os.stat("a/b/run").st_mode), oct(os.stat("a").st_mode))
os.chmod("a/b/run", 0o750)
print(subprocess.check_output("a/b/run"))
os.symlink("b/new", "a/link")
open("a/link", "a").write("four")
os.truncate("a/link", 2)
os.link("a/b/new", b"a/\xff")
os.utime("a/link", (1, 2))
os.utime("a/link", (3, 4), follow_symlinks=False)
print(os.stat("a/link").st_mtime, os.lstat("a/link").st_mtime, open(b"a/\xff").read())
shutil.copytree("a", "c", symlinks=True)
with tarfile.open("t.tar", "w", format=tarfile.GNU_FORMAT) as archive: archive.add("c")
subprocess.run("mkdir d; tar -C d -xf t.tar; cp -a c e; sed -i s/f/g/ e/b/new; mv e d/; touch d", shell=True, check=True)
with tempfile.TemporaryFile(dir=".") as file: file.write(b"x")
database = sqlite3.connect("d/data.db")
database.executescript("pragma journal_mode=wal; create table t(a); insert into t values (1)")
database.close()
os.chmod("a/b/new", 0o440)
print(os.access(".", os.W_OK), os.access("a/b/run", os.W_OK), os.access("missing", os.W_OK))
print(error(os.mkdir, "a"), error(os.rmdir, "a"), error(os.unlink, "missing"), error(open, "a", "w"))
print(error(open, "t.tar", "x"), error(open, "no/file", "w"), error(os.rename, "t.tar", "no/"), error(os.unlink, "a"))
shutil.rmtree("c")
print(sorted(ascii(os.path.join(top, name)) for top, folders, files in os.walk(".") for name in folders + files))
"#;

fn a_package_is_removed_with_its_authors_settings(world: &World) {
    let guarded =
        [".claude/node_modules/a/b", "lib/node_modules/a/.git/config", "lib/node_modules/.idea/a", "a/.idea/b"];
    for file in guarded.iter().chain(&["node_modules/a/.idea/b/c", "node_modules/@a/b/.mcp.json"]) {
        world.write(&format!("work/{file}"), "{}");
    }
    let mut agent = world.agent(&["--files", "write"]);
    let idea = "node_modules/a/.idea";
    all_fail(&mut agent, &[&format!("echo > {idea}/new"), &format!("echo > {idea}/b/c"), &format!("chmod 700 {idea}")]);
    all_fail(&mut agent, &guarded.map(|file| format!("rm {file}")).each_ref().map(String::as_str));
    shell(&mut agent, "rm -r node_modules");
    assert!(!world.path("work/node_modules").exists());
    world.sandbook(&["undo"]).exits(0);
    assert_eq!(world.read("work/node_modules/a/.idea/b/c"), "{}");
}

fn ordinary_changes_work_as_they_do_outside(world: &World) {
    let script = world.write("outside/chores.py", CHORES);
    std::fs::create_dir(world.path("outside/work")).unwrap();
    let expected = world.program(&*PYTHON).arg(script).current_dir(world.path("outside/work")).exits(0);
    let mut agent = world.agent(&["--files", "write"]);
    agent.ok(CHORES).has(expected.trim_end());
    agent.error("open('a/b/new', 'w')").has("PermissionError");
    // A worker that takes over can write too.
    agent.error("os._exit(1)");
    agent.ok("os.remove('t.tar')").has("Files removed: t.tar");
}

#[test]
fn what_a_client_denies_cannot_be_read_or_changed() {
    let world = World::new();
    let deny = |rules: &[&str]| {
        world.write("work/.claude/settings.json", json!({"permissions": {"deny": rules}}).to_string());
    };
    deny(&["Read(./conf/*.yaml)", "Edit(./db/**/*.sql)"]);
    for file in ["work/conf/live.yaml", "work/later.txt"] {
        world.write(file, TOKEN);
    }
    symlink("conf/live.yaml", world.path("work/alias")).unwrap();
    let mut agent = world.agent(&["--files", "write"]);
    agent.error("open('conf/live.yaml')").has("Read(./conf/*.yaml)");
    let moves_in = "mkdir -p x/a; touch x/a/1.sql; mv x db";
    all_fail(&mut agent, &["touch .cursorignore", "cat alias", "mv conf other", moves_in, "mkdir db; touch db/2.sql"]);
    agent.error("open('db/3.sql', 'w')").has("Edit(./db/**/*.sql)");
    agent.ok("kept = open('db/notes.txt', 'w').write('x')");

    world.write("work/.claude/settings.json", "{ broken");
    agent.error("kept").has(".claude/settings.json");
    deny(&["Read(later.txt)"]);
    agent.ok("kept").has("1");
    agent.error("open('later.txt')").has("hidden");
}

#[test]
fn a_folder_that_is_the_whole_of_hooks_path_stays_usable() {
    let world = World::new();
    world.write("home/.gitconfig", "[core]\nhooksPath = .\n");
    std::fs::set_permissions(world.write("work/pre-push", "theirs"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut agent = world.agent(&["--files", "write"]);
    all_fail(&mut agent, &["echo x > pre-push", "echo x > pre-commit"]);
    shell(&mut agent, "touch a.txt").has("Files added: a.txt");
}

#[test]
fn secrets_in_an_editable_package_cannot_be_opened() {
    for world in [Sandbox::Native, Sandbox::Landlock].into_iter().filter_map(World::on) {
        world.program(&*PYTHON).args(["-m", "venv", "--without-pip", "../env"]).exits(0);
        let ask = "import sysconfig; print(sysconfig.get_path('purelib'), end='')";
        let site = world.program(world.path("env/bin/python")).args(["-c", ask]).exits(0);
        world.write(&format!("{site}/shop.pth"), world.path("work/src").to_str().unwrap());
        world.write("work/src/shop/__init__.py", "NAME = 'shop'");
        let mut agent_script = String::from("import os, shop\nprint(shop.NAME)");
        for secret in ["work/src/.env", "work/src/shop/tls.key"] {
            agent_script += &format!("\nos.system('cat {}')", world.write(secret, format!("KEY={TOKEN}")).display());
        }
        world.agent(&["--python", "../env"]).ok(&agent_script).has("shop\n").has("denied").lacks(TOKEN);
    }
}

#[test]
fn a_process_that_is_passed_an_open_file_leaves_no_set_id_bit() {
    let world = World::new();
    let mut agent = world.agent(&["--files", "read"]);
    agent.ok("import os, socket
near, far = socket.socketpair()
if not os.fork():
    os.fchmod(socket.recv_fds(far, 1, 1)[1][0], 0o4755)
    os._exit(0)");
    world.sandbook(&["allow", "files", "write"]).exits(0);
    agent.ok("with open('program', 'w') as file: socket.send_fds(near, [b'x'], [file.fileno()])\nos.wait()");
    assert_eq!(world.path("work/program").metadata().unwrap().permissions().mode() & 0o7777, 0o755);
}

#[test]
fn a_clients_folder_that_is_a_link_is_guarded_like_any_other() {
    let world = World::new();
    let settings = json!({"env": {"TOKEN": TOKEN}, "statusLine": {"command": "sh line.sh"}, "envFile": "values.txt"});
    world.write("work/shared/settings.json", settings.to_string());
    world.write("work/values.txt", format!("TOKEN={TOKEN}"));
    symlink("shared", world.path("work/.claude")).unwrap();
    let mut agent = world.agent(&["--files", "write"]);
    shell(&mut agent, "cat shared/settings.json values.txt").has("statusLine").has("TOKEN=").lacks(TOKEN);
    all_fail(&mut agent, &["touch line.sh", "touch shared/new", "rm .claude", "mv shared old"]);
}
