use crate::support::*;

#[test]
fn a_denied_tool_is_out_of_reach_under_every_spelling() {
    let world = World::new();
    world.set_servers(json!({"my-mock": world.mock(&[])}));
    for rule in ["my-mock.send-mail", "my_mock.send_mail", "*.send*"] {
        let mut agent = world.agent(&["--deny", rule]);
        for call in [
            "mcp_my_mock.send_mail('a')",
            "mcp_servers['my-mock']['send-mail']('a')",
            "runtime.call_tool('my_mock', 'send_mail', {'to': 'a'})",
            "runtime.call_tool_sync('my-mock', 'send-mail', {'to': 'a'}, raw=True)",
        ] {
            agent.error(call).has("--deny");
        }
    }
    assert_eq!(world.mock_saw("tools/call"), 0);
}

#[test]
fn calls_are_counted_for_each_cell() {
    let world = World::new();
    let mut agent = world.with_mock().agent(&["--max-calls", "3"]);
    agent.error("for _ in range(9): await mcp_mock.counter()").has("--max-calls");
    assert_eq!(agent.ok("mcp_mock.counter()"), "{'count': 4}");
}

#[test]
fn with_nobody_to_ask_the_call_is_refused() {
    let world = World::new();
    world.with_mock().agent(&["--ask", "mock.*"]).error("await mcp_mock.counter()").has("approv");
    assert_eq!(world.mock_saw("tools/call"), 0);
}

#[test]
fn a_client_that_can_ask_is_asked_and_waiting_costs_no_time() {
    let world = World::new();
    let mut command = world.with_mock().sandbook(&["--headless", "--ask", "mock.echo"]);
    let mut agent = Agent::spawn(&mut command).greet(json!({"elicitation": {}}));
    agent.ok("mcp_mock.counter()");
    for (action, is_allowed) in [("decline", false), ("accept", true)] {
        let arguments = json!({"code": "await mcp_mock.echo('the argument')", "timeout": 2});
        let cell = agent.send("tools/call", json!({"name": "run_python", "arguments": arguments}));
        let question = agent.receive(|message| message["method"] == "elicitation/create");
        question["params"]["message"].to_string().has("mock.echo").has("the argument");
        std::thread::sleep(std::time::Duration::from_millis(2200));
        let answer = json!({"action": action, "content": {"allow": true}});
        agent.write(json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}));
        let reply = agent.finish(cell);
        reply.text.lacks("timed out");
        assert_eq!(reply.is_error, !is_allowed, "{reply:?}");
    }
    assert_eq!(world.mock_saw("tools/call"), 2);
    let journal = files_under(&world.state()).into_iter().find(|file| file.ends_with("journal.jsonl")).unwrap();
    assert_eq!(std::fs::read_to_string(journal).unwrap().matches("{\"decided\"").count(), 2);
}

#[test]
fn when_a_cell_fails_its_other_prompts_are_withdrawn_and_the_reply_says_what_was_sent() {
    for code in [
        "await asyncio.gather(*(mcp_mock.echo(number=n) for n in range(4)))",
        "calls = [asyncio.ensure_future(mcp_mock.echo(number=n)) for n in range(4)]\nawait calls[1]",
    ] {
        let world = World::new();
        let mut command = world.with_mock().sandbook(&["--headless", "--ask", "mock.echo"]);
        let mut agent = Agent::spawn(&mut command).greet(json!({"elicitation": {}}));
        // A question that is withdrawn at once may never be sent.
        let cell =
            agent.begin(&format!("import time\ntry:\n    {}\nfinally:\n    time.sleep(1)", code.replace('\n', "; ")));
        let asks_for = |number| {
            move |message: &Value| {
                message["params"]["message"].as_str().is_some_and(|text| text.contains(&format!(":{number}}}")))
            }
        };
        let answer = |question: &Value, is_allowed| {
            let result = json!({"action": "accept", "content": {"allow": is_allowed}});
            json!({"jsonrpc": "2.0", "id": question["id"], "result": result})
        };
        let first = agent.receive(asks_for(0));
        agent.write(answer(&first, true));
        eventually("the first is sent", || world.mock_saw("tools/call") == 1);
        let second = agent.receive(asks_for(1));
        agent.write(answer(&second, false));
        agent.finish(cell).error().has("refused").has("were sent: mock.echo.").has("were not: mock.echo ×2");
        let third = agent.receive(asks_for(2));
        agent.receive(|message| {
            message["method"] == "notifications/cancelled" && message["params"]["requestId"] == third["id"]
        });
        agent.write(answer(&third, true));
        agent.ok("await asyncio.sleep(0.2)");
        assert_eq!(world.mock_saw("tools/call"), 1);
    }
}

#[test]
fn a_task_stays_under_the_rules_of_an_agent_that_has_left() {
    let world = World::new();
    let mut keeper = world.with_mock().agent(&["--session", "job"]);
    keeper.ok("go = asyncio.Event()");
    let mut strict = world.agent(&["--session", "job", "--deny", "mock.counter"]);
    strict.ok(
        "async def later():\n    await go.wait()\n    await mcp_mock.counter()\ntask = asyncio.create_task(later())",
    );
    drop(strict);
    keeper.ok("await asyncio.sleep(0.5)");
    let reply = keeper.call("run_python", json!({"code": "go.set()\nawait task"}));
    world.sandbook(&["stop"]).exits(0);
    reply.error().has("--deny 'mock.counter'");
    assert_eq!(world.mock_saw("tools/call"), 0);
}

#[test]
fn a_live_replay_keeps_the_rules_that_the_cell_ran_under() {
    let world = World::new();
    world.with_mock().agent(&["--deny", "mock.counter"]).error("await mcp_mock.counter()");
    world.sandbook(&["export", "--output", "a.ipynb"]).exits(0);
    world.sandbook(&["replay", "a.ipynb", "--live"]).exits(0);
    assert_eq!(world.mock_saw("tools/call"), 0);
}
