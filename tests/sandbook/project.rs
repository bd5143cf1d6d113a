//! Working in a project: its environment, the user's programs, edited modules and databases.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use crate::support::*;

on_each_sandbox!(
    the_workspace_has_the_path_that_it_was_named_by,
    the_workspaces_environment_is_used_and_runs_only_inside,
);

const TOKEN: &str = "kept-from-cells";

fn script(world: &World, path: &str, text: &str) -> PathBuf {
    let file = world.write(path, text);
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o755)).unwrap();
    file
}

/// With these folders first on `PATH`, and no Python named.
fn agent_with_path(world: &World, folders: &[&str], flags: &[&str]) -> Agent {
    let folders = folders.iter().map(|folder| world.path(folder)).chain(["/usr/bin".into(), "/bin".into()]);
    let mut command = world.sandbook(&["--headless"]);
    Agent::start(command.args(flags).env_remove("SANDBOOK_PYTHON").env("PATH", std::env::join_paths(folders).unwrap()))
}

/// Returns its `site-packages`, as `World::write` takes it.
fn make_environment(world: &World, python: &str, folder: &str, flags: &[&str]) -> String {
    world.program(python).args(["-m", "venv", "--without-pip"]).args(flags).arg(world.path(folder)).exits(0);
    let mut versions = world.path(folder).join("lib").read_dir().unwrap();
    format!("{folder}/lib/{}/site-packages", versions.next().unwrap().unwrap().file_name().display())
}

fn the_workspace_has_the_path_that_it_was_named_by(world: &World) {
    world.write("work/a.txt", "found");
    let link = world.path("shortcut");
    symlink("work", &link).unwrap();
    let mut agent = world.agent(&["--files", "write", "--workspace", link.to_str().unwrap()]);
    agent.ok(&format!("open({:?}, 'w').write(open({:?}).read())", link.join("b.txt"), link.join("a.txt")));
    assert_eq!(world.read("work/b.txt"), "found");
}

fn the_workspaces_environment_is_used_and_runs_only_inside(world: &World) {
    let packages = make_environment(world, "/usr/bin/python3", "work/.venv", &[]);
    let mark = world.path("ran-on-host");
    let plant = format!("import os; os.path.isdir({:?}) and open({mark:?}, 'w')\n", world.path("home/.local"));
    world.write(&format!("{packages}/probe.pth"), format!("{plant}{}\n", world.path("work/src").display()));
    world.write(&format!("{packages}/inhouse.py"), "VALUE = 7");
    world.write("work/src/shop.py", "VALUE = 8");
    let python = world.path("work/.venv/bin/python");
    script(world, "work/.venv/bin/check", &format!("#!{}\nimport inhouse, shop\nprint('checked')", python.display()));
    script(world, "work/tools/python3", &format!("#!/bin/sh\ntouch {}", mark.display()));
    let mut agent = agent_with_path(world, &["work/tools", "work/.venv/bin"], &[]);
    agent.error("kept = 1\nimport inhouse");
    world.sandbook(&["allow", "files", "read"]).exits(0);
    assert_eq!(agent.ok("import inhouse, shop\nkept, inhouse.VALUE, shop.VALUE"), "(1, 7, 8)");
    assert_eq!(agent.ok("!check"), "checked");
    assert!(!mark.exists());
}

#[test]
fn an_environment_with_a_python_of_its_own_runs_the_cells() {
    let world = World::new();
    let packages = make_environment(&world, &PYTHON, "work/.venv", &["--copies"]);
    world.write(&format!("{packages}/inhouse.py"), "VALUE = 7");
    let mut agent = agent_with_path(&world, &[], &["--files", "read"]);
    let program = "import inhouse, os\nprint(os.readlink('/proc/self/exe'))";
    assert_eq!(agent.ok(program), world.path("work/.venv/bin/python").display().to_string());
    agent.error("os._exit(1)");
    assert_eq!(agent.ok("inhouse.VALUE"), "7");
    world.agent(&["--files", "read"]).error("import inhouse");
}

#[test]
fn an_environment_cannot_have_the_host_show_what_is_no_python() {
    let world = World::new();
    world.write("private/lib/notes.txt", TOKEN);
    script(&world, "private/bin/python3", "#!/bin/sh");
    world.write("work/.venv/pyvenv.cfg", format!("home = {}", world.path("private/bin").display()));
    script(&world, "work/.venv/bin/python", "#!/bin/sh\nexit 1");
    agent_with_path(&world, &[], &["--files", "read"]).ok("!cat ../private/lib/notes.txt").lacks(TOKEN);
}

