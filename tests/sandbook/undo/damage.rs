//! Nothing is lost to `kill -9` or to a full disk.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::random_changes::define_change;
use super::*;
use crate::saving::Disk;

#[test]
fn a_cell_that_is_killed_at_any_point_is_undone() {
    let world = World::new();
    let before = fill(&world);
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..4 {
        let mut agent = writer(&world);
        define_change(&mut agent);
        agent.begin(&format!("os.remove('notes.txt')\nchange({seed}, 10 ** 9)"));
        eventually("the cell writes", || !world.path("work/notes.txt").exists());
        std::thread::sleep(Duration::from_micros(random.u64(..100_000)));
        agent.process.signal(Signal::SIGKILL);
        eventually("the sandbox lets go of its files", || !is_in_use(&world));
        command(&world, "undo", 0);
        before.assert_is_back(&world, &format!("seed {seed}"));
    }
}

fn is_in_use(world: &World) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.flat_map(|process| process.path().join("cwd").read_link()).any(|cwd| cwd == world.path("work"))
}

#[test]
fn an_edit_after_the_kill_is_not_taken_for_the_cells() {
    let world = World::new();
    fill(&world);
    let mut agent = writer(&world);
    agent.begin("import os, time\nfile = open('notes.txt', 'w')\nos.remove('run.sh')\ntime.sleep(60)");
    eventually("the cell writes", || !world.path("work/run.sh").exists());
    command(&world, "undo", 1).has("still running");
    agent.process.signal(Signal::SIGKILL);
    std::thread::sleep(Duration::from_millis(600));
    world.write("work/notes.txt", "mine");
    command(&world, "undo", 1).has("Kept notes.txt");
    assert_eq!([world.read("work/notes.txt"), world.read("work/run.sh")], ["mine", "#!/bin/sh\n"]);
}

#[test]
fn an_undo_that_is_killed_at_any_point_is_all_or_nothing() {
    let world = World::new();
    for number in 0..30 {
        world.write(&format!("work/{}/{number}", number % 4), number.to_string());
    }
    let before = Snapshot::of(&world);
    let mut agent = writer(&world);
    define_change(&mut agent);
    agent.ok("change(7, 150)");
    drop(agent);
    let states = [Snapshot::of(&world), before];
    let mut random = fastrand::Rng::with_seed(1);
    let mut is_undone = false;
    let mut cut_short = 0;
    for round in 0..25 {
        let has_begun = |records: usize| any_headers(&world) > records;
        // The second is killed while it takes the first back.
        for verb in [if is_undone { "redo" } else { "undo" }, "diff"] {
            let records = any_headers(&world);
            let mut process =
                Process(world.sandbook(&[verb]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
            while !has_begun(records) && process.0.try_wait().unwrap().is_none() {}
            std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
            process.0.kill().unwrap();
            process.0.wait().unwrap();
            cut_short += usize::from(!states.contains(&Snapshot::of(&world)));
        }
        command(&world, "diff", 0);
        is_undone = Snapshot::of(&world) == states[1];
        states[usize::from(is_undone)].assert_is_back(&world, &format!("round {round}"));
    }
    assert!(cut_short > 0, "no kill came in the middle");
    command(&world, if is_undone { "redo" } else { "undo" }, 0);
    states[usize::from(!is_undone)].assert_is_back(&world, "at the end");
}

fn any_headers(world: &World) -> usize {
    let entries = walkdir::WalkDir::new(world.state()).max_depth(5).into_iter().flatten();
    entries.filter(|entry| entry.file_name() == "header.json").count()
}

#[test]
fn an_undo_that_stops_at_a_damaged_record_names_what_it_changed() {
    let world = World::new();
    let mut agent = writer(&world);
    agent.ok("import os, time");
    // The person's edit in between gives the cell a second record.
    let cell = agent.begin(
        "os.mkdir('first')\nwhile not os.path.exists('go'): time.sleep(0.01)\n\
         os.chmod('first', 0o750)\nopen('second', 'w').close()",
    );
    let logs = || files_under(&world.state()).into_iter().filter(|file| file.ends_with("log"));
    eventually("the folder is recorded", || logs().any(|log| std::fs::read_to_string(log).unwrap().contains("after")));
    let first_log = logs().next().unwrap();
    world.program("chmod").args(["700", "first"]).exits(0);
    world.write("work/go", "");
    agent.finish(cell).ok();
    agent.ok("pass");
    std::fs::write(first_log, "damaged\n").unwrap();
    agent.error("%undo 2").has("stopped after changing").has("second").has("is damaged").lacks("No file was changed");
    assert!(!world.path("work/second").exists());
}

#[test]
fn on_a_full_disk_a_change_is_refused_and_an_undo_waits_for_room() {
    let world = World::new();
    let Some(disk) = Disk::mount(&world) else { return };
    world.write("work/large.bin", vec![1; 100 << 10]);
    let before = fill(&world);
    let mut agent = writer(&world);
    agent.ok(DAMAGE);
    let after = Snapshot::of(&world);
    disk.fill();
    agent.error("open('large.bin', 'w')").has("No space left").has("large.bin was refused");
    agent.error("os.remove('large.bin')");
    command(&world, "undo", 1).has("No space left");
    after.assert_is_back(&world, "on the full disk");
    disk.make_room();
    command(&world, "undo", 0);
    before.assert_is_back(&world, "with room again");
}
