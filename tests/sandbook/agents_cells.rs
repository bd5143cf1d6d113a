//! `runtime.cells`, `add_cell` and `edit_cell`, and what a newcomer stumbles over.

use crate::formats::digest;
use crate::support::*;

const TEXTS: &str = "print([cell['source'] for cell in runtime.cells() if cell['kind'] == 'markdown'])";

#[test]
fn with_no_screen_the_edits_are_in_the_journal_and_neither_a_replay_nor_a_resume_repeats_them() {
    let world = World::new();
    let mut agent = world.agent(&[]);
    agent.ok("print('\\x1b[1mbold\\x1b[0m')");
    assert_eq!(agent.ok("first = runtime.cells()[0]\nfirst['kind'], first['output']"), "('code', 'bold\\n')");
    agent.ok("last = runtime.add_cell('last', 'markdown')\nruntime.add_cell('ran = 1')");
    agent.ok("runtime.add_cell('early', kind='markdown', after=first['id'])\nruntime.edit_cell(last, 'late')");
    assert_eq!(agent.ok(TEXTS), "['early', 'late']");
    assert_eq!(agent.ok("'ran' in globals()"), "False");
    agent.error("runtime.edit_cell('absent', '')").has("ValueError").has("absent");
    agent.error("runtime.add_cell('', 'poem')").has("poem");
    agent.error("runtime.edit_cell(runtime.cells()[-1]['id'], '')").has("is running");
    drop(agent);

    world.sandbook(&["export", "--output", "a.ipynb"]).exits(0);
    let exported: Value = serde_json::from_str(&world.read("work/a.ipynb")).unwrap();
    assert_eq!(exported["cells"][1]["source"], json!(["early"]));
    assert_eq!(exported["cells"][1]["metadata"]["sandbook"]["written_by"], "test-agent");
    world.sandbook(&["replay", "a.ipynb"]).exits(0);
    world.sandbook(&["replay", "--live", "a.ipynb"]).exits(0);

    let mut agent = world.agent(&["--resume"]);
    agent.ok("runtime.edit_cell(last, 'later')").lacks("But");
    agent.ok(TEXTS).has("['early', 'later', 'Resumed the session");
}

#[test]
fn the_person_sees_the_agents_edits_and_undoes_them() {
    let world = World::new();
    let cell = json!({"cell_type": "code", "id": "mine", "metadata": {}, "source": "rate = 'original'"});
    world.write("work/a.ipynb", json!({"nbformat": 4, "nbformat_minor": 5, "cells": [cell]}).to_string());
    let Some(screen) = Terminal::open(&world, "a.ipynb") else { return };
    screen.shows("original").keys("Escape g Enter");
    let mut agent = world.agent(&[]);
    agent.ok("runtime.cells();");
    agent.ok("runtime.edit_cell('mine', 'rate = %d' % (6 * 7))\nruntime.add_cell('Found ' + 'twelve', 'markdown');");
    screen
        .shows("rate = 42")
        .shows("[ ] ✎ written by test-agent")
        .shows("markdown ✎ written by test-agent")
        .shows("Found twelve")
        .keys("Escape C-s")
        .shows("Saved");
    world.read("work/a.ipynb").has("rate = 42").lacks("original");

    screen.keys("u").shows("original").keys("j j j U").hides("Found twelve").hides("written by");
    agent.ok("runtime.cells()[0]['source']").has("The person undid").has("original");
    screen.keys("z").shows("Found twelve");
}

#[test]
fn stored_edits_open() {
    let world = World::new();
    let workspace = digest(world.path("work").to_str().unwrap());
    let journal = format!("home/.local/state/sandbook/workspaces/{workspace}/sessions/sample/journal.jsonl");
    world.write(&journal, legible(project("tests/formats/3/edits-by-code.jsonl")));
    world.sandbook(&["export", "--output", "a.md"]).exits(0).lacks("damaged");
    assert_eq!(world.read("work/a.md"), "Second words\n");
}

#[test]
fn the_first_listing_of_the_closed_folder_names_the_grant() {
    let world = World::new();
    let mut agent = world.agent(&[]);
    agent.ok("!ls").has("sandbook allow files read");
    agent.ok("!ls").lacks("sandbook allow");
    world.agent(&["--files", "read"]).ok("!ls").lacks("sandbook allow");
}

#[test]
fn a_new_screen_shows_no_loss_and_no_absent_files_and_explains_a_plain_y() {
    let world = World::new();
    let Some(screen) = Terminal::open(&world, "") else { return };
    screen
        .keys("C-t")
        .shows("Where else")
        .hides("absent")
        .hides("schemas")
        .keys("Enter")
        .shows("absent")
        .keys("Escape");
    screen.runs("runtime.allow('files')").shows("Alt+Y").keys("y").shows("A plain y does not answer");
    screen.answers("M-y").shows("files read").hides("A plain y");
}
