//! The official clients, the reference servers and the conformance suite.

use crate::support::*;

const ERAS: [&str; 2] = ["legacy", "2026-07-28"];

fn node_modules() -> Option<String> {
    provided("SANDBOOK_TEST_NODE_MODULES", "the node_modules of tests/clients/package.json")
}

fn python_client(world: &World, python: &str, era: &str, code: &str, target: &[&str]) -> String {
    let mut command = world.program(python);
    command.arg(project("tests/clients/official.py")).args([era, code]).args(target).env("HTTP_API_KEY", KEY).exits(0)
}

#[test]
fn the_python_client_combines_two_real_servers_in_one_cell() {
    let Some((python, modules)) = sdk_python().zip(node_modules()) else { return };
    let world = World::new();
    let folder = world.path("work");
    world.program("git").arg("init").exits(0);
    world.set_servers(json!({
        "git": {"command": python, "args": ["-m", "mcp_server_git"]},
        "files": {"command": format!("{modules}/.bin/mcp-server-filesystem"), "args": [folder]},
    }));
    for era in ERAS {
        let code = format!(
            "await mcp_files.write_file(path={:?}, content='hello')\nprint(await mcp_git.git_status(repo_path={folder:?}))",
            folder.join(format!("{era}.txt"))
        );
        let target = [env!("CARGO_BIN_EXE_sandbook"), "--headless"];
        python_client(&world, &python, era, &code, &target).has("Untracked").has(&format!("{era}.txt"));
    }
}

#[test]
fn the_python_client_is_asked_for_approval_on_each_transport_in_each_era() {
    let Some(python) = sdk_python() else { return };
    let world = World::new();
    let service = Service::start(world.with_mock(), &["--ask", "mock.*"]);
    let url = format!("{}/mcp", service.url);
    for era in ERAS {
        for target in [&[url.as_str()][..], &[env!("CARGO_BIN_EXE_sandbook"), "--headless", "--ask", "mock.*"]] {
            let output = python_client(&world, &python, era, "await mcp_mock.blob(1) + await mcp_mock.blob(2)", target);
            assert_eq!(output.has("'xxx'").matches("asked:").count(), 2, "{output}");
        }
    }
}

#[test]
fn the_typescript_client_works() {
    let Some(modules) = node_modules() else { return };
    let world = World::new();
    let service = Service::start(&world, &[]);
    let mut node = world.program("node");
    node.arg(project("tests/clients/official.cjs")).args(["6 * 7", &format!("{}/mcp", service.url)]);
    assert_eq!(node.env("NODE_PATH", modules).env("HTTP_API_KEY", KEY).exits(0).trim(), "42");
}

/// The suite's other scenarios need its own example tools, prompts and resources.
#[test]
fn the_protocol_scenarios_of_the_conformance_suite_pass() {
    let Some(modules) = node_modules() else { return };
    let world = World::new();
    let service = Service::spawn(&world, world.sandbook(&["serve"]).env("DISABLE_AUTH", "true"));
    for scenario in [
        "server-initialize",
        "ping",
        "tools-list",
        "resources-list",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
    ] {
        let mut suite = world.program(format!("{modules}/.bin/conformance"));
        suite
            .args(["server", "--url", &format!("{}/mcp", service.url), "--scenario", scenario])
            .exits(0)
            .has(" 0 failed");
    }
}
