//! What a launch keeps for the next one, and when that must not be used.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::*;

const USES_BYTECODE: &str = "import sys; any(getattr(finder, 'compiled', None) for finder in sys.meta_path)";
const PREFIX: &str = "import sys; print(sys.prefix)";

fn kept(world: &World, extension: &str) -> Vec<PathBuf> {
    let files = files_under(&world.state().join("launch"));
    files.into_iter().filter(|file| file.extension().is_some_and(|own| own == extension)).collect()
}

#[test]
fn later_launches_use_bytecode_unless_it_is_damaged() {
    let world = World::new();
    world.run("pass");
    let whole = std::fs::read(&kept(&world, "bytecode-1")[0]).unwrap();
    for extension in ["bytecode-1", "json"] {
        let [file] = &kept(&world, extension)[..] else { panic!("not one .{extension} file was kept") };
        let content = std::fs::read(file).unwrap();
        std::fs::write(file, &content[..content.len() / 2]).unwrap();
    }
    world.run("pass");
    assert_eq!(std::fs::read(&kept(&world, "bytecode-1")[0]).unwrap().len(), whole.len());
    assert_eq!(world.run(USES_BYTECODE).trim(), "True");
    world.sandbook(&["run", "-c", "1 / 0"]).exits(1).has("1 / 0").lacks("sandbook_kernel");
}

#[test]
fn nothing_is_trusted_from_a_state_folder_in_the_workspace() {
    let world = World::new();
    world.sandbook(&["run", "--state-dir", "state", "-c", "1"]).exits(0);
    assert!(!world.path("work/state/launch").exists());
    assert_eq!(kept(&world, "bytecode-1").len(), 1);
}

#[test]
fn a_python_is_asked_again_when_its_environment_changes() {
    let world = World::new();
    world.program(&*PYTHON).args(["-m", "venv", "--without-pip", "../env"]).exits(0);
    let run = || world.sandbook(&["run", "--python", "../env", "-c", PREFIX]);
    run().exits(0).has("/env");
    assert_eq!(kept(&world, "json").len(), 1);
    std::fs::remove_file(world.path("env/bin/python")).unwrap();
    std::os::unix::fs::symlink("/bin/true", world.path("env/bin/python")).unwrap();
    assert!(String::from_utf8_lossy(&run().output().unwrap().stderr).contains("not a working Python"));
}

#[test]
fn a_shim_is_asked_every_time() {
    let world = World::new();
    let shim = world.write("shim", format!("#!/bin/sh\nexec $(cat {}) \"$@\"", world.path("chosen").display()));
    std::fs::set_permissions(&shim, std::fs::Permissions::from_mode(0o755)).unwrap();
    for name in ["first", "second"] {
        world.program(&*PYTHON).args(["-m", "venv", "--without-pip"]).arg(world.path(name)).exits(0);
        world.write("chosen", world.path(name).join("bin/python").to_str().unwrap());
        world.sandbook(&["run", "--python", "../shim", "-c", PREFIX]).exits(0).has(name);
    }
    assert_eq!(kept(&world, "json").len(), 2, "each Python that it led to is remembered");
}

#[test]
fn what_podman_said_holds_only_for_its_socket() {
    let Some(world) = World::on(Sandbox::Podman) else { return };
    let run = || world.sandbook(&["run", "--pids", "99", "-c", "6 * 7"]);
    run().exits(0).has("42");
    let [file] = &kept(&world, "json")[..] else { panic!("nothing was kept") };
    let mut stored: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    stored["data"]["facts"]["can_limit"] = json!([true, false, true]);
    std::fs::write(file, stored.to_string()).unwrap();
    assert!(String::from_utf8_lossy(&run().output().unwrap().stderr).contains("cannot enforce --pids"));
    stored["data"]["stamp"] = json!("of an earlier socket");
    std::fs::write(file, stored.to_string()).unwrap();
    run().exits(0).has("42");
}

#[test]
fn the_c_library_can_tell_that_huge_pages_are_on_offer() {
    let settings = "/sys/kernel/mm/transparent_hugepage/enabled";
    let Ok(outside) = std::fs::read_to_string(settings) else {
        return skip("a kernel with transparent huge pages").unwrap_or_default();
    };
    let code = format!("import os; print(os.environ['GLIBC_TUNABLES'], open('{settings}').read())");
    World::new().run(&code).has("hugetlb=1").has(outside.trim());
}

#[test]
fn the_memory_that_is_held_back_is_not_in_the_heap() {
    let world = World::new();
    world.program(&*PYTHON).args(["-m", "venv", "--without-pip", "../env"]).exits(0);
    let code = "heaps = [line.split()[0].split('-') for line in open('/proc/self/maps') if '[heap]' in line]
0 < sum(int(end, 16) - int(start, 16) for start, end in heaps) < 8 << 20";
    assert_eq!(world.agent(&["--python", "../env"]).ok(code), "True");
}

#[test]
fn a_plain_cell_waits_for_no_costly_module() {
    let world = World::new();
    // Without packages, whose `.pth` files could import anything.
    world.program(&*PYTHON).args(["-m", "venv", "--without-pip", "../env"]).exits(0);
    let code = "import sys; {'re', 'json', 'typing', 'functools', 'enum', 'ast'} & set(sys.modules)";
    let mut agent = world.agent(&["--python", "../env"]);
    assert_eq!([agent.ok("1"), agent.ok(code)], ["1", "set()"]);
}
