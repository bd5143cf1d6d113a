//! `run_python`, on every sandbox.

use crate::support::*;

on_each_sandbox!(
    variables_last_and_the_last_value_shows,
    output_keeps_its_order_whoever_writes_it,
    long_output_is_cut_and_can_be_read_on,
    errors_show_the_cells_frames_only,
    a_timeout_interrupts_and_keeps_variables,
    cancelling_interrupts_the_cell_and_its_calls,
    simultaneous_cells_get_their_own_output,
    cells_behave_like_a_script,
    nothing_a_cell_does_to_its_streams_ends_the_session,
    images_reach_the_agent,
    cells_are_taken_as_models_write_them,
    a_cell_that_uses_up_its_descriptors_is_reported,
);

fn variables_last_and_the_last_value_shows(world: &World) {
    let mut agent = world.agent(&[]);
    assert_eq!(agent.ok("x = 20"), "(no output)");
    assert_eq!(agent.ok("print('é漢')\nx + 22"), "é漢\n42");
    assert_eq!(agent.ok("x;"), "(no output)");
    assert_eq!(agent.ok("__name__"), "'__main__'");
}

fn output_keeps_its_order_whoever_writes_it(world: &World) {
    let code = "import os, subprocess, sys
print('one'); os.write(1, b'two\\n'); print('three', file=sys.stderr)
subprocess.run(['echo', 'four']); print('five', end=''); os.write(2, b'six')";
    world.agent(&[]).ok(code).has("one\ntwo\nthree\nfour\nfivesix");
}

fn long_output_is_cut_and_can_be_read_on(world: &World) {
    let mut agent = world.agent(&[]);
    let reply = agent.ok("for i in range(50_000): print(f'{i:09}')");
    reply.has("000000000\n").has("000049999").has("runtime.output(1").lacks("000025000");
    assert!(reply.len() < 20_500);
    assert_eq!(agent.ok("print(runtime.output(1, start=250_000, limit=9))"), "000025000");
}

fn errors_show_the_cells_frames_only(world: &World) {
    let mut agent = world.agent(&[]);
    agent.ok("def half(n):\n    return n / 0");
    let reply = agent.error("kept = 1\nprint('so far')\nhalf(3)");
    reply.has("so far").has("return n / 0").has("half(3)").has("ZeroDivisionError").lacks("sandbook_kernel");
    agent.error("def (").has("SyntaxError");
    agent.error("import sys; sys.exit(4)").has("SystemExit: 4").has("The variables are kept");
    agent.error("input()").has("EOFError");
    assert_eq!(agent.ok("kept"), "1");
}

fn a_timeout_interrupts_and_keeps_variables(world: &World) {
    let mut agent = world.agent(&[]);
    agent.ok("import asyncio, time");
    for (number, stuck) in ["while True: pass", "time.sleep(600)", "await asyncio.sleep(600)"].iter().enumerate() {
        let code = format!("mark = {number}\nprint('begun')\n{stuck}");
        let reply = agent.call("run_python", json!({"code": code, "timeout": "0.5"})).error();
        reply.has("begun").has("timed out").has("variables are kept");
        assert_eq!(agent.ok("mark"), number.to_string());
    }
}

fn cancelling_interrupts_the_cell_and_its_calls(world: &World) {
    let mut agent = world.with_mock().agent(&[]);
    let cell = agent.begin("mark = 7\nawait mcp_mock.nap(600)");
    eventually("the call arrived", || world.mock_saw("tools/call") == 1);
    agent.cancel(cell);
    assert_eq!(agent.ok("mark"), "7");
    eventually("the call was cancelled upstream", || world.mock_saw("notifications/cancelled") == 1);
}

fn simultaneous_cells_get_their_own_output(world: &World) {
    let mut agent = world.agent(&[]);
    let cells: Vec<_> = (0..30).map(|number| agent.begin(&format!("print({number} * 3)"))).collect();
    for (number, cell) in cells.into_iter().enumerate() {
        assert_eq!(agent.finish(cell).ok(), (number * 3).to_string());
    }
}

