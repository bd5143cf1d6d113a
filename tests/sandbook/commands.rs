use crate::support::*;

#[test]
fn bad_usage_exits_2_and_names_the_cause() {
    let world = World::new();
    for (arguments, cause) in [
        (&["--no-such-flag"][..], "--no-such-flag"),
        (&["sevrers"], "servers"),
        (&["--headless", "--memory", "lots"], "--memory"),
        (&["--headless", "--timeout", "0"], "--timeout"),
        (&["--headless", "--sandbox", "none"], "native"),
        (&["install", "notepad"], "cursor"),
        (&[], "--headless"),
    ] {
        world.sandbook(arguments).exits(2).has(cause);
    }
}

#[test]
fn a_named_config_must_be_there_and_whole() {
    let world = World::new();
    world.sandbook(&["--headless", "--config", "absent.json"]).exits(1).has("absent.json");
    world.write("work/broken.json", "{\n\"mcpServers\": [");
    world.sandbook(&["--headless", "--config", "broken.json"]).exits(1).has("broken.json").has("line 2");
}

#[test]
fn run_takes_a_file_code_or_standard_input() {
    let world = World::new();
    let script = world.write("work/a script.py", "\u{feff}# mine\r\nprint('a' * 30_000)\r\n");
    assert_eq!(world.sandbook(&["run", "a script.py"]).exits(0).len(), 30_001);
    assert_eq!(world.sandbook(&["run", "-"]).stdin(std::fs::File::open(script).unwrap()).exits(0).len(), 30_001);
    world.sandbook(&["run", "-c", "1 / 0"]).exits(1).has("ZeroDivisionError");
    world.sandbook(&["run", "absent.py"]).exits(1).has("absent.py");
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let world = World::new();
    world.with_mock().write("home/.config/sandbook/config.toml", "\u{feff}# mine\r\nmax-calls = 1\r\n");
    let code = "made = 0\ntry:\n  while True: await mcp_mock.counter(); made += 1\nexcept Exception: print(made)";
    let run = || world.sandbook(&["run", "-c", code]);
    assert_eq!(run().exits(0), "1\n");
    assert_eq!(run().env("SANDBOOK_MAX_CALLS", "2").exits(0), "2\n");
    assert_eq!(run().env("SANDBOOK_MAX_CALLS", "2").args(["--max-calls", "3"]).exits(0), "3\n");
    world.write("home/.config/sandbook/config.toml", "max-cals = 1");
    run().exits(2).has("config.toml").has("max-calls");
}

#[test]
fn the_bridges_variables_are_read() {
    let world = World::new();
    let servers = world.write("elsewhere.json", json!({"mcpServers": {"mock": world.mock(&[])}}).to_string());
    let mut command = world.sandbook(&["run", "-c", "await mcp_mock.nap(600)"]);
    command.env("MCP_SERVERS_CONFIG", servers).env("MCP_BRIDGE_TIMEOUT", "1").exits(1).has("timed out");
}

#[test]
fn tools_are_listed_and_searched() {
    let world = World::new();
    world.with_mock().sandbook(&["tools"]).exits(0).has("nap(seconds: float)");
    assert_eq!(world.sandbook(&["tools", "send an email", "--json"]).json()[0]["tool"], "send-mail");
}

#[test]
fn doctor_fails_on_what_is_broken() {
    let world = World::new();
    world.with_mock().sandbook(&["doctor"]).exits(0).has("mock");
    world.set_servers(json!({"absent": {"command": "no-such-program"}}));
    world.sandbook(&["doctor"]).exits(1).has("no-such-program");
}

#[test]
fn completions_are_a_script_that_the_shell_takes() {
    let world = World::new();
    let script = world.write("completions", world.sandbook(&["completions", "bash"]).exits(0).has("--headless"));
    world.program("bash").arg(script).exits(0);
}

#[test]
fn the_demo_says_that_it_is_one_and_keeps_its_memory_apart() {
    let world = World::new();
    let mut agent = world.agent(&["--demo"]);
    let example = "for match in await mcp_sports.scoreboard(sport='epl'):
    weather = await mcp_weather.get_weather(city=match['venue'])
    print(match['home'], match['away'], weather['temp'])
save_memory('last_city', 'Seattle')";
    agent.ok(example).has("Arsenal").has("sample");
    assert_eq!(world.run("list_memories()"), "[]\n");
}

#[test]
fn a_missing_image_is_named() {
    let Some(world) = World::on(Sandbox::Docker) else { return };
    // A registry of the test's own, which hangs up on every request.
    let registry = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let image = format!("{}/absent:1", registry.local_addr().unwrap());
    std::thread::spawn(move || registry.incoming().for_each(drop));
    world.agent(&["--image", &image]).error("1").has(&image);
}
