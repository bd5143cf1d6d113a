//! What was saved stays, on a full disk too.

use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

fn notebook(source: &str) -> String {
    let cell = json!({"id": "a", "cell_type": "code", "metadata": {}, "source": source, "execution_count": null, "outputs": []});
    json!({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [cell]}).to_string()
}

#[test]
fn saved_files_stay_when_their_session_is_removed() {
    let world = World::new();
    let path = world.run("print(save_file('report.txt', 'twelve'))");
    world.sandbook(&["sessions", "--remove-all"]).exits(0).has("Removed 1 session").has("Saved files stay in");
    world.sandbook(&["sessions"]).exits(0).has("no stored sessions");
    assert_eq!(legible(path.trim()), "twelve");
}

#[test]
fn a_figure_is_saved_in_the_format_that_its_name_says() {
    let Some(python) = sdk_python() else { return };
    let world = World::new();
    let code = "from matplotlib.figure import Figure\nprint(save_image('a.svg', Figure()), save_image('a', Figure()))";
    let printed = world.sandbook(&["run", "--python", &python, "-c", code]).exits(0);
    let (svg, plain) = printed.lines().last().unwrap().split_once(' ').unwrap();
    legible(svg).has("<svg");
    legible(plain).has("PNG");
}

#[test]
fn a_notebook_that_changed_on_disk_is_overwritten_only_after_a_yes() {
    let world = World::new();
    world.write("work/a.ipynb", notebook("mine = 1"));
    let Some(screen) = Terminal::open(&world, "a.ipynb") else { return };
    screen.shows("mine = 1").keys("C-s").shows("Saved").keys("Escape").hides("Saved").keys("C-s").shows("Saved");
    world.write("work/a.ipynb", notebook("theirs = 2"));
    screen.keys("C-s").shows("changed on disk").keys("n").hides("changed on disk");
    world.read("work/a.ipynb").has("theirs = 2");
    screen.keys("C-s").shows("changed on disk").keys("y").shows("Saved");
    world.read("work/a.ipynb").has("mine = 1");
}

#[test]
fn a_file_that_took_a_new_notebooks_name_is_not_overwritten_unasked() {
    let world = World::new();
    let Some(screen) = Terminal::open(&world, "a.ipynb") else { return };
    world.write("work/a.ipynb", notebook("theirs = 2"));
    screen.keys("C-s").shows("changed on disk");
    world.read("work/a.ipynb").has("theirs = 2");
}

#[test]
fn an_earlier_version_is_in_the_export_and_not_in_the_saved_notebook() {
    let world = World::new();
    let Some(screen) = Terminal::open(&world, "a.ipynb") else { return };
    screen.runs("6 * 7 # hunter").shows("42");
    screen.keys("Escape g Enter End BSpace BSpace BSpace BSpace BSpace BSpace BSpace").types("\n2 * 333");
    screen.keys("C-r").shows("666").keys("C-s").shows("Saved");
    world.read("work/a.ipynb").has("666").lacks("hunter");
    world.sandbook(&["replay", "a.ipynb"]).exits(0);
    world.sandbook(&["export", "--output", "b.ipynb"]).exits(0);
    world.read("work/b.ipynb").has("hunter");
}

#[test]
fn a_read_only_file_is_not_replaced() {
    let world = World::new();
    world.run("1");
    world.write("work/a.py", "kept");
    world.program("chmod").args(["444", "a.py"]).exits(0);
    world.sandbook(&["export", "--output", "a.py"]).exits(1).has("read-only");
    assert_eq!(world.read("work/a.py"), "kept");
}

/// A small file system under the state folder.
pub struct Disk(PathBuf);

impl Disk {
    pub fn mount(world: &World) -> Option<Self> {
        let folder = world.path("home/.local/state");
        std::fs::create_dir_all(&folder).unwrap();
        let mount = Command::new("mount").args(["-t", "tmpfs", "-o", "size=4m", "none"]).arg(&folder).output();
        if mount.is_ok_and(|mount| mount.status.success()) { Some(Self(folder)) } else { skip("the right to mount") }
    }

    pub fn fill(&self) {
        std::fs::write(self.0.join("filler"), vec![1; 5 << 20]).unwrap_err();
    }

    pub fn make_room(&self) {
        std::fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(&self.0).status();
    }
}

#[test]
fn revoking_works_on_a_full_disk_and_takes_nothing_else() {
    let world = World::new();
    let Some(disk) = Disk::mount(&world) else { return };
    // So many that the record of their revocation outgrows the file.
    let hosts: Vec<_> = (0..150).map(|number| format!("host-{number}.example")).collect();
    world.sandbook(&["allow", "host", "kept.example", "first.example"]).args(&hosts).exits(0);
    disk.fill();
    world.sandbook(&["revoke", "host", "first.example"]).exits(0).has("Revoked");
    world.sandbook(&["revoke", "host"]).args(&hosts).exits(0);
    let left = world.sandbook(&["allow", "--json"]).json();
    assert_eq!((left.as_array().unwrap().len(), &left[0]["what"]), (1, &json!("kept.example")));
}

#[test]
fn doctor_notices_a_full_disk_and_is_well_once_there_is_room() {
    let world = World::new();
    let Some(disk) = Disk::mount(&world) else { return };
    world.run("'before'");
    disk.fill();
    world.run("'meanwhile'");
    world.sandbook(&["doctor"]).exits(1).has("No space left");
    disk.make_room();
    world.sandbook(&["doctor"]).exits(0);
    world.sandbook(&["export", "--output", "a.py"]).exits(0).has("before");
}
