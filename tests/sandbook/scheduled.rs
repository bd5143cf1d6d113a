//! `sandbook run NOTEBOOK.ipynb`, and jobs as cron starts them.

use crate::support::*;

/// Each cell is a tag, which may be empty, and its code. All have an old output.
fn write_notebook(world: &World, cells: &[(&str, &str)]) {
    let old = json!([{"output_type": "stream", "name": "stdout", "text": "stale"}]);
    let cell = |(tag, source): &(&str, &str)| json!({"cell_type": "code", "metadata": {"tags": [tag]}, "source": source, "outputs": old, "execution_count": 9});
    let cells: Vec<_> = cells.iter().map(cell).collect();
    world.write(
        "work/job.ipynb",
        json!({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}).to_string(),
    );
}

fn run(world: &World, flags: &[&str], status: i32) -> String {
    world.sandbook(&["run", "job.ipynb"]).args(flags).exits(status)
}

fn written_cells(world: &World) -> Vec<Value> {
    serde_json::from_str::<Value>(&world.read("work/out.ipynb")).unwrap()["cells"].as_array().unwrap().clone()
}

#[test]
fn parameters_follow_papermill_and_the_output_replays() {
    let world = World::new();
    world.with_mock();
    write_notebook(
        &world,
        &[("", "n = 0"), ("parameters", "n = a = b = c = 1"), ("", "print([n, a, b, c], mcp_mock.counter()['count'])")],
    );
    let before = world.read("work/job.ipynb");
    let flags = [
        "-p",
        "n",
        "-7",
        "-p",
        "a",
        "007",
        "-p",
        "b",
        r#"{"k": [true, null]}"#,
        "-p",
        "c",
        "it's \"x\"\n",
        "-o",
        "out.ipynb",
    ];
    assert_eq!(run(&world, &flags, 0), "[-7, '007', {'k': [True, None]}, 'it\\'s \"x\"\\n'] 1\n");
    assert_eq!(written_cells(&world)[2]["metadata"]["tags"], json!(["injected-parameters"]));
    assert_eq!(world.read("work/job.ipynb"), before);
    world.sandbook(&["replay", "out.ipynb"]).exits(0).has("4 cells replayed");

    world.sandbook(&["run", "out.ipynb", "-p", "n", "2", "-o", "out.ipynb"]).exits(0).has("[2, 1, 1, 1]");
    assert_eq!(written_cells(&world).len(), 4);
    write_notebook(&world, &[("", "print(n)")]);
    assert_eq!(run(&world, &["-p", "n", "1.5"], 0), "1.5\n");
    write_notebook(&world, &[("", "print([is_dry, limit])")]);
    run(&world, &["-p", "is_dry", "False", "-p", "limit", "None"], 0).has("[False, None]").lacks("warning");
    run(&world, &["-p", "is_dry", "1", "-p", "limit", "1", "-p", "limt", "2"], 0).has("the parameter limt");
}

#[test]
fn a_notebook_keeps_the_images_that_a_reply_has_no_room_for() {
    let world = World::new();
    let code = "import base64
dot = base64.b64decode('R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7')
display(*[dot] * 25)";
    write_notebook(&world, &[("", code)]);
    assert_eq!(run(&world, &["--output", "out.ipynb"], 0), "");
    assert_eq!(world.read("work/out.ipynb").matches("\"image/").count(), 25);
    let reply = world.agent(&[]).call("run_python", json!({"code": code}));
    let images = reply.result["content"].as_array().unwrap().iter().filter(|block| block["type"] == "image");
    assert_eq!((images.count(), reply.text.matches("not shown").count()), (20, 5));
}

#[test]
fn a_job_stops_at_a_failure_or_an_exit_and_is_written_without_old_outputs() {
    let world = World::new();
    for (ending, status, error) in
        [("{}['k']", 1, "KeyError"), ("raise SystemExit(3)", 1, "SystemExit"), ("raise SystemExit(0)", 0, "")]
    {
        write_notebook(
            &world,
            &[("raises-exception", "1 / 0"), ("skip-execution", "1 / 0"), ("", ending), ("", "print('went on')")],
        );
        run(&world, &["--output", "out.ipynb"], status).has(error).lacks("went on");
        let cells = written_cells(&world);
        assert_eq!(cells[2]["outputs"][0]["ename"].as_str().unwrap_or_default(), error);
        assert_eq!((&cells[3]["outputs"], &cells[3]["execution_count"]), (&json!([]), &Value::Null));
    }
}

