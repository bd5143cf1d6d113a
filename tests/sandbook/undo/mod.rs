//! Diff, undo and redo of what cells do to files.

mod damage;
mod databases;
mod in_a_session;
mod patches;
mod random_changes;

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::support::*;

on_each_sandbox!(a_cell_and_its_children_are_undone_and_redone);

const DAMAGE: &str = "import os, pathlib, shutil
pathlib.Path('notes.txt').write_text('one\\nTWO\\n')
pathlib.Path('new.txt').write_text('new\\n')
shutil.rmtree('data')
os.rename('run.sh', 'moved.sh')
";

/// Each path's mode, its content, and the first path that leads to the same file.
#[derive(Clone, Debug, PartialEq)]
struct Snapshot(BTreeMap<PathBuf, String>);

impl Snapshot {
    fn of(world: &World) -> Self {
        let mut first_names = BTreeMap::new();
        let mut entries = BTreeMap::new();
        for entry in walkdir::WalkDir::new(world.path("work")).min_depth(1).sort_by_file_name() {
            let entry = entry.unwrap();
            let found = entry.path().symlink_metadata().unwrap();
            let path = entry.path().strip_prefix(world.path("work")).unwrap().to_owned();
            let content = if found.is_symlink() {
                format!("{:?}", entry.path().read_link().unwrap())
            } else if found.is_file() {
                let digest = hex::encode(&Sha256::digest(std::fs::read(entry.path()).unwrap())[..6]);
                format!("{} {digest} {:?}", found.len(), first_names.entry(found.ino()).or_insert(path.clone()))
            } else {
                String::new()
            };
            entries.insert(path, format!("{:o} {content}", found.mode()));
        }
        Self(entries)
    }

    #[track_caller]
    fn assert_is_back(&self, world: &World, when: &str) {
        let now = Self::of(world);
        let paths = self.0.keys().chain(now.0.keys()).filter(|path| self.0.get(*path) != now.0.get(*path));
        let differences: BTreeMap<_, _> = paths.map(|path| (path, (self.0.get(path), now.0.get(path)))).collect();
        assert!(differences.is_empty(), "{when}, as (wanted, found): {differences:#?}");
    }
}

