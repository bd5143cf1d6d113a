//! Seeded random changes, which undo must take back exactly and redo must make again.

use std::process::Command;

use super::*;
use crate::isolation::as_plain_user;

on_each_sandbox!(undo_and_redo_are_exact);

const CELLS: u64 = 6;
const CHANGES_IN_A_CELL: u64 = 25;

pub fn define_change(agent: &mut Agent) {
    agent.ok(&std::fs::read_to_string(project("tests/undo/random_changes.py")).unwrap());
}

/// `SANDBOOK_TEST_SEEDS` asks for more.
fn seeds(first: u64) -> std::ops::Range<u64> {
    let count = std::env::var("SANDBOOK_TEST_SEEDS").map_or(1, |count| count.parse().unwrap());
    first..first + count
}

fn check(world: &World, seed: u64, sandbook: impl Fn() -> Command) {
    let mut agent = Agent::start(sandbook().args(["--headless", "--files", "write"]));
    define_change(&mut agent);
    let mut snapshots = vec![Snapshot::of(world)];
    for cell in 0..CELLS {
        agent.ok(&format!("change({}, {CHANGES_IN_A_CELL})", seed * 100 + cell)).lacks("refused");
        snapshots.push(Snapshot::of(world));
    }
    drop(agent);
    for (verb, wanted) in [
        ("undo", snapshots.iter().enumerate().rev().skip(1).collect::<Vec<_>>()),
        ("redo", snapshots.iter().enumerate().skip(1).collect()),
        ("undo", snapshots.iter().enumerate().rev().skip(1).collect()),
    ] {
        for (cells, snapshot) in wanted {
            let said = sandbook().arg(verb).output().unwrap();
            snapshot.assert_is_back(world, &format!("seed {seed}, {verb} to the end of {cells} cells: {said:?}"));
            assert!(said.status.success(), "seed {seed}: {said:?}");
        }
    }
}

fn undo_and_redo_are_exact(world: &World) {
    fill(world);
    for seed in seeds(1000 * world.sandbox as u64) {
        check(world, seed, || world.sandbook(&[]));
    }
}

#[test]
fn they_are_exact_for_large_files_of_which_only_parts_are_kept() {
    for seed in seeds(10_000) {
        let world = World::new();
        for name in ["a", "b", "data/a"] {
            let file = world.write(&format!("work/{name}"), name);
            std::fs::File::options().write(true).open(file).unwrap().set_len(33 << 20).unwrap();
        }
        check(&world, seed, || world.sandbook(&[]));
    }
}

#[test]
fn they_are_exact_with_the_store_on_another_file_system_and_for_a_plain_user() {
    for seed in seeds(20_000) {
        let world = World::new();
        fill(&world);
        let state = tempfile::tempdir_in("/dev/shm").unwrap();
        std::fs::set_permissions(&state, PermissionsExt::from_mode(0o777)).unwrap();
        check(&world, seed, || {
            let mut sandbook = as_plain_user(&world);
            sandbook.arg("--state-dir").arg(state.path().join("state"));
            sandbook
        });
    }
}
