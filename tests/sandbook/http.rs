use nix::sys::signal::SIGTERM;

use crate::support::*;

const LIST: &str = r#"{"command": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}}"#;

#[test]
fn the_service_is_closed_by_default() {
    let world = World::new();
    let service = Service::spawn(&world, world.sandbook(&["serve"]).env("HTTP_API_KEY", "").env("RUST_LOG", "debug"));
    assert_eq!(service.send("GET", "/health", &[("Authorization", "")], "").0, 200);
    for route in ["/api/v1", "/mcp", "/mcp/named", "/api/v1/containers/any/logs"] {
        for wrong in ["", "Bearer", "Bearer wrong"] {
            let (status, body) = service.send("POST", route, &[("Authorization", wrong)], LIST);
            assert_eq!((status, body.contains("key")), (401, true), "{route} {body}");
        }
    }
    assert_eq!(service.open("POST", "/mcp", &[("Authorization", "")], LIST).headers()["connection"], "close");
    let stored: Value = serde_json::from_slice(&std::fs::read(world.state().join("http-key.json")).unwrap()).unwrap();
    let key = stored["data"].as_str().unwrap();
    assert_eq!(service.send("POST", "/api/v1", &[("Authorization", &format!("Bearer {key}"))], LIST).0, 200);
    assert_eq!(world.read("service.log").matches(key).count(), 1, "it is shown at the start and never logged");
}

#[test]
fn without_a_key_foreign_hosts_and_origins_are_refused() {
    let world = World::new();
    let service = Service::spawn(&world, world.sandbook(&["serve"]).env("DISABLE_AUTH", "true"));
    let status = |header| service.send("POST", "/api/v1", &[("Authorization", ""), header], LIST).0;
    assert_eq!(status(("Origin", "http://localhost:8080")), 200);
    assert_eq!(status(("Origin", "http://localhost.example")), 403);
    assert_eq!(status(("Host", "rebound.example")), 403);
    drop(service);
    let keyed = Service::spawn(&world, world.sandbook(&["serve"]).env("DISABLE_AUTH", "true").env("HTTP_API_KEY", KEY));
    assert_eq!(keyed.send("POST", "/api/v1", &[("Authorization", "")], LIST).0, 401);
}

#[test]
fn bad_bodies_say_why() {
    let world = World::new();
    let service = Service::start(&world, &[]);
    for (body, cause) in [("{", "JSON"), ("{}", "command"), (r#"{"command": "{"}"#, "JSON")] {
        let (status, answer) = service.send("POST", "/api/v1", &[], body);
        assert_eq!((status, answer.contains(cause)), (400, true), "{answer}");
    }
    let expect = [("Expect", "100-continue")];
    assert_eq!(service.send("POST", "/api/v1", &expect, &" ".repeat(17 << 20)).0, 413);
    assert_eq!(service.request("no/such", json!({}))["error"]["code"], -32601);
}

#[test]
fn the_older_answer_is_a_string() {
    let world = World::new();
    let answer = Service::start(&world, &["--result-as-string"]).request("tools/list", json!({}));
    let inner: Value = serde_json::from_str(answer["result"].as_str().unwrap()).unwrap();
    assert_eq!(inner["result"]["tools"].as_array().unwrap().len(), 8);
}

#[test]
fn named_sessions_are_apart_capped_and_reaped() {
    let world = World::new();
    let service = Service::start(&world, &["--max-sessions", "2", "--idle-timeout", "8"]);
    service.call("run_python", json!({"code": "who = 'default'"})).ok();
    service.ok("/mcp/a", "who = 'a'");
    assert_eq!(service.ok("/mcp/b", "'who' in dir()"), "False");
    assert_eq!([service.ok("/mcp", "who"), service.ok("/mcp/a", "who")], ["'default'", "'a'"]);
    service.cell("/mcp/c", "1").1.to_string().has("--max-sessions");
    eventually("an idle session made room", || service.cell("/mcp/c", "1").1["result"]["isError"] == false);
}

#[test]
fn clients_at_once_get_their_own_output() {
    let world = World::new();
    let service = Service::start(&world, &[]);
    std::thread::scope(|scope| {
        for client in 0..8 {
            let (service, route) = (&service, format!("/mcp/client-{client}"));
            scope.spawn(move || {
                service.ok(&route, &format!("me = {client}"));
                (0..5).for_each(|n| assert_eq!(service.ok(&route, &format!("me, {n}")), format!("({client}, {n})")));
            });
        }
    });
}

#[test]
fn sigterm_ends_the_service_cleanly() {
    let world = World::new();
    let mut service = Service::start(&world, &[]);
    service.ok(
        "/mcp",
        &format!("import subprocess\nsubprocess.Popen(['sh', '-c', 'sleep 600; true', {:?}])", world.marker()),
    );
    assert!(is_running(&world.marker()));
    assert!(service.process.signal(SIGTERM).success());
    eventually("the sandbox had ended", || !is_running(&world.marker()));
}

/// Each `sh` block with curl in it is run, and must print what its `# →` lines say.
#[test]
fn the_curl_examples_in_the_docs_work() {
    let Some(_) = installed("curl") else { return };
    let world = World::new();
    let service = Service::start(&world, &[]);
    let pages = files_under(&project("docs")).into_iter().chain([project("README.md")]);
    let mut examples = 0;
    for page in pages.map(|page| std::fs::read_to_string(page).unwrap()) {
        let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        for block in blocks.filter(|block| block.contains("curl ")) {
            let script = block.replace("localhost:3000", service.url.trim_start_matches("http://"));
            let output = world.program("sh").args(["-ec", &script]).env("HTTP_API_KEY", KEY).exits(0);
            for expected in block.has("# → ").lines().filter_map(|line| line.strip_prefix("# → ")) {
                for part in expected.split('…') {
                    output.has(part.trim());
                }
            }
            examples += 1;
        }
    }
    assert!(examples >= 4);
}
