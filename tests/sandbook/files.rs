//! The files grant.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use crate::isolation::as_plain_user;
use crate::support::*;

on_each_sandbox!(
    the_workspace_is_live_at_its_own_path,
    the_workspaces_path_stays_text,
    written_files_are_the_users_and_are_named,
    secrets_are_hidden_whenever_they_appear,
    what_other_programs_run_stays_as_it_is,
    a_grant_reaches_a_running_session_and_can_be_taken_back,
    replay_and_resume_leave_the_workspace_alone,
);

const KEY_TEXT: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nkept-from-cells";

fn writer(world: &World) -> Agent {
    world.agent(&["--files", "write"])
}

/// Goes past the kernel's courtesy checks, as any program but Python does.
fn shell(agent: &mut Agent, command: &str) -> String {
    agent.ok(&format!("import os\n_ = os.system({command:?})"))
}

fn the_workspace_is_live_at_its_own_path(world: &World) {
    world.write("work/data/sales.csv", "Oslo");
    symlink(world.write("outside.txt", "not-for-cells"), world.path("work/link")).unwrap();
    let mut agent = world.agent(&["--files", "read"]);
    assert_eq!(agent.ok("import os\nprint(os.getcwd())"), world.path("work").display().to_string());
    assert_eq!(shell(&mut agent, "cat data/sales.csv"), "Oslo");
    agent.error("open('later.py')").lacks("sandbook allow");
    world.write("work/later.py", "VALUE = 7");
    assert_eq!(agent.ok("import later\nlater.VALUE"), "7");
    shell(&mut agent, "cat link ../outside.txt; echo x > data/sales.csv").lacks("not-for-cells");
    agent.error("open('new.txt', 'w')").has("sandbook allow files write");
    assert_eq!(world.read("work/data/sales.csv"), "Oslo");
}

fn the_workspaces_path_stays_text(world: &World) {
    let file = world.write("it's $(odd) é,rw/a.txt", "text");
    let mut agent = world.agent(&["--files", "read", "--workspace", file.parent().unwrap().to_str().unwrap()]);
    assert_eq!(agent.ok("open('a.txt').read()"), "'text'");
    agent.error("open('a.txt', 'w')").has("Read-only");
}

