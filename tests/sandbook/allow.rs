//! `sandbook allow` and `revoke`.

use crate::support::*;

fn listed(world: &World) -> Vec<String> {
    let rows = world.sandbook(&["allow", "--json"]).json();
    let words = |row: &Value| format!("{} {}", row["kind"].as_str().unwrap(), row["what"].as_str().unwrap());
    rows.as_array().unwrap().iter().map(words).collect()
}

fn stored(world: &World) -> std::path::PathBuf {
    files_under(&world.state()).into_iter().find(|file| file.ends_with("grants.json")).unwrap()
}

#[test]
fn grants_are_remembered_for_one_workspace_and_taken_back_in_any_spelling() {
    use std::os::unix::fs::PermissionsExt;
    let world = World::new();
    world.sandbook(&["allow"]).exits(0).has("Nothing is granted");
    for words in ["files write", "package Tiny_Root polars", "host API.example.com"] {
        world.sandbook(&["allow"]).args(words.split(' ')).exits(0);
    }
    assert_eq!(listed(&world), ["files write", "package polars", "package tiny-root", "host api.example.com"]);
    assert_eq!(stored(&world).metadata().unwrap().permissions().mode() & 0o077, 0);
    world.write("other/file", "");
    world.sandbook(&["allow", "--workspace", "../other"]).exits(0).has("Nothing is granted");

    world.sandbook(&["allow", "files", "read"]).exits(0);
    world.sandbook(&["revoke", "package", "tiny.root"]).exits(0);
    world.sandbook(&["revoke", "host", "*"]).exits(0).has("api.example.com");
    assert_eq!(listed(&world), ["files read", "package polars"]);
    world.sandbook(&["doctor"]).exits(0).has("package polars, for this workspace");
    world.sandbook(&["revoke", "files"]).exits(0);
    assert_eq!(listed(&world), ["package polars"]);
}

#[test]
fn a_revocation_that_leaves_the_way_open_fails() {
    let world = World::new();
    world.sandbook(&["allow", "host", "*.example.com"]).exits(0);
    world.sandbook(&["revoke", "host", "a.example.com"]).exits(1).has("*.example.com");
    world.sandbook(&["revoke", "host", "exmaple.com"]).exits(1).has("was not remembered");
    world.write("home/.config/sandbook/config.toml", "files = 'read'");
    world.sandbook(&["revoke", "files"]).exits(1).has("settings");
}

#[test]
fn wrong_words_are_bad_usage() {
    let world = World::new();
    for (words, cause) in [
        ("allow files all", "read or write"),
        ("allow host https://example.com/a", "not a URL"),
        ("allow package pandas==2", "no version"),
        ("allow host", "required"),
        ("revoke package", "required"),
        ("run -c 1 --allow-host a:b", "--allow-host"),
    ] {
        world.sandbook(&[]).args(words.split(' ')).exits(2).has(cause);
    }
    world.sandbook(&["allow", "files", "read", "--workspace", "~"]).exits(1).has("home folder");
    assert_eq!(listed(&world), [""; 0]);
}

#[test]
fn grants_given_at_the_same_time_are_all_kept() {
    let world = World::new();
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d", "e", "f"] {
            let world = &world;
            scope.spawn(move || world.sandbook(&["allow", "package", name]).exits(0));
        }
    });
    assert_eq!(listed(&world).len(), 6);
}

#[test]
fn a_state_folder_inside_the_workspace_holds_no_grants() {
    let world = World::new();
    world.sandbook(&["allow", "files", "read", "--state-dir", "state"]).exits(0);
    assert_eq!(any_files_under(&world.path("work")), Vec::<std::path::PathBuf>::new());
    world.sandbook(&["allow", "--state-dir", "state"]).exits(0).has("files read");
}

#[test]
fn the_stored_sample_opens_and_a_damaged_file_is_kept() {
    let world = World::new();
    world.sandbook(&["allow", "package", "a"]).exits(0);
    std::fs::copy(project("tests/formats/2/grants.json"), stored(&world)).unwrap();
    assert_eq!(listed(&world), ["files read", "package tiny-*", "host *.example.com:8443"]);
    std::fs::copy(project("tests/formats/3/git-grant.json"), stored(&world)).unwrap();
    world.sandbook(&["allow"]).exits(0).has("\ngit ").has("files write");
    std::fs::write(stored(&world), "{").unwrap();
    world.sandbook(&["allow", "package", "b"]).exits(1).has("grants.json");
    world.sandbook(&["doctor"]).exits(1).has("grants.json");
    assert_eq!(std::fs::read_to_string(stored(&world)).unwrap(), "{");
}
