//! `sandbook run FILE` as a script runner.

use std::process::Output;

use crate::named::Stopper;
use crate::support::*;

/// Runs a line of bash, in which `run` runs this script.
fn shell(world: &World, script: &str, line: &str) -> Output {
    world.write("work/job.py", script);
    let line = format!("run() {{ \"$0\" run job.py \"$@\"; }}; {line}");
    world.program("bash").args(["-o", "pipefail", "-c", &line, env!("CARGO_BIN_EXE_sandbook")]).output().unwrap()
}

#[track_caller]
fn expect(output: Output, status: i32, stdout: &str, stderr: &str) {
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!((output.status.code(), texts), (Some(status), [stdout, stderr].map(String::from)));
}

fn arguments_streams_and_status_are_the_scripts_own(world: &World) {
    let script = "import subprocess, sys\nprint(sys.argv, __file__[-11:], __name__)\n\
        subprocess.run('sort; echo aside >&2', shell=True)\nsys.exit(3)";
    let expected = "['job.py', '-p', 'a b', '\\udcff'] work/job.py __main__\na\nb\n";
    expect(shell(world, script, "printf 'b\\na\\n' | run -- -p 'a b' $'\\xff'"), 3, expected, "aside\n");
}
on_each_sandbox!(arguments_streams_and_status_are_the_scripts_own);

#[test]
fn it_ends_as_python_does() {
    let world = World::new();
    expect(shell(&world, "import sys\nsys.exit('no input')", "run"), 1, "", "no input\n");
    expect(shell(&world, "import os\nos.write(2, b'last')\nos._exit(4)", "run"), 4, "", "last");
    expect(shell(&world, "import sys\nsys.stdout.write('no value')", "run"), 0, "no value", "");
    expect(
        shell(&world, "import sys\nfor n in range(4): print(n, file=[sys.stdout, sys.stderr][n % 2])", "run 2>&1"),
        0,
        "0\n1\n2\n3\n",
        "",
    );
    let finds_loop = "import asyncio\ntry: asyncio.get_running_loop()\nexcept RuntimeError: print('no loop')";
    expect(shell(&world, finds_loop, "run"), 0, "no loop\n", "");
    expect(shell(&world, &format!("# %%\n{finds_loop}"), "run"), 0, "", "");
    expect(shell(&world, "import os\nos.execlp('sh', 'sh', '-c', 'echo other; exit 5')", "run"), 5, "other\n", "");
    let hooked = "import sys\nsys.excepthook = lambda kind, *_: print(kind.__name__)\n1 / 0";
    expect(shell(&world, hooked, "run 2> /dev/null"), 1, "ZeroDivisionError\n", "");
    world.write("work/fails.py", "\n1 / 0");
    world.sandbook(&["run", "fails.py"]).exits(1).has("work/fails.py\", line 2");
    world.sandbook(&["run", "-c", "import os\nos.abort()"]).exits(134).has("SIGABRT");

    world.write("work/sub/sibling.py", "WORD = 'unflushed'");
    let script = "import atexit, gzip, sibling, threading\natexit.register(print, 'at exit')\n\
        threading.Timer(0.1, print, ['thread']).start()\nfile = gzip.open('left.gz', 'wt')\nfile.write(sibling.WORD)";
    world.write("work/sub/job.py", script);
    world.sandbook(&["run", "--files", "write", "sub/job.py"]).exits(0).has("thread\nat exit\n");
    assert_eq!(world.program("gzip").args(["-dc", "left.gz"]).exits(0), "unflushed");
}

/// `load_dotenv()` and `logging` go by it.
#[test]
fn its_code_bears_the_name_of_its_file() {
    let script = "import inspect\ndef here(): return inspect.stack()[0]\n\
        print(here().filename == __file__, here().code_context[0][:8])";
    expect(shell(&World::new(), script, "run"), 0, "True def here\n", "");
}

#[test]
fn arguments_and_input_are_not_recorded_and_whatever_runs_the_script_again_says_so() {
    let script = "import argparse, sys\noptions = argparse.Namespace(words=sys.argv[1:], text=sys.stdin.read())\n\
        print(options.words)";
    for line in ["run -- --token k3y-0f-th3-shop", "echo k3y-0f-th3-shop | run"] {
        let world = World::new();
        assert!(shell(&world, script, line).status.success());
        world.sandbook(&["export", "--output", "a.ipynb"]).exits(0).has("not recorded");
        world.sandbook(&["export", "--output", "a.py"]).exits(0).has("not recorded");
        world.sandbook(&["replay", "a.ipynb", "--live"]).exits(1).has("not replayed live");
        // The second resume takes the first one's copy.
        for _ in 0..2 {
            world.agent(&[]).ok("%resume").has("not recorded").has("options");
        }
        for file in files_under(&world.state()) {
            legible(file).lacks("k3y-0f-th3-shop");
        }
    }
    let world = World::new();
    assert!(shell(&world, script, "run").status.success());
    world.agent(&[]).ok("%resume").lacks("But");
}

#[test]
fn pipes_carry_any_bytes_and_a_closed_one_ends_the_script() {
    let world = World::new();
    world.write("work/in", (0..6 << 20).map(|_| fastrand::u8(..)).collect::<Vec<_>>());
    let copy = "import shutil, sys\nshutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)";
    expect(shell(&world, copy, "cat in | run | cmp - in && run < in | cmp - in"), 0, "", "");
    let as_text = "import sys\nfor line in sys.stdin: print(line, end='')";
    expect(shell(&world, as_text, "head -c 9999 in | run | cmp -n 9999 - in"), 0, "", "");
    expect(shell(&world, "while True: print('y')", "run | head -1"), 141, "y\n", "");
    shell(&world, "print(1)", "run > /dev/full").stderr.escape_ascii().to_string().has("cannot write");
}

#[test]
fn input_that_a_script_does_not_read_is_left_for_the_next_command() {
    let world = World::new();
    let each = "while read word; do run -- $word; done";
    let line = format!("printf 'a\\nb\\n' | tee words | {each}; {each} < words");
    expect(shell(&world, "import sys\nprint(sys.argv[1])", &line), 0, "a\nb\na\nb\n", "");
}

#[test]
fn a_named_session_keeps_the_variables_and_nothing_else_of_the_script() {
    let world = World::new();
    let _stopper = Stopper(&world);
    expect(shell(&world, "line = input()\nraise SystemExit(5)", "echo typed | run --session s -- a"), 5, "", "");
    let after = "import sys\nprint(line, '__file__' in globals(), sys.argv, repr(sys.stdin.read()))";
    world.agent(&["--session", "s"]).ok(after).has("typed False [''] ''");
}

#[test]
fn a_script_reads_the_terminal_and_takes_an_interrupt() {
    let world = World::new();
    let script = "import sys, time\ntry:\n    print('Hello,', input('Name? '), sys.stdin.isatty())\n    time.sleep(600)\nfinally:\n    print('tidied')";
    world.write("work/job.py", script);
    let Some(terminal) = Terminal::run(&world, "", "run job.py; echo status $?") else { return };
    terminal.shows("Name?").types("Ada").keys("Enter").shows("Hello, Ada True").keys("C-c").shows("tidied");
    terminal.shows("status 130");
}

#[test]
fn a_stored_journal_of_a_script_with_input_opens() {
    let world = World::new();
    crate::formats::store_journal(&world, "3/script-with-input.jsonl");
    world.sandbook(&["export", "--output", "a.ipynb"]).exits(0).has("Cell 1 was a script").lacks("damaged");
}