fn fill(world: &World) -> Snapshot {
    world.write("work/notes.txt", "one\ntwo\n");
    world.write("work/data/raw/sales.csv", "Oslo,7\n");
    std::fs::set_permissions(world.write("work/run.sh", "#!/bin/sh\n"), PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::create_dir(world.path("work/data/empty")).unwrap();
    symlink("raw/sales.csv", world.path("work/data/latest")).unwrap();
    Snapshot::of(world)
}

fn writer(world: &World) -> Agent {
    world.agent(&["--files", "write"])
}

#[track_caller]
fn command(world: &World, words: &str, code: i32) -> String {
    world.sandbook(&words.split(' ').collect::<Vec<_>>()).exits(code)
}

fn a_cell_and_its_children_are_undone_and_redone(world: &World) {
    let before = fill(world);
    let mut agent = writer(world);
    assert_eq!(
        agent.ok(DAMAGE),
        "[Files added: moved.sh, new.txt. Files changed: notes.txt (+1 -1). \
        Files removed: data/empty/, data/latest, data/raw/sales.csv, run.sh.]"
    );
    let between = Snapshot::of(world);
    agent.ok("!sed -i s/one/1/ notes.txt; echo more >> moved.sh; chmod 600 new.txt").has("moved.sh (+1 -0)");
    agent.ok("!mkdir __pycache__; echo cached > __pycache__/a.pyc").lacks("Files");
    std::fs::remove_dir_all(world.path("work/__pycache__")).unwrap();
    let after = Snapshot::of(world);
    command(world, "undo", 0).has("Undid cell 2 ");
    between.assert_is_back(world, "with the session running");
    drop(agent);
    command(world, "undo", 0);
    before.assert_is_back(world, "after the session");
    command(world, "undo", 1).has("no changes of files to undo");
    command(world, "diff 1", 0).has("-two\n+TWO\n");
    command(world, "redo", 0).has("Redid cell 1 ");
    command(world, "redo", 0);
    after.assert_is_back(world, "after redo");
}

#[test]
fn a_later_edit_is_kept_until_forced_and_then_comes_back_with_redo() {
    let world = World::new();
    let before = fill(&world);
    writer(&world).ok(DAMAGE);
    world.write("work/notes.txt", "mine");
    world.write("work/moved.sh", "mine too");
    let edited = Snapshot::of(&world);
    command(&world, "undo", 1).has("Kept moved.sh, notes.txt: changed since").has("--force");
    assert_eq!([world.read("work/notes.txt"), world.read("work/data/latest")], ["mine", "Oslo,7\n"]);
    command(&world, "undo", 1);
    command(&world, "undo --force", 0);
    before.assert_is_back(&world, "after a forced undo");
    command(&world, "redo", 0);
    edited.assert_is_back(&world, "after redo");
}

#[test]
fn what_the_person_does_while_a_cell_runs_is_not_undone() {
    let world = World::new();
    fill(&world);
    let mut agent = writer(&world);
    let wait = "import time\nos.mkdir('out')\ntime.sleep(0.5)\nos.mkdir('ready')\nwhile not os.path.exists('go'): time.sleep(0.01)\n";
    let cell = agent.begin(&format!("{DAMAGE}{wait}open('new.txt', 'a').write(' and more')"));
    eventually("the cell waits", || world.path("work/ready").exists());
    for file in ["notes.txt", "new.txt", "out/essay.txt", "go"] {
        world.write(&format!("work/{file}"), "mine");
    }
    agent.finish(cell).ok().lacks("essay");
    command(&world, "undo", 1).has("Kept new.txt, notes.txt").has("stay: out");
    for file in ["notes.txt", "new.txt", "out/essay.txt"] {
        assert_eq!(world.read(&format!("work/{file}")), "mine", "{file}");
    }
    assert_eq!(world.read("work/run.sh"), "#!/bin/sh\n");
}

#[test]
fn what_a_process_changes_after_its_cell_is_that_cells() {
    let world = World::new();
    fill(&world);
    let mut agent = writer(&world);
    agent.ok("import subprocess\nchild = subprocess.Popen('while [ ! -e go ]; do sleep 0.01; done; echo late > notes.txt', shell=True)");
    world.write("work/go", "");
    eventually("the child writes", || world.read("work/notes.txt") == "late\n");
    agent.ok("child.wait()").lacks("Files");
    command(&world, "undo", 0).has("cell 1 ");
    assert_eq!(world.read("work/notes.txt"), "one\ntwo\n");
}

#[test]
fn no_link_is_followed_out_of_the_workspace() {
    let world = World::new();
    fill(&world);
    let outside = world.write("outside/raw/sales.csv", "not the workspace's");
    let twin = world.write("outside/twin.txt", "changed");
    let mut agent = writer(&world);
    agent.ok("!printf changed | tee notes.txt run.sh data/raw/sales.csv");
    std::fs::remove_dir_all(world.path("work/data")).unwrap();
    symlink(world.path("outside"), world.path("work/data")).unwrap();
    std::fs::remove_file(world.path("work/run.sh")).unwrap();
    symlink(&outside, world.path("work/run.sh")).unwrap();
    std::fs::remove_file(world.path("work/notes.txt")).unwrap();
    std::fs::hard_link(&twin, world.path("work/notes.txt")).unwrap();
    command(&world, "undo", 1);
    command(&world, "undo --force", 1).has("Kept data/raw/sales.csv").lacks("--force");
    assert_eq!([legible(outside), legible(twin)], ["not the workspace's", "changed"]);
    assert_eq!([world.read("work/notes.txt"), world.read("work/run.sh")], ["one\ntwo\n", "#!/bin/sh\n"]);
}

#[test]
fn a_restored_file_is_newer_than_what_was_built_from_the_cells_version() {
    let world = World::new();
    fill(&world);
    let modified = |file: &str| world.path(file).metadata().unwrap().modified().unwrap();
    let removed = modified("work/data/raw/sales.csv");
    writer(&world).ok("!sed -i s/one/1/ notes.txt; echo 2 > run.sh; rm -r data");
    let built = modified("work/run.sh");
    command(&world, "undo", 0);
    assert!(modified("work/notes.txt") > built && modified("work/run.sh") > built);
    assert_eq!(modified("work/data/raw/sales.csv"), removed);
}

fn store_size(world: &World) -> u64 {
    let files = files_under(&world.state()).into_iter().filter(|file| file.iter().any(|part| part == "undo"));
    files.map(|file| file.metadata().unwrap()).filter(|found| found.nlink() == 1).map(|found| found.len()).sum()
}

#[test]
fn the_store_drops_the_oldest_cells_and_refuses_what_it_cannot_keep() {
    let world = World::new();
    world.write("work/large.bin", vec![1; 2 << 20]);
    for name in 1..=4 {
        world.write(&format!("work/{name}"), vec![1; 400 << 10]);
    }
    let mut agent = world.agent(&["--files", "write", "--undo-size", "1m"]);
    for name in 1..=4 {
        agent.ok(&format!("open('{name}', 'w').close()"));
    }
    for change in ["open('large.bin', 'w')", "import os; os.remove('large.bin')", "os.truncate('large.bin', 0)"] {
        agent.error(change).has("A change to large.bin was refused").has("--undo-size");
    }
    assert_eq!(world.path("work/large.bin").metadata().unwrap().len(), 2 << 20);
    assert!(store_size(&world) <= 1 << 20);
    command(&world, "undo", 0).has("cell 4 ");
    command(&world, "undo", 0).has("cell 3 ");
    command(&world, "undo 1", 1).has("no longer kept");
}

#[test]
fn a_large_file_is_appended_to_moved_and_patched_without_a_copy() {
    let world = World::new();
    let large = world.write("work/data/large.bin", "start");
    std::fs::File::options().write(true).open(&large).unwrap().set_len(40 << 20).unwrap();
    let before = Snapshot::of(&world);
    let mut agent = world.agent(&["--files", "write", "--undo-size", "1m"]);
    agent.ok("!echo more >> data/large.bin").has("Files changed: data/large.bin.");
    agent.ok("import os\nos.rename('data', 'moved')\nfile = open('moved/large.bin', 'r+b')");
    agent.ok("file.write(b'START');").has("Files changed: moved/large.bin.");
    agent.ok("os.pwrite(file.fileno(), b'middle', 1 << 20)\nfile.close()");
    assert!(store_size(&world) < 100 << 10);
    for _ in 0..4 {
        command(&world, "undo", 0);
    }
    before.assert_is_back(&world, "after undo");

    // Only a part is kept, which must not be put into another version.
    agent.ok("with open('data/large.bin', 'r+b') as file: file.write(b'START')");
    for edit in ["echo mine >> $0", "echo mine 1<> $0", "truncate -s 9 $0", "cp $0 new; mv new $0"] {
        world.program("sh").args(["-c", edit, "data/large.bin"]).exits(0);
        let edited = std::fs::read(&large).unwrap();
        for words in ["undo", "undo --force"] {
            command(&world, words, 1).has("Kept data/large.bin: changed since, and too large").lacks("--force");
        }
        assert!(std::fs::read(&large).unwrap() == edited, "{edit}");
    }
}

#[test]
fn a_store_of_the_first_version_is_still_undone() {
    let world = World::new();
    let mut agent = writer(&world);
    agent.ok("open('first', 'w').close()");
    drop(agent);
    let store = files_under(&world.state()).into_iter().find(|file| file.ends_with("undo/counters")).unwrap();
    let store = store.parent().unwrap();
    std::fs::remove_dir_all(store).unwrap();
    world.program("cp").arg("-r").arg(project("tests/formats/3/undo")).arg(store).exits(0);
    for (name, content) in [("notes.txt", "one\nTWO\n"), ("new.txt", "new\n")] {
        std::fs::set_permissions(world.write(&format!("work/{name}"), content), PermissionsExt::from_mode(0o644))
            .unwrap();
    }
    command(&world, "diff", 0).has("-two\n+TWO\n");
    command(&world, "undo", 0);
    assert_eq!([world.read("work/notes.txt"), world.read("work/data/latest")], ["one\ntwo\n", "Oslo,7\n"]);
    assert!(!world.path("work/new.txt").exists());
}