#[test]
fn bad_input_is_named_before_anything_runs() {
    let world = World::new();
    write_notebook(&world, &[("", "print('it' + ' ran')")]);
    run(&world, &["-p", "city", "--output", "out.ipynb"], 2).has("\"city\" has no value");
    run(&world, &["-p", "a-b", "1"], 2).has("a-b");
    run(&world, &["--output", "absent/out.ipynb"], 1).has("absent/out.ipynb").lacks("it ran");
    world.write("work/job.ipynb", "{\"cells\": [");
    run(&world, &["--output", "out.ipynb"], 1).has("job.ipynb");
    assert!(!world.path("work/out.ipynb").exists());
}

#[test]
fn a_job_that_is_terminated_is_written_whole() {
    let world = World::new();
    write_notebook(&world, &[("", "print('begun')\nimport time\ntime.sleep(600)"), ("", "1")]);
    let log = std::fs::File::create(world.path("log")).unwrap();
    let mut job = Process(world.sandbook(&["run", "job.ipynb", "-o", "out.ipynb"]).stdout(log).spawn().unwrap());
    eventually("it had begun", || world.read("log").contains("begun"));
    assert_eq!(job.signal(nix::sys::signal::Signal::SIGTERM).code(), Some(130));
    assert_eq!(written_cells(&world)[0]["outputs"][1]["ename"], "Cancelled");
}

#[test]
fn under_cron_the_working_folder_is_named_as_the_cause() {
    let world = World::new();
    world.write("work/città.txt", "caffè");
    let script = world.write("work/jobs/job.py", "print(open('città.txt').read())");
    world.sandbook(&["allow", "files", "read"]).exits(0);
    let cron = || {
        let mut command = world.sandbook(&["run", script.to_str().unwrap()]);
        command
            .env_remove("LANG")
            .env_remove("SANDBOOK_PYTHON")
            .env("PATH", "/usr/bin:/bin")
            .current_dir(world.path("home"));
        command
    };
    let workspace = world.path("work").display().to_string();
    cron().exits(1).has("working folder").has(&format!("--workspace {workspace}"));
    assert_eq!(cron().args(["--workspace", &workspace]).exits(0), "caffè\n");
    world.write("work/jobs/job.py", "1 / 0");
    cron().exits(1).lacks("working folder");
}

#[test]
fn under_cron_a_server_is_found_on_the_last_sessions_path() {
    let world = World::new();
    std::fs::create_dir(world.path("home/bin")).unwrap();
    std::os::unix::fs::symlink(&*PYTHON, world.path("home/bin/own-python")).unwrap();
    let mut server = world.mock(&[]);
    server["command"] = "own-python".into();
    world.set_servers(json!({"mock": server}));
    let run = |path: &str, status| world.sandbook(&["run", "-c", "mcp_mock.counter()"]).env("PATH", path).exits(status);
    run("/usr/bin:/bin", 1).has("own-python");
    run(&format!("{}:/usr/bin:/bin", world.path("home/bin").display()), 0);
    run("/usr/bin:/bin", 0).has("count");
}

#[test]
fn a_saved_tool_is_found_among_the_servers_tools() {
    let world = World::new();
    let mut agent = world.with_mock().agent(&[]);
    agent.ok("runtime.search_tool_docs('unpaid invoices')").lacks("overdue");
    world.run("def helper(): 'Not this'\n@save_tool\ndef overdue(days=30):\n    'List unpaid invoices'\n    return helper() or days");
    let hit = agent.ok("print(runtime.search_tool_docs('which invoice is unpaid')[0])");
    hit.has("'signature': 'overdue(days=30)'").has("'description': 'List unpaid invoices'");
    assert_eq!(agent.ok("overdue()"), "30");
    agent.ok("runtime.search_tool_docs('send an email')[0]['tool']").has("send-mail");
    world.sandbook(&["tools", "unpaid"]).exits(0).has("overdue(days=30)");
}

#[test]
fn a_stored_path_is_read() {
    let world = World::new();
    let workspace = crate::formats::digest(world.path("work").to_str().unwrap());
    let file = format!("home/.local/state/sandbook/workspaces/{workspace}/path.json");
    world.write(&file, legible(project("tests/formats/3/path.json")));
    world.sandbook(&["run", "-c", "1"]).env("PATH", "/bin").exits(0);
    world.read(&file).has(r#"["/opt/sample/bin","/usr/bin","/bin"]"#);
}