fn cells_behave_like_a_script(world: &World) {
    let mut agent = world.agent(&[]);
    agent.ok("import asyncio, multiprocessing, pickle, threading
class Point: x = 3
def square(n): return n * n
async def later(): return 'later'");
    assert_eq!(agent.ok("pickle.loads(pickle.dumps(Point())).x"), "3");
    assert_eq!(agent.ok("with multiprocessing.Pool(2) as pool: print(pool.map(square, [2, 3]))"), "[4, 9]");
    assert_eq!(agent.ok("t = threading.Thread(target=print, args=['aside']); t.start(); t.join()"), "aside");
    assert_eq!(agent.ok("asyncio.run(later())"), "'later'");
    agent.error("await later()\nasyncio.run(later())").has("await");
    agent.ok("gate = asyncio.Event()\ntask = asyncio.ensure_future(gate.wait())\nawait asyncio.sleep(0)");
    assert_eq!(agent.ok("gate.set()\nawait task"), "True");
}

fn nothing_a_cell_does_to_its_streams_ends_the_session(world: &World) {
    let mut agent = world.agent(&[]);
    agent.ok("import os, sys\nkept = 'still here'");
    for code in [
        "sys.stdout.close()",
        "os.close(0); os.close(1); os.close(2)",
        "sys.stdout = sys.stderr = None",
        "os.write(1, bytes(range(256)))",
        "print('{\"jsonrpc\": \"2.0\", \"id\": 1, \"result\": {}}')",
        "os.fork()",
    ] {
        agent.call("run_python", json!({"code": code}));
        assert_eq!(agent.ok("print(kept)"), "still here", "after {code}");
    }
}

fn images_reach_the_agent(world: &World) {
    use base64::Engine;
    let mut agent = world.agent(&[]);
    agent.ok("import struct, zlib
def chunk(kind, data): return struct.pack('>I', len(data)) + kind + data + struct.pack('>I', zlib.crc32(kind + data))
class Picture:
    def __init__(self, width): self.width = width
    def _repr_png_(self):
        header = chunk(b'IHDR', struct.pack('>IIBBBBB', self.width, 9, 8, 0, 0, 0, 0))
        pixels = chunk(b'IDAT', zlib.compress(bytes(self.width + 1) * 9))
        return b'\\x89PNG\\r\\n\\x1a\\n' + header + pixels + chunk(b'IEND', b'')");
    for (made, sent) in [(20, 20), (9000, 8000)] {
        let reply = agent.call("run_python", json!({"code": format!("display(Picture({made}))")}));
        let block = reply.result["content"].as_array().unwrap().iter().find(|block| block["type"] == "image").unwrap();
        let bytes = base64::prelude::BASE64_STANDARD.decode(block["data"].as_str().unwrap()).unwrap();
        assert_eq!(image::load_from_memory(&bytes).unwrap().width(), sent);
    }
}

fn cells_are_taken_as_models_write_them(world: &World) {
    let mut agent = world.with_mock().agent(&[]);
    // Files with the names of modules that the kernel has yet to import.
    agent.ok("for name in ('ast', 'shlex', 'traceback'): open(name + '.py', 'w').write('1 / 0')");
    agent.ok("%%writefile helpers.py\nFACTOR = 7");
    let code = "```python
    import helpers
    words = !echo a b
    rows = await asyncio.gather(mcp_mock.echo(number=6))
    !echo {words.s} $USER
    return rows[0]['number'] * helpers.FACTOR, mcp_mock.blob(1) in {'x'}
```";
    assert_eq!(agent.ok(code), "a b sandbox\n(42, True)");
    agent.error("%restart now").has("takes no arguments");
    agent.within(0.5, "!sleep 600").error().has("!sleep 600").has("timed out").has("variables are kept");
}

fn a_cell_that_uses_up_its_descriptors_is_reported(world: &World) {
    let mut agent = world.agent(&[]);
    let code = "import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))\nfiles = []";
    let fill = "while True: files.append(open('/dev/null'))";
    agent.error(&format!("{code}\n{fill}")).has(fill).has("Too many open files").has("variables are kept");
    assert_eq!(agent.ok("await asyncio.sleep(0, len(files) > 30)"), "True");
    agent.error(fill).has("Too many open files");
    agent.error("import os; os._exit(1)").has("rolled back to before this cell");
    assert_eq!(agent.ok("files.clear()\n!echo freed"), "freed");
}

/// The unit tests in `tests/kernel`.
mod python_modules {
    use crate::support::*;

    #[test]
    fn native() {
        let world = World::new();
        world.program(&*PYTHON).args(["-B", "-m", "unittest", "discover", "-s"]).arg(project("tests/kernel")).exits(0);
    }
}

#[test]
fn the_tool_list_and_instructions_fit_in_1200_bytes() {
    let world = World::new();
    world.set_servers((0..50).map(|n| (format!("server-{n}"), world.mock(&["--label", &n.to_string()]))).collect());
    let mut agent = Agent::spawn(&mut world.sandbook(&["--headless"]));
    let info = json!({"name": "test", "version": "1"});
    let hello =
        agent.request("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info}));
    let tools = agent.request("tools/list", json!({}))["result"]["tools"].to_string();
    let all = tools + hello["result"]["instructions"].as_str().unwrap_or_default();
    assert!(all.has("search_tool_docs").has("query_tool_docs").has("server-0, ").len() <= 1200, "{}", all.len());
    assert_eq!(world.mock_saw("start"), 0);
}

#[test]
fn the_era_without_a_handshake_works() {
    let world = World::new();
    let mut agent = Agent::spawn(&mut world.sandbook(&["--headless"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    agent.request("server/discover", json!({"_meta": meta})).to_string().has("2026-07-28");
    let call = json!({"name": "run_python", "arguments": {"code": "6 * 7"}, "_meta": meta});
    let reply = Reply::of(&agent.request("tools/call", call));
    assert!(reply.result.get("structuredContent").is_none());
    assert_eq!(reply.ok(), "42");
}

#[test]
fn a_silent_cell_sends_progress() {
    let world = World::new();
    let mut agent = world.agent(&[]);
    let arguments = json!({"code": "import time; time.sleep(600)"});
    agent.send("tools/call", json!({"name": "run_python", "arguments": arguments, "_meta": {"progressToken": "p"}}));
    assert_eq!(agent.receive(|message| message["method"] == "notifications/progress")["params"]["progressToken"], "p");
}

#[test]
fn bad_requests_are_named_and_the_session_goes_on() {
    let world = World::new();
    let mut agent = world.agent(&[]);
    agent.write("{ not json");
    agent.call("run_python", json!({})).error().has("code");
    agent.call("run_python", json!({"code": 5})).error().has("code");
    agent.call("run_python", json!({"code": "1", "timeout": "soon"})).error().has("timeout");
    agent.error(&"#".repeat(5 << 20)).has("limit");
    agent.request("tools/call", json!({"name": "run_pyhton"})).to_string().has("run_python");
    assert_eq!(agent.call("run_python", json!({"code": "1", "servers": ["any"]})).ok(), "1");
}

#[test]
fn a_virtual_environment_brings_tables_and_figures() {
    let Some(python) = sdk_python() else { return };
    let world = World::new();
    let mut agent = world.agent(&["--python", &python]);
    agent.ok("import pandas\npandas.DataFrame({'city': ['Oslo'], 'temp': [3]})").has("Oslo");
    let plot = agent.call("run_python", json!({"code": "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]);"}));
    plot.result.to_string().has("image/png");
    for wide in ["wide", "print(wide)", "display(wide)"] {
        let code = format!("wide = pandas.DataFrame({{f'column{{n}}': [n] for n in range(70)}})\n{wide}");
        let table = agent.ok(&code);
        assert_eq!((table.matches("column").count(), table.lines().count()), (70, 2), "{table}");
    }
    let images = |reply: Reply| reply.result.to_string().matches("image/png").count();
    for (code, count) in [
        ("plt.figure(figsize=(9, 3))\nwide.iloc[:, :2].plot()", 1),
        ("plt.plot([1])\nplt.show()\nplt.tight_layout()", 1),
        ("plt.subplots(2)\ndisplay(plt.figure())", 0),
        ("plt.figure().suptitle('words')", 1),
        ("plt.axes().set_xlabel('words')", 1),
        ("plt.axes().set_xlim(0, 9)", 1),
    ] {
        assert_eq!(images(agent.call("run_python", json!({"code": code}))), count, "{code}");
    }
    agent.error("open(pandas.__file__, 'a')").has("Error");
}
