//! Tools that run as MCP tasks, and servers' skills.

use crate::support::*;

#[test]
fn a_task_of_the_official_sdk_is_waited_for_and_cancelled_with_its_cell() {
    let Some(modules) = provided("SANDBOOK_TEST_NODE_MODULES", "the TypeScript SDK") else { return };
    let world = World::new();
    let entry = json!({"command": "node", "args": [project("tests/servers/tasks.cjs")], "env": {"NODE_PATH": modules}});
    let mut agent = world.set_servers(json!({"t": entry})).agent(&[]);
    assert_eq!(agent.ok("print(mcp_t.brew('completed'))"), "it completed");
    agent.error("mcp_t.brew('failed')").has("it failed");
    agent.within(0.5, "mcp_t.brew('never')").error();
    eventually("the task is cancelled", || agent.ok("mcp_t.states()").contains("completed failed cancelled"));
}

#[test]
fn a_task_of_the_extension_takes_the_newer_protocol_and_asks_each_question_once() {
    for flags in [&["--declare"][..], &[]] {
        let world = World::new();
        let script = project("tests/servers/newer_tasks.py");
        let arguments = [&[script.to_str().unwrap()], flags].concat();
        let mut agent = world.set_servers(json!({"t": {"command": *PYTHON, "args": arguments}})).agent(&[]);
        agent.ok("mcp_t.brew(ending='asks')").has("['decline']");
        agent.error("mcp_t.brew(ending='failed')").has("no water");
    }
}

#[test]
fn skills_of_the_official_sdk_are_found_and_read() {
    let Some(python) = sdk_python() else { return };
    let world = World::new();
    let text = "---\nname: refunds\ndescription: >\n  Give a customer's money back\n---\nSee rules/limits.json.\n";
    world.write("skills/refunds/SKILL.md", text);
    world.write("skills/refunds/rules/limits.json", "[50]");
    world.write("skills/refunds/stamp.png", [0x89, 0xff]);
    let server = "import sys, pathlib\nfrom mcp.server.mcpserver import MCPServer\n\
        from mcp.extensions.skills.server import Skills\n\
        MCPServer('shop', extensions=[Skills(pathlib.Path(sys.argv[1]))]).run()";
    let entry = json!({"command": python, "args": [world.write("server.py", server), world.path("skills")]});
    let mut agent = world.set_servers(json!({"shop": entry})).agent(&[]);
    assert_eq!(agent.ok("print(mcp_shop.skill_refunds())"), text.trim());
    agent.ok("runtime.search_tool_docs('money back')").has("mcp_shop.skill_refunds(").has("skill://refunds/SKILL.md");
    agent
        .ok("repr(mcp_shop.skill_refunds('rules/limits.json')), mcp_shop.skill_refunds('stamp.png').data")
        .has("'[50]'")
        .has(r"\x89\xff");
    agent.ok("runtime.read_resource('shop', 'skill://refunds/SKILL.md').text").has("See rules");
    agent.error("mcp_shop.skill_refunds('../other/SKILL.md')").has("has no file");
}
