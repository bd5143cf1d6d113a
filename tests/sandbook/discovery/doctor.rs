use super::*;

fn stored(world: &World, part: &str) -> std::path::PathBuf {
    files_under(&world.state()).into_iter().find(|file| file.to_str().unwrap().contains(part)).unwrap()
}

#[test]
fn with_no_servers_it_says_so_and_where_it_looked() {
    let report = World::new().sandbook(&["doctor"]).exits(0);
    report.has("no servers").has("~/.config/sandbook/servers.json").lacks("~/.codex/config.toml");
}

#[test]
fn a_broken_server_is_shown_with_its_command_and_a_remedy() {
    let world = World::new();
    world.set_servers(json!({
        "absent": {"command": "no-such-program", "args": ["two words", "--token", "it's-a-5ecret"]},
        "quits": {"command": *PYTHON, "args": ["-c", "exit('no database')"]},
    }));
    let report = world.sandbook(&["doctor"]).exits(1);
    report.has("no-such-program 'two words' --token").has("Install no-such-program").lacks("5ecret");
    report.has("no database").has("Run that command").has("2 problems");
}

#[test]
fn damaged_tools_and_memory_are_reported_kept_and_do_not_block_saving() {
    let world = World::new();
    let save = "def double(x): return 2 * x\nsave_tool(double)\nsave_memory('city', 'Oslo')";
    world.run(save);
    let files = [stored(&world, "tools.json"), stored(&world, "memory/")];
    for (round, damage) in [(1, &b"{\"version\":1,\"da"[..]), (2, b"\xff\0")] {
        for file in &files {
            std::fs::write(file, damage).unwrap();
        }
        world.sandbook(&["doctor"]).exits(1).has("tools.json").has("FAIL  memory").lacks("All is well");
        if round == 2 {
            world.sandbook(&["run", "-c", "load_memory('city', 'a default')"]).exits(1).has("damaged");
        }
        world.run(save);
        assert_eq!(world.run("print(double(2), load_memory('city'), list_memories())"), "4 Oslo ['city']\n");
        let kept = files_under(&world.state()).into_iter().filter(|file| std::fs::read(file).unwrap() == damage);
        assert_eq!(kept.count(), 2);
        assert_eq!(world.sandbook(&["doctor"]).exits(0).matches("set aside").count(), 2 * round);
    }
}

#[test]
fn other_damaged_data_is_reported() {
    let world = World::new();
    write_json(&world, "work/.mcp.json", json!({"mock": world.mock(&[])}));
    world.sandbook(&["trust", "--yes"]).exits(0);
    world.run("print('first')");
    let journal = stored(&world, "journal.jsonl");
    std::fs::write(&journal, std::fs::read_to_string(&journal).unwrap().replacen("{\"queued", "\"queued", 1)).unwrap();
    std::fs::write(stored(&world, "trust.json"), "{").unwrap();
    world.write("home/.local/state/sandbook/tokens/a.json", "");
    let report = world.sandbook(&["doctor"]).exits(1);
    report.has("journal.jsonl has 1 damaged line").has("trust.json").has("tokens/a.json").has("sandbook login");
    world.sandbook(&["trust", "--yes"]).exits(0);
    world.sandbook(&["doctor"]).exits(1).lacks("FAIL  trust").has("ok    server mock");
}

#[test]
fn an_installed_entry_is_tried_as_its_client_starts_it() {
    let world = World::new();
    let own =
        format!("[mcp_servers.sandbook]\ncommand = '{}'\nargs = ['--headless']\n", env!("CARGO_BIN_EXE_sandbook"));
    world.set_servers(json!({"mock": with(world.mock(&[]), json!({"env_vars": ["SHOP_TOKEN"]}))}));
    let run = |arguments: &[&str], code| {
        world
            .sandbook(arguments)
            .envs([("SHOP_TOKEN", "tok-5f1c9a77e0"), ("SANDBOOK_DENY", "mock.blob"), ("NEEDED", "1")])
            .exits(code)
    };
    // Without the test's own settings, sandbook would look for an engine and a system-wide config.
    let kept = "env_vars = ['SANDBOOK_SANDBOX', 'SANDBOOK_PYTHON', 'SANDBOOK_SYSTEM_ROOT']\n";
    world.write("home/.codex/config.toml", own + kept);
    run(&["doctor"], 1).has("SHOP_TOKEN").has("deny mock.blob").has("sandbook install codex").lacks("tok-5f1c9a77e0");
    run(&["install", "codex"], 0);
    run(&["doctor"], 0).has("ok    sandbook in codex");

    // It needs a variable that its entry does not name.
    let mock = for_opencode(&world.mock(&[]))["command"].as_array().unwrap().clone();
    let script = [json!("-c"), json!("test $NEEDED && exec \"$0\" \"$@\"")];
    world.set_servers(json!({"needy": {"command": "sh", "args": ([&script[..], &mock].concat())}}));
    run(&["doctor"], 1).has("ok    server needy").has("as the client starts it, the server needy could not start");

    world.with_mock();
    let entry = world.read("home/.codex/config.toml");
    world.write(
        "home/.codex/config.toml",
        entry.replace("--headless", "--headless\", \"--no-such-flag").replace('\'', "\""),
    );
    run(&["doctor"], 1).has("--no-such-flag");
    world.write("home/.codex/config.toml", entry.replace(env!("CARGO_BIN_EXE_sandbook"), "/gone/sandbook"));
    run(&["doctor"], 1).has("/gone/sandbook, which cannot be run");
}
