//! How a grant is asked for and reaches a session. Hosts stand in for all kinds.

use crate::support::*;

const ASK: &str = "await runtime.allow('host', 'a.example')";

fn asking(world: &World, flags: &[&str]) -> Agent {
    Agent::spawn(world.sandbook(&["--headless"]).args(flags)).greet(json!({"elicitation": {}}))
}

/// Gives the question's text.
fn answer(agent: &mut Agent, result: Value) -> String {
    let question = agent.receive(|message| message["method"] == "elicitation/create");
    agent.write(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}));
    question["params"]["message"].to_string()
}

#[test]
fn the_quoted_command_works_in_a_shell_and_reaches_the_running_session() {
    let world = World::new();
    let mut agent = world.agent(&["--state-dir", world.path("it's $HOME").to_str().unwrap()]);
    let ask = "await runtime.allow('host', '*.example:*')";
    let refusal = agent.error(ask);
    let command = refusal.split('`').nth(1).unwrap().replacen("sandbook", env!("CARGO_BIN_EXE_sandbook"), 1);
    world.write("work/a.example:1", "a glob would find this");
    world.program("sh").args(["-c", &command]).exits(0);
    agent.ok(ask);
    agent.ok("print(runtime.capability_summary())").has("host *.example:*");
    world.program("sh").args(["-c", &command.replacen(" allow ", " revoke ", 1)]).exits(0);
    agent.error(ask);
    let journal = files_under(&world.path("it's $HOME")).into_iter().find(|file| file.ends_with("journal.jsonl"));
    let journal = std::fs::read_to_string(journal.unwrap()).unwrap();
    journal.has(r#"{"grant":{"host":"*.example:*"},"scope":"workspace"}"#).has(r#"{"granted":{"held":[]}}"#);
}

#[test]
fn the_client_is_asked_at_the_moment_of_need_and_the_wait_costs_no_time() {
    let world = World::new();
    let web = Web::http(&world);
    let mut agent = asking(&world, &[]);
    agent.ok("import urllib.request");
    let cell = agent.begin(&web.get("/"));
    answer(&mut agent, json!({"action": "decline"})).has(&web.address);
    agent.finish(cell).error().has("refused by the user");
    assert_eq!(web.saw(), "");

    let arguments = json!({"code": web.get("/"), "timeout": 3});
    let cell = agent.send("tools/call", json!({"name": "run_python", "arguments": arguments}));
    std::thread::sleep(std::time::Duration::from_millis(3500));
    answer(&mut agent, json!({"action": "accept", "content": {"allow": true}}));
    agent.finish(cell).ok().has("pong");
    agent.ok(&web.get("/")).has("pong");
    world.sandbook(&["run", "-c", &web.get("/")]).exits(1);

    world.sandbook(&["revoke", "host", &web.address]).exits(1);
    let cell = agent.begin(&web.get("/"));
    answer(&mut agent, json!({"action": "accept", "content": {"allow": true, "remember": true}}));
    agent.finish(cell).ok();
    world.run(&web.get("/")).has("pong");
}

#[test]
fn allowing_in_a_shell_answers_an_open_question() {
    let world = World::new();
    let mut agent = asking(&world, &[]);
    let cell = agent.begin(ASK);
    agent.receive(|message| message["method"] == "elicitation/create");
    world.sandbook(&["allow", "host", "a.example"]).exits(0);
    agent.finish(cell).ok();
}

#[test]
fn a_library_that_stops_waiting_is_told_to_ask_first() {
    let world = World::new();
    let web = Web::http(&world);
    let code = format!("import urllib.request\nurllib.request.urlopen('{}', timeout=2)", web.url);
    asking(&world, &[]).error(&code).has(&format!(r#"runtime.allow("host", "{}")"#, web.address));
}

#[test]
fn the_person_answers_on_the_screen() {
    let world = World::new();
    let Some(screen) = Terminal::open(&world, "") else { return };
    screen.runs("print(6 * 7)").shows("42");
    let mut agent = world.agent(&[]);
    let cell = agent.begin(ASK);
    screen.shows("exchange data with a.example").answers("M-a");
    agent.finish(cell).ok();
    world.sandbook(&["allow"]).exits(0).has("host a.example");
}

#[test]
fn the_service_has_only_the_grants_of_its_settings() {
    let world = World::new();
    world.sandbook(&["allow", "host", "a.example"]).exits(0);
    let service = Service::start(&world, &["--allow-host", "b.example"]);
    service.call("run_python", json!({"code": ASK})).error().has("sandbook serve --allow-host a.example");
    service.ok("/mcp", &ASK.replace("a.example", "b.example"));
}

#[test]
fn the_service_gains_no_grant_by_joining_a_session() {
    let world = World::new();
    let mut agent = world.agent(&["--session", "shared"]);
    agent.ok("x = 41");
    let service = Service::start(&world, &[]);
    assert_eq!(service.ok("/mcp/shared", "x + 1"), "42");
    world.sandbook(&["allow", "host", "a.example"]).exits(0);
    Reply::of(&service.cell("/mcp/shared", "x = 0").1).error().has("sandbook serve --allow-host a.example");
    assert_eq!(agent.ok("x"), "41");
    world.sandbook(&["stop"]).exits(0);
}

#[test]
fn a_process_never_joins_a_session_that_would_ignore_its_grants() {
    let world = World::new();
    let mut first = world.agent(&["--session", "shared", "--allow-host", "a.example"]);
    first.ok(ASK);
    let run = |flags: &[&str], code| world.sandbook(&["run", "--session", "shared", "-c", ASK]).args(flags).exits(code);
    run(&["--allow-host", "A.example"], 0);
    run(&["--allow-host", "b.example"], 1).has("allow-host");
    run(&["--files", "none"], 1).has("files");
    world.sandbook(&["stop"]).exits(0);
}

#[test]
fn what_cannot_be_granted_is_not_asked() {
    let world = World::new();
    world.sandbook(&["allow", "files", "write"]).exits(0);
    let mut agent = asking(&world, &["--files", "none"]);
    agent.error("await runtime.allow('files', 'read')").has("--files none");
    agent.error("await runtime.allow('network', 'all')").has("the kinds of grant are files");
    agent.error("runtime.allow_sync('host', 'a`b`')").has("HOST:PORT");
    asking(&world, &["--workspace", "~"]).error("await runtime.allow('files')").has("home folder");
}

#[test]
fn a_script_hears_of_a_refusal_that_its_code_swallowed() {
    let world = World::new();
    let web = Web::http(&world);
    let code = format!("import urllib.request\ntry: urllib.request.urlopen('{}')\nexcept OSError: pass", web.url);
    world.run(&code).has("sandbook allow host");
}

#[test]
fn a_damaged_store_grants_nothing_and_says_so() {
    let world = World::new();
    world.sandbook(&["allow", "host", "a.example"]).exits(0);
    let mut agent = world.agent(&[]);
    agent.ok(ASK);
    let store = files_under(&world.state()).into_iter().find(|file| file.ends_with("grants.json")).unwrap();
    std::fs::write(store, "{").unwrap();
    agent.error(ASK).has("grants.json");
}