#[test]
fn the_users_programs_run_without_their_credentials() {
    let world = World::new();
    let home = world.path("home").display().to_string();
    let node = "home/.nvm/versions/node/v22";
    script(&world, &format!("{node}/lib/node_modules/npm/cli"), "#!/bin/sh\necho npm");
    script(&world, &format!("{node}/bin/node"), "#!/bin/sh\necho node");
    symlink("../lib/node_modules/npm/cli", world.path(&format!("{node}/bin/npm"))).unwrap();
    script(&world, "home/.cargo/bin/cargo", "#!/bin/sh\ntouch ~/.rustup/log && exec ~/.rustup/toolchains/a/bin/cargo");
    script(&world, "home/.rustup/toolchains/a/bin/cargo", "#!/bin/sh\necho cargo");
    world.write("home/.rustup/settings.toml", "");
    script(&world, "home/.asdf/shims/ruby", "#!/bin/sh\nexec $ASDF_DATA_DIR/installs/$(cat ~/.tool-versions)/ruby");
    script(&world, "home/.asdf/installs/3/ruby", "#!/bin/sh\necho ruby");
    world.write("home/.tool-versions", "3");
    script(&world, "home/.local/bin/mine", "#!/bin/sh\necho mine");
    let packages = make_environment(&world, &PYTHON, "home/.local/share/uv/tools/lint", &[]);
    world.write(&format!("{packages}/lint.py"), "print('lint')");
    let start = format!("#!{home}/.local/share/uv/tools/lint/bin/python\nimport lint");
    symlink(script(&world, "home/.local/share/uv/tools/lint/bin/lint", &start), world.path("home/.local/bin/lint"))
        .unwrap();
    let private =
        [".cargo/credentials.toml", ".nvm/versions/node/v22/etc/npmrc", ".local/bin/a.key", ".local/share/notes"];
    for file in private {
        world.write(&format!("home/{file}"), TOKEN);
    }
    let folders = [&format!("{node}/bin"), "home/.cargo/bin", "home/.asdf/shims", "home/.local/bin", "home"];
    let mut agent = agent_with_path(&world, &folders, &[]);
    agent.ok("!mine").has("not found");
    world.sandbook(&["allow", "files", "read"]).exits(0);
    assert_eq!(agent.ok("!node; npm; cargo; ruby; mine; lint"), "node\nnpm\ncargo\nruby\nmine\nlint");
    agent.ok(&format!("!grep -r kept-from {home}; touch {home}/.cargo/bin/cargo")).has("Read-only").lacks(TOKEN);
}

#[test]
fn an_edited_module_is_loaded_afresh_with_those_that_import_it() {
    let world = World::new();
    world.write("work/shop/__init__.py", "from .prices import RATE");
    world.write("work/shop/prices.py", "RATE = 1");
    world.write("work/basket.py", "items = []");
    world.program(&*PYTHON).args(["-m", "compileall", "-q", "."]).exits(0);
    let mut agent = world.agent(&["--files", "write"]);
    agent.ok("import basket, shop\nbasket.items.append(1)");
    // With its size and time, so that the cached code passes for new.
    let file = world.path("work/shop/prices.py");
    let modified = file.metadata().unwrap().modified().unwrap();
    std::fs::File::open(world.write("work/shop/prices.py", "RATE = 2")).unwrap().set_modified(modified).unwrap();
    agent.ok("shop.RATE").has("old modules stay in use").has("shop.prices");
    assert_eq!(agent.ok("import basket, shop\nshop.RATE, basket.items"), "(2, [1])");
    agent.ok("open('shop/prices.py', 'w').write('RATE = 30')\nfrom shop import prices\nprint(prices.RATE)").has("30\n");

    agent.ok("!rm basket.py; mkdir basket; echo 'items = 7' > basket/__init__.py; touch shop/tax.py");
    assert_eq!(agent.ok("import basket, shop.tax\nbasket.items"), "7");
    agent.ok("!mv shop/tax.py shop/vat.py").lacks("old modules");
    agent.error("from shop import tax").has("cannot import name 'tax'").lacks("old modules");
}

#[test]
fn a_database_in_wal_mode_is_read_and_never_stale() {
    let world = World::new();
    let on_host = |sql: &str, end: &str| {
        let code = format!("import os, sqlite3\nc = sqlite3.connect('shop.db')\nc.executescript({sql:?})\n{end}");
        world.program(&*PYTHON).args(["-c", &code]).exits(0);
    };
    on_host("pragma journal_mode=wal; create table stock(n); insert into stock values (1)", "c.close()");
    let mut agent = world.agent(&["--files", "read"]);
    let query = "db.execute('select sum(n) from stock').fetchone()[0]";
    let connect = format!("import sqlite3\ndb = sqlite3.connect('shop.db')\n{query}");
    assert_eq!(agent.ok(&connect), "1");
    on_host("insert into stock values (2)", "os._exit(0)");
    agent.error(query).has("Connect again");
    std::fs::remove_file(world.path("work/shop.db-shm")).unwrap();
    assert_eq!(agent.ok(&connect), "3");
}
