use crate::support::*;

fn servers(world: &World) -> Vec<Value> {
    world.sandbook(&["servers", "--json"]).json().as_array().unwrap().clone()
}

fn usable_names(world: &World) -> Vec<String> {
    let usable = servers(world).into_iter().filter(|server| server["state"] != "skipped");
    let mut names: Vec<_> = usable.map(|server| server["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

#[test]
fn every_clients_own_format_gives_a_server_that_answers() {
    let world = World::new();
    let entry = |name: &str| world.mock(&["--label", name]);
    let files = [
        ("claude", ".claude.json", "mcpServers"),
        ("cline", ".cline/data/settings/cline_mcp_settings.json", "mcpServers"),
        ("cursor", ".cursor/mcp.json", "mcpServers"),
        ("desktop", ".config/Claude/claude_desktop_config.json", "mcpServers"),
        ("gemini", ".gemini/settings.json", "mcpServers"),
        ("shared", ".config/mcp/servers/any.json", "mcpServers"),
        ("vscode", ".config/Code/User/mcp.json", "servers"),
        ("windsurf", ".codeium/windsurf/mcp_config.json", "mcpServers"),
        ("zed", ".config/zed/settings.json", "context_servers"),
    ];
    for (name, file, section) in files {
        world.write(&format!("home/{file}"), json!({section: {name: entry(name)}}).to_string());
    }
    let codex = entry("codex");
    let toml = format!("[mcp_servers.codex]\ncommand = {}\nargs = {}", codex["command"], codex["args"]);
    world.write("home/.codex/config.toml", toml);
    let mut command = entry("opencode")["args"].as_array().unwrap().clone();
    command.insert(0, json!(*PYTHON));
    let opencode = json!({"mcp": {"opencode": {"type": "local", "command": command}}});
    world.write("home/.config/opencode/opencode.json", opencode.to_string());

    assert_eq!(world.run("sum(mcp_servers[name].label() == name for name in runtime.discovered_servers())"), "11\n");
}

#[test]
fn files_as_people_save_them_give_the_same_servers() {
    let world = World::new();
    let json = "{\n// mine\n\"mcpServers\": { /* one */ \"a\": {\"command\": \"a\", \"args\": [\"x\",],},\n},\n}\n";
    let toml = "# mine\n[mcp_servers.b] # one\ncommand = 'b'\n";
    for (start, line_end) in [("", "\n"), ("\u{feff}", "\n"), ("", "\r\n"), ("\u{feff}", "\r\n")] {
        world.write("home/.cursor/mcp.json", start.to_owned() + &json.replace('\n', line_end));
        world.write("home/.codex/config.toml", start.to_owned() + &toml.replace('\n', line_end));
        assert_eq!(usable_names(&world), ["a", "b"]);
    }
}

#[test]
fn broken_files_and_entries_are_named_and_the_rest_load() {
    let world = World::new();
    world.write("home/.cursor/mcp.json", "{\n\"mcpServers\": {\n\"a\": ]");
    world.set_servers(json!({
        "good": {"command": "good"},
        "empty": {},
        "off": {"command": "off", "disabled": true},
        "not-on": {"command": "not-on", "enabled": false},
        "unclear": {"command": "unclear", "disabled": "yes"},
        "itself": {"command": "sandbook", "args": ["--headless"]},
    }));
    assert_eq!(usable_names(&world), ["good"]);
    world.sandbook(&["servers"]).exits(0).has(".cursor/mcp.json").has("line 3").has("empty").has("disabled");
}

#[test]
fn twins_are_one_server_and_namesakes_are_two() {
    let world = World::new();
    let [first, second] = ["first", "second"].map(|label| json!({"mock": world.mock(&["--label", label])}));
    world.set_servers(first.clone());
    world.write("home/.claude.json", json!({"mcpServers": first}).to_string());
    world.write("home/.cursor/mcp.json", json!({"mcpServers": second}).to_string());
    assert_eq!(
        world.run("[mcp_servers[name].label() for name in runtime.discovered_servers()]"),
        "['first', 'second']\n"
    );
}

#[test]
fn a_workspaces_servers_wait_for_trust_and_again_after_a_change() {
    let world = World::new();
    for label in ["first", "changed"] {
        world.write("work/.mcp.json", json!({"mcpServers": {"mock": world.mock(&["--label", label])}}).to_string());
        let starts = world.mock_saw("start");
        world.agent(&[]).error("runtime.search_tool_docs('label')\nawait mcp_mock.label()").has("sandbook trust");
        assert_eq!(world.mock_saw("start"), starts);
        world.sandbook(&["trust", "--yes"]).exits(0).has(label);
        world.run("mcp_mock.label()").has(label);
    }
}

#[test]
fn a_changed_config_is_picked_up_without_a_restart() {
    let world = World::new();
    let mut agent = world.agent(&[]);
    assert_eq!(agent.ok("runtime.discovered_servers()"), "[]");
    world.with_mock();
    eventually("the server was found", || agent.ok("runtime.discovered_servers()") == "['mock']");
    assert_eq!(agent.ok("mcp_mock.blob(1)"), "'x'");
}

#[test]
fn secrets_reach_their_server_and_nothing_else() {
    const SECRET: &str = "sk-0123456789-secret";
    let world = World::new();
    let mut entry = world.mock(&[]);
    entry["env"] = json!({"API_TOKEN": "${env:FROM_HOST}", "MODE": "${UNSET:-plain}"});
    world.set_servers(json!({"mock": entry}));
    let code = "print(runtime.discovered_servers(detailed=True), runtime.describe_server('mock'))
print(mcp_mock.env('MODE'), mcp_mock.env('API_TOKEN') != 'unset')";
    let run = |arguments: &[&str]| world.sandbook(arguments).env("FROM_HOST", SECRET).env("RUST_LOG", "trace").exits(0);
    run(&["run", "-c", code]).has("plain True").lacks(SECRET);
    for listing in [&["servers"][..], &["servers", "--json"], &["doctor"]] {
        run(listing).lacks(SECRET);
    }
    for file in files_under(&world.state()) {
        std::fs::read_to_string(file).unwrap().lacks(SECRET);
    }
}

#[test]
fn install_and_uninstall_keep_every_other_byte() {
    let world = World::new();
    let json = "\u{feff}{\r\n  // mine\r\n  \"theme\": \"dark\",\r\n  \"mcpServers\": {\r\n    \"a\": {\"command\": \"a\"}\r\n  }\r\n}\r\n";
    let toml = "# mine\nmodel = 'x'\n\n[mcp_servers.b]\ncommand = 'b' # kept\n";
    for (client, file, before) in
        [("cursor", "home/.cursor/mcp.json", json), ("codex", "home/.codex/config.toml", toml)]
    {
        world.write(file, before);
        world.sandbook(&["install", client, "--print"]).exits(0).has("--headless");
        assert_eq!(world.read(file), before);
        world.sandbook(&["install", client]).exits(0).has("--move");
        world.sandbook(&["install", client]).exits(0);
        assert_eq!(world.read(file).has("mine").matches("--headless").count(), 1);
        world.sandbook(&["uninstall", client]).exits(0);
        assert_eq!(world.read(file), before);
    }
}

#[test]
fn moved_servers_stay_reachable_and_move_back() {
    let world = World::new();
    let before = json!({"mcpServers": {"mock": world.mock(&[])}});
    world.write("home/.cursor/mcp.json", before.to_string());
    world.sandbook(&["install", "cursor", "--move"]).exits(0);
    world.read("home/.cursor/mcp.json").lacks("mock.py");
    assert_eq!(world.run("mcp_mock.blob(1)"), "'x'\n");
    world.sandbook(&["uninstall", "cursor"]).exits(0);
    assert_eq!(serde_json::from_str::<Value>(&world.read("home/.cursor/mcp.json")).unwrap(), before);
    world.read("home/.config/sandbook/servers.json").lacks("mock.py");
}

#[test]
fn install_leaves_a_broken_config_alone() {
    let world = World::new();
    world.write("home/.cursor/mcp.json", "{\"mcpServers\": ");
    world.sandbook(&["install", "cursor"]).exits(1).has("mcp.json");
    assert_eq!(world.read("home/.cursor/mcp.json"), "{\"mcpServers\": ");
}
