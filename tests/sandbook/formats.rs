//! What users stored with an earlier release still opens. The samples in `tests/formats` never change.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::support::*;

const STATE: &str = "home/.local/state/sandbook";

pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// Makes a sample in `tests/formats` the journal of a session of the workspace.
pub fn store_journal(world: &World, sample: &str) {
    let workspace = digest(&world.path("work").display().to_string());
    let journal = format!("{STATE}/workspaces/{workspace}/sessions/20261231-073000-0a/journal.jsonl");
    world.write(&journal, legible(project("tests/formats").join(sample)));
}

/// Copies a sample, which may be a folder, into the world.
fn place(world: &World, sample: &str, to: &str) {
    let sample = project("tests/formats/1").join(sample);
    for file in files_under(&sample) {
        let target: std::path::PathBuf = Path::new(to).join(file.strip_prefix(&sample).unwrap()).components().collect();
        world.write(target.to_str().unwrap(), std::fs::read(file).unwrap());
    }
}

fn with_stored_workspace() -> World {
    let world = World::new();
    place(&world, "workspace", &format!("{STATE}/workspaces/{}", digest(world.path("work").to_str().unwrap())));
    world
}

#[test]
fn a_journal() {
    let world = with_stored_workspace();
    world.sandbook(&["export", "--output", "a.md"]).exits(0).has("8 cells");
    let exported = world.read("work/a.md");
    exported.has("{'count': 1}").has("data:image/gif;base64,R0lGOD").has("the start").has("5 MB").has("the end");
    exported.split_once("# Notes").unwrap().1.has("undone = 1");
    world.sandbook(&["export", "--output", "a.ipynb"]).exits(0);
    world.read("work/a.ipynb").has(r#""decision": "allowed""#).has(r#""decision": "denied""#);
    world.sandbook(&["replay", "a.ipynb"]).exits(0).has("5 cells replayed");
}

#[test]
fn a_journal_resumes() {
    let reply = with_stored_workspace().agent(&["--resume"]).ok("sorted(name for name in dir() if name[0] != '_')");
    assert_eq!(
        reply
            .has("Resumed the session 20261226-062417-bb04")
            .has("But:\n- cell 7: flood() → was cut short, and was not run again. It had sent no call.]")
            .lines()
            .last(),
        Some("['base64', 'double']")
    );
}

#[test]
fn a_journal_and_a_notebook_of_version_2() {
    let world = World::new();
    let session = format!("{STATE}/workspaces/{}/sessions/sample", digest(world.path("work").to_str().unwrap()));
    for (sample, to) in [("journal.jsonl", session.as_str()), ("session.ipynb", "work")] {
        world.write(&format!("{to}/{sample}"), std::fs::read(project("tests/formats/2").join(sample)).unwrap());
    }
    world.sandbook(&["export", "--output", "a.ipynb"]).exits(0);
    for notebook in ["a.ipynb", "session.ipynb"] {
        world.sandbook(&["replay", notebook]).exits(0).has("5 cells replayed");
    }
    world.agent(&["--resume"]).ok("total, seen").has("It had set: Timeout").lacks("→").has("(11, [1, 1, 2])");
}

#[test]
fn a_journal_of_version_3() {
    let world = World::new();
    let journal = legible(project("tests/formats/3/journal.jsonl"));
    journal.has("connection_started").has("clock_and_random").has(r#"{"resumed":"#);
    let session = format!("{STATE}/workspaces/{}/sessions/sample", digest(world.path("work").to_str().unwrap()));
    world.write(&format!("{session}/journal.jsonl"), &journal);
    world.sandbook(&["export", "--output", "a.md"]).exits(0).lacks("damaged");
    world.read("work/a.md").has("Calls: `GET 127.0.0.1:");
    let mut records = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let printed = records.find_map(|record| record["output"]["text"].as_str().map(str::to_owned)).unwrap();
    let reply = world.agent(&["--resume"]).ok("print(token, status, answer)");
    reply.has("3 cells ran again").lacks("But").has(&format!("{} 403 42", printed.trim()));
}

#[test]
fn a_notebook() {
    let world = World::new();
    place(&world, "session.ipynb", "work/session.ipynb");
    world.sandbook(&["replay", "session.ipynb"]).exits(0).has("5 cells replayed");
}

#[test]
fn memory_and_saved_tools() {
    let printed = with_stored_workspace().run("print(list_memories(), load_memory('città'), double(4))");
    assert_eq!(printed, "['città'] {'b': 1180591620717411303424, 'a': [1.5, None]} 8\n");
}

#[test]
fn trust() {
    let world = with_stored_workspace();
    for (mode, state) in [("sample", "idle"), ("changed", "untrusted")] {
        let servers = json!({"mcpServers": {"local": {"command": "true", "env": {"MODE": mode}}}});
        world.write("work/.mcp.json", servers.to_string());
        assert_eq!(world.run("print(runtime.describe_server('local')['state'])").trim(), state);
    }
}

#[test]
fn a_token() {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    place(&world, "token.json", &format!("{STATE}/tokens/{}.json", digest(&url)));
    let mut agent = world.set_servers(json!({"far": {"url": url}})).agent(&[]);
    agent.begin("await runtime.list_tools('far')");
    let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
    lines.take_while(|line| !line.is_empty()).collect::<String>().has("Bearer sample-access-token");
}

#[test]
fn the_http_key() {
    let world = World::new();
    place(&world, "http-key.json", &format!("{STATE}/http-key.json"));
    let service = Service::spawn(&world, &mut world.sandbook(&["serve"]));
    let key = [("Authorization", "Bearer sample-key-0000000000000000000000000000000000000")];
    assert_eq!(service.send("POST", "/api/v1", &key, r#"{"command": {"method": "ping"}}"#).0, 200);
}

#[test]
fn the_receipt_of_an_install() {
    let world = World::new();
    place(&world, "install.json", &format!("{STATE}/installs/cursor.json"));
    world.set_servers(json!({"far": {"command": "moved-away"}}));
    world.write("home/.cursor/mcp.json", r#"{"mcpServers": {"sandbook": {"command": "sandbook"}}}"#);
    world.sandbook(&["uninstall", "cursor"]).exits(0);
    world.read("home/.cursor/mcp.json").has("moved-away").lacks("sandbook");
}

#[test]
fn settings_and_a_theme() {
    let world = World::new();
    for file in ["config.toml", "theme.toml"] {
        place(&world, file, &format!("home/.config/sandbook/{file}"));
    }
    let mut agent = world.with_mock().agent(&[]);
    agent.error("mcp_mock.label()").has("denied");
    agent.error("mcp_mock.counter(), mcp_mock.counter()").has("1 call");
    let Some(screen) = Terminal::open(&world, "") else { return };
    let coloured = || screen.tmux(&["capture-pane", "-ep"]);
    screen.types("4242");
    eventually("the number has its colour", || coloured().contains("38;2;224;150;168"));
    coloured().has("48;2;1;2;3");
}

#[test]
fn a_file_from_a_newer_release_is_refused_and_kept() {
    let world = World::new();
    let newer = r#"{"version": 2, "data": "something else"}"#;
    let file = format!("{STATE}/workspaces/{}/tools.json", digest(world.path("work").to_str().unwrap()));
    world.write(&file, newer);
    world.agent(&[]).error("def one(): return 1\nsave_tool(one)").has("newer sandbook");
    assert_eq!(world.read(&file), newer);
}
