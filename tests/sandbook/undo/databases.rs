//! SQLite's files are kept by their changed pages, and go back only together, and when nobody has them open.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

fn sql(world: &World, statement: &str) -> String {
    let code = "import sqlite3, sys\nwith sqlite3.connect('shop') as db: print(db.execute(sys.argv[1]).fetchall())\ndb.close()";
    world.program(&*PYTHON).args(["-c", code, statement]).exits(0).trim().to_owned()
}

fn shop(mode: &str, padding: usize) -> World {
    let world = World::new();
    sql(&world, &format!("pragma journal_mode={mode}"));
    sql(&world, &format!("create table padding as select zeroblob({padding})"));
    sql(&world, "create table stock as select 7 as count");
    world
}

const CONNECT: &str = "import sqlite3\ndb = sqlite3.connect('shop', isolation_level=None)\n";
const SELECT: &str = "db.execute('select count from stock').fetchall()";
const UPDATE: &str = "db.execute('update stock set count = 0');";

#[test]
fn a_large_one_is_read_and_changed_without_a_copy() {
    for mode in ["delete", "wal"] {
        let world = shop(mode, 40 << 20);
        let before = Snapshot::of(&world);
        let mut agent = world.agent(&["--files", "write", "--undo-size", "1m"]);
        assert_eq!(agent.ok(&format!("{CONNECT}{SELECT}")), "[(7,)]");
        agent.ok(&format!("{UPDATE}db.close()")).has("Files changed: shop.");
        assert!(store_size(&world) < 200 << 10);
        command(&world, "undo", 0);
        assert_eq!(sql(&world, "select count from stock"), "[(7,)]");
        before.assert_is_back(&world, mode);
    }
}

#[test]
fn one_that_another_program_has_open_is_not_restored() {
    for mode in ["delete", "wal"] {
        let world = shop(mode, 0);
        writer(&world).ok(&format!("{CONNECT}{UPDATE}db.close()"));
        let mut reader = world.program(&*PYTHON);
        reader.args(["-c", &format!("{CONNECT}print({SELECT}, flush=True)\ninput()\ndb.close()")]);
        let mut reader = Process(reader.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        BufReader::new(reader.0.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        command(&world, "undo --force", 1).has("Kept shop: a program has the database open");
        std::io::Write::write_all(reader.0.stdin.as_mut().unwrap(), b"\n").unwrap();
        reader.0.wait().unwrap();
        command(&world, "undo", 0);
        assert_eq!(sql(&world, "select count from stock"), "[(7,)]", "{mode}");
    }
}

#[test]
fn a_connection_goes_back_with_its_database() {
    for mode in ["delete", "wal"] {
        let world = shop(mode, 0);
        let mut agent = writer(&world);
        agent.ok(&format!("{CONNECT}{SELECT}"));
        agent.ok(UPDATE).has("shop");
        command(&world, "undo", 1).has("a program has the database open");
        agent.ok("%undo");
        assert_eq!(agent.ok(SELECT), "[(7,)]", "{mode}");
        agent.ok("db.execute('update stock set count = 8');");
        assert_eq!(sql(&world, "select count from stock"), "[(8,)]", "{mode}");
    }
}

#[test]
fn a_log_that_a_later_reader_moved_into_the_database_is_undone_only_by_force() {
    let world = shop("wal", 0);
    let mut agent = writer(&world);
    agent.ok(&format!("{CONNECT}{UPDATE}"));
    drop(agent);
    assert_eq!(sql(&world, "select count from stock"), "[(0,)]");
    command(&world, "undo", 1).has("Kept shop");
    command(&world, "undo --force", 0);
    assert_eq!(sql(&world, "select count from stock"), "[(7,)]");
}