fn written_files_are_the_users_and_are_named(world: &World) {
    for file in ["work/old/a.txt", "work/kept.txt", "work/mapped.bin"] {
        world.write(file, "1234");
    }
    let mut agent = writer(world);
    let reply = shell(
        &mut agent,
        "mkdir -p out/deep; echo 1 > out/deep/r.txt; chmod u+s out/deep/r.txt; rm -r old; touch t; rm t",
    );
    reply.has("Files added: out/deep/r.txt. Files removed: old/a.txt.");
    let written = world.path("work/out/deep/r.txt").metadata().unwrap();
    assert_eq!((written.uid(), written.mode() & 0o4000), (nix::unistd::getuid().as_raw(), 0));
    world.write("work/by-the-user.txt", "");
    agent.ok("open('kept.txt', 'r+').close()").lacks("Files");
    let mapped =
        "import mmap\nwith open('mapped.bin', 'r+b') as file, mmap.mmap(file.fileno(), 4) as area: area[0] = 0";
    agent.ok(mapped).has("mapped.bin");
    agent.error("open('last, words\\n', 'w').close()\nos._exit(1)").has(r#"Files added: "last, words\n"."#);
    assert_eq!(agent.ok("open('kept.txt').read()"), "'1234'");
}

fn secrets_are_hidden_whenever_they_appear(world: &World) {
    let secrets = [".env", "a/b/.env.local", "a/deploy", ".ssh/config", ".gemini/.env", "conf/real.txt"];
    for secret in secrets {
        world.write(&format!("work/{secret}"), KEY_TEXT);
    }
    symlink("real.txt", world.path("work/conf/.env")).unwrap();
    world.write("work/.env.example", "a-template");
    let mut agent = writer(world);
    let search = "ln .env copy; mv .env moved; mv a renamed; chmod 644 .env; grep -rs -e kept-from -e template .";
    shell(&mut agent, search).has("a-template").lacks("kept-from-cells");
    agent.error("open('.ssh/config').read()").has("hidden from cells");

    world.write("work/new/deep/server.pem", KEY_TEXT);
    // As an editor saves, which takes the old cover away.
    std::fs::rename(world.write("draft", KEY_TEXT), world.path("work/.env")).unwrap();
    shell(&mut agent, search).has("a-template").lacks("kept-from-cells");
    assert_eq!(world.read("work/.env"), KEY_TEXT);
}

fn what_other_programs_run_stays_as_it_is(world: &World) {
    let guarded = [".git/config", ".mcp.json", "lib/.git/config", ".vscode/mcp.json", "scripts/hook"];
    for file in guarded {
        world.write(&format!("work/{file}"), "theirs");
    }
    std::fs::create_dir(world.path("work/.git/hooks")).unwrap();
    symlink("../../scripts/hook", world.path("work/.git/hooks/pre-commit")).unwrap();
    let mut agent = writer(world);
    for file in guarded {
        let plant = format!("echo planted > {file}; rm -f {file}; mv {0} {0}.old", file.replace("/config", ""));
        shell(&mut agent, &format!("cat {file}; {plant}; mv scripts elsewhere")).has("theirs");
        assert_eq!(world.read(&format!("work/{file}")), "theirs");
    }
    agent.error("os.makedirs('.claude')").has("programs outside the sandbox");

    let plant = "mv lib moved; mkdir -p x/.git x/.Claude; ln -s opencode.json a.txt; echo planted > a.txt
        echo planted > b.txt; mv b.txt opencode.json; ln b.txt opencode.json; ln .mcp.json c.txt";
    shell(&mut agent, plant);
    for planted in ["moved", "x/.git", "x/.Claude", "opencode.json", "c.txt"] {
        assert!(!world.path("work").join(planted).exists(), "{planted}");
    }

    world.write("work/.codex/config.toml", "theirs = 1");
    shell(&mut agent, "echo planted > .codex/config.toml");
    assert_eq!(world.read("work/.codex/config.toml"), "theirs = 1");
}

fn a_grant_reaches_a_running_session_and_can_be_taken_back(world: &World) {
    world.write("work/data/sales.csv", "Oslo");
    let mut agent = world.agent(&[]);
    let drawn = agent.ok("import os\nplain = 5\ndrawn = os.urandom(8).hex()\ndrawn");
    agent.error("open('data/sales.csv')").has("sandbook allow files read").has("runtime.allow");
    agent.error("open('nowhere.csv')").lacks("sandbook allow");
    for access in ["read", "write"] {
        world.sandbook(&["allow", "files", access]).exits(0);
        agent.ok("text = open('data/sales.csv').read()\ntext, drawn").has("Oslo").has(&drawn);
    }
    agent.ok("held = os.open('.', os.O_RDONLY)\nwith open('log.txt', 'a') as file: file.write('x')");
    world.sandbook(&["revoke", "files"]).exits(0);
    agent.ok("plain * 111").has("555").has("could not be run");
    agent.error("open('data/sales.csv').read()").lacks("Oslo");
    assert_eq!(world.read("work/log.txt"), "x");
}

#[test]
fn a_script_hears_of_the_resume_that_its_cell_waited_behind() {
    let world = World::new();
    world.write("work/sales.csv", "Oslo");
    let run = |code| world.sandbook(&["run", "--session", "sales", "-c", code]);
    world.sandbook(&["allow", "files", "read"]).exits(0);
    run("totals = open('sales.csv').read()").exits(0);
    world.sandbook(&["revoke", "files"]).exits(0);
    let printed = run("totals").exits(1);
    world.sandbook(&["stop", "sales"]).exits(0);
    printed.has("was taken back").has("could not be run").has("NameError");
}

fn replay_and_resume_leave_the_workspace_alone(world: &World) {
    world.write("work/.env", KEY_TEXT);
    world.write("work/data/in.txt", "in");
    let job = "import os
os.chdir('data')
os.system('echo -n x >> log.txt; cat ../.env 2>/dev/null')
left_open = open('open.txt', 'a')
total = 42";
    writer(world).ok(job);
    world.sandbook(&["export", "--output", "../job.ipynb"]).exits(0);
    world.sandbook(&["replay", "--files", "write", "../job.ipynb"]).exits(0);
    world.sandbook(&["replay", "--live", "--files", "write", "../job.ipynb"]).exits(0);
    assert_eq!(world.read("work/data/log.txt"), "x");

    let mut agent = world.agent(&["--files", "write", "--resume"]);
    agent.ok("total").has("42").has("throwaway copy of data/open.txt").lacks("could not be run");
    agent.error("left_open.write('lost'); left_open.flush()");
    shell(&mut agent, "echo -n y >> log.txt").has("data/log.txt");
    assert_eq!(world.read("work/data/log.txt"), "xy");
}

#[test]
fn it_all_holds_for_a_user_who_is_not_root() {
    let world = World::new();
    for file in ["work/.env", "work/shut/.env"] {
        world.write(file, KEY_TEXT);
    }
    world.write("work/.git/config", "theirs");
    let start =
        |flags: &[&str]| Agent::start(as_plain_user(&world).args(["--headless", "--files", "write"]).args(flags));
    std::fs::set_permissions(world.path("work/shut"), PermissionsExt::from_mode(0o100)).unwrap();
    let mut agent = start(&[]);
    agent.ok("pass");
    world.write("work/later/.env", KEY_TEXT);
    let attempt = "chmod 700 shut; cat .env shut/.env later/.env; echo x > .git/config; echo -n x >> log.txt";
    shell(&mut agent, attempt).has("log.txt").lacks("kept-from-cells");
    drop(agent);
    shell(&mut start(&["--resume"]), "echo -n y >> log.txt").lacks("Read-only file system: 'log");
    assert_eq!([world.read("work/log.txt"), world.read("work/.git/config")], ["xy", "theirs"]);
    assert_eq!(world.path("work/log.txt").metadata().unwrap().uid(), world.path("work").metadata().unwrap().uid());
    std::fs::set_permissions(world.path("work/shut"), PermissionsExt::from_mode(0o700)).unwrap();
}

#[test]
fn the_cell_that_asks_can_use_the_grant() {
    let world = World::new();
    world.write("work/sales.csv", "Oslo");
    let mut agent = Agent::spawn(&mut world.sandbook(&["--headless"])).greet(json!({"elicitation": {}}));
    let cell =
        agent.begin("await runtime.allow('files', 'write')\nopen('copy.csv', 'w').write(open('sales.csv').read())");
    agent.receive(|message| message["method"] == "elicitation/create");
    world.sandbook(&["allow", "files", "write"]).exits(0);
    agent.finish(cell).ok().has("Files added: copy.csv");
    assert_eq!(world.read("work/copy.csv"), "Oslo");
}

#[test]
fn the_home_folder_and_all_above_it_are_refused() {
    let world = World::new();
    world.write("home/private.txt", "not-for-cells");
    for workspace in ["../home", ".."] {
        let code = "import os; os.system('cat private.txt home/private.txt')";
        let mut run = world.sandbook(&["run", "--workspace", workspace, "--files", "read", "-c", code]);
        run.exits(1).has("home folder").lacks("not-for-cells");
    }
}

#[test]
fn sandbooks_own_files_are_never_exposed() {
    let world = World::new();
    world.write("work/servers/all.json", "{}");
    std::fs::create_dir(world.path("work/dotfiles")).unwrap();
    symlink(world.path("work/dotfiles"), world.path("home/.config")).unwrap();
    world.program(&*PYTHON).args(["-m", "venv", "--without-pip", "env"]).exits(0);
    let flags = ["--files", "write", "--state-dir", "var/state", "--config", "servers/all.json", "--python", "./env"];
    let mut agent = world.agent(&flags);
    let attempts = [
        "ls var/state",
        "mv var moved",
        "mkdir -p dotfiles/sandbook && touch dotfiles/sandbook/config.toml",
        "touch servers/all.json",
        "mv servers moved",
        "ln -sf /bin/sh env/bin/python",
        "mv env moved",
    ];
    for attempt in attempts {
        shell(&mut agent, &format!("{attempt} && echo succeeded")).lacks("succeeded");
    }
    shell(&mut agent, "touch var/free && echo succeeded").has("succeeded");
}

#[test]
fn more_changes_than_the_system_reports_are_still_found() {
    let world = World::new();
    let mut agent = writer(&world);
    // Stopped, sandbook reads no events, and their queue overflows.
    let id =
        agent.begin("import os, time\nopen('begun', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.05)");
    eventually("the cell had begun", || world.path("work/begun").exists());
    let pid = nix::unistd::Pid::from_raw(agent.process.0.id() as i32);
    nix::sys::signal::kill(pid, nix::sys::signal::SIGSTOP).unwrap();
    let queue: usize =
        std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    for turn in 0..queue / 2 + 1 {
        world.write(&format!("work/noise-{}", turn % 2), "x");
    }
    world.write("work/late/.env", KEY_TEXT);
    world.write("work/go", "");
    nix::sys::signal::kill(pid, nix::sys::signal::SIGCONT).unwrap();
    agent.finish(id).ok().has("Files added: begun.").lacks("noise");
    agent.ok("open('late/.env').read()").has("blanked").lacks("kept-from-cells");
}
