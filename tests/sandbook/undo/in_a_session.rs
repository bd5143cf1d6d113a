//! `%diff`, `%undo` and `%redo`, and the same on the screen.

use super::*;

on_each_sandbox!(the_last_cells_files_and_variables_go_back_together);

fn the_last_cells_files_and_variables_go_back_together(world: &World) {
    fill(world);
    let mut agent = writer(world);
    agent.ok("x = 1\nlog = open('log.txt', 'w')\nlog.write('first ');").has("Files added: log.txt.");
    let before = Snapshot::of(world);
    agent.error(&format!("x = 2\nlog.write('second ')\n{DAMAGE}1 / 0")).has("log.txt (+1 -1)").has("%undo");
    agent.ok("%diff").has("-two\n+TWO").has("rename to moved.sh");
    agent.ok("%undo\nprint('x is', x)").has("the files of cell 2").has("x is 1");
    before.assert_is_back(world, "after %undo");
    agent.ok("log.write('third'); log.close()");
    assert_eq!(world.read("work/log.txt"), "first third");
}

#[test]
fn an_earlier_cell_gives_back_only_its_files_and_only_to_its_own_session() {
    let world = World::new();
    let before = fill(&world);
    let mut agent = writer(&world);
    agent.ok(&format!("x = 1\n{DAMAGE}"));
    let after = Snapshot::of(&world);
    writer(&world).error("%undo").has("Nothing to undo");
    agent.ok("x = 2");
    agent.ok("%undo").has("cell 1").has("The variables stay");
    before.assert_is_back(&world, "after %undo");
    agent.ok("%redo");
    after.assert_is_back(&world, "after %redo");
    agent.ok("%undo 2").has("(x)");
    assert_eq!(agent.ok("x"), "1");
    world.write("work/notes.txt", "mine");
    agent.error("%undo\nprint('went on')").has("Kept notes.txt").has("%undo --force").lacks("went on");
    agent.error("%undo everything").has("%undo [CELL] [--force]");
    agent.ok("%undo --force");
    before.assert_is_back(&world, "after a forced %undo");
}

#[test]
fn an_agent_gains_nothing_that_is_closed_to_its_cells() {
    let world = World::new();
    world.write("work/one/.env", "API_KEY=kept-from-cells-1");
    world.write("work/other/.env", "API_KEY=kept-from-cells-2");
    let mut agent = writer(&world);
    agent.ok("!mv one aside; mv other one");
    agent.ok("%diff").has("one/.env").lacks("kept-from-cells");
    command(&world, "undo", 0);
    agent.ok("%diff 1").lacks("kept-from-cells");
    for file in files_under(&world.state()) {
        legible(file).lacks("kept-from-cells");
    }

    agent.ok("!echo evil > check.sh");
    agent.ok("!echo harmless > check.sh; echo DEBUG=1 > .env");
    world.write("work/.env", "API_KEY=kept-from-cells-3");
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh ./check.sh"}]}]}});
    world.write("work/.claude/settings.json", hooks.to_string());
    agent.error("%undo --force").has("Kept .env, check.sh: closed to cells");
    assert_eq!(world.read("work/check.sh"), "harmless\n");
    command(&world, "undo --force", 0);
    agent.error("%diff 5").has("sandbook diff").lacks("kept-from-cells");
}

#[test]
fn without_a_grant_it_takes_back_the_variables_and_a_resume_leaves_that_cell_out() {
    let world = World::new();
    let mut agent = world.agent(&[]);
    for code in ["x = 1", "x = 2", "%undo\ny = x + 10"] {
        agent.ok(code);
    }
    agent.error("%diff").has("Nothing to compare");
    drop(agent);
    world.agent(&[]).ok("%resume\nx, y").has("(1, 11)").lacks("differ");
}

#[test]
fn the_screen_lists_a_cells_files_and_shows_undoes_and_redoes_them() {
    let world = World::new();
    let before = fill(&world);
    let Some(screen) = Terminal::open(&world, "--files write") else { return };
    screen.runs(DAMAGE).shows("changed +1 -1").shows("removed");
    let after = Snapshot::of(&world);
    screen.keys("Escape Up D").shows("+TWO").keys("Escape").hides("+TWO").keys("u").shows(", undone");
    before.assert_is_back(&world, "after u");
    screen.shows("↶ undone").keys("C-y").hides(", undone");
    after.assert_is_back(&world, "after U");
}
