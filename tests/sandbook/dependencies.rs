//! `export --for`. In each story the last cell needs all the others, but for those that end in `# no`.

use crate::support::*;

const STORIES: &[&[&str]] = &[
    &[
        "import math",
        "import json # no",
        "r = 1 # no",
        "r = 2",
        "other = r * 5 # no",
        "print(r) # no",
        "print(math.pi * r)",
    ],
    &["a = [1]", "b = a", "print(len(a), f'{b}') # no", "b.append(2)", "c = [] # no", "c.append(3) # no", "print(a)"],
    &["rows = [{'n': 1}]", "for row in rows:\n    row['n'] += 1", "print(rows)"],
    &["seen = []", "def note(x):\n    seen.append(x)", "note(1)", "print(seen)"],
    &["def rate():\n    return base * 2", "def cost():\n    return rate()", "base = 4", "cost() # no", "print(cost())"],
    &["def fill(d):\n    d['k'] = 1", "table = {}", "fill(table)", "print(table)"],
    &[
        "class Box:\n    n = 0\n    def bump(self):\n        self.n += step",
        "step = 3",
        "box = Box()",
        "box.bump()",
        "print(box.n)",
    ],
    &["class Rates:\n    vat = 1", "for kind in [Rates]:\n    kind.vat = 2", "print(Rates.vat)"],
    &[
        "import functools",
        "@functools.singledispatch\ndef name(x): return 'any'",
        "@name.register(int)\ndef whole(x): return 'int'",
        "print(name(1))",
    ],
    &["from __future__ import annotations", "def one(x: Undefined): return 1", "print(one(0))"],
    &["numbers = iter(range(9))", "print(next(numbers), end=' ')", "print(sum(numbers))"],
    &["flag = 1", "if False:\n    flag = 2", "print(flag)"],
    &[
        "class Bus:\n    def on(self, f):\n        self.f = f",
        "bus = Bus()",
        "bus.on(lambda: late)",
        "late = 5",
        "print(bus.f())",
    ],
    &["mode = 1", "if mode:\n    return\nmode = 2", "print(mode)"],
    &["count = 0", "def bump():\n    global count\n    count += 1", "bump()", "print(count)"],
    &["stack = [1, 2]", "label = f'{stack.pop()}'", "print(stack)"],
    &["gone = [1]", "del gone", "print('gone' in globals())"],
    &["import random", "random.seed(7)", "random.random();", "unused = 1 # no", "print(random.random())"],
    &["import os", "os.environ['MODE'] = 'set'", "word = 'said'", "!echo $MODE {word}"],
    &[
        "%%writefile units.py\nINCH = 254",
        "with open('n.txt', 'w') as file:\n    file.write('7')",
        "import units\nprint(units.INCH, open('n.txt').read())",
    ],
    &["!echo junk > junk.txt # no", "plain = 3", "plain.wrong() # no", "print(plain)"],
    &["mcp_mock.label(); # no", "label = mcp_mock.label()", "print(label)"],
];

#[test]
fn the_export_has_just_the_cells_that_are_needed_and_prints_the_same() {
    let check = |story: &[&str]| {
        let world = World::new();
        let mut agent = world.with_mock().agent(&[]);
        let mut printed = String::new();
        for code in story {
            printed = agent.call("run_python", json!({"code": code})).text;
        }
        agent.ok("later = 1");
        let number = story.len().to_string();
        let said = world.sandbook(&["export", "--for", &number, "--output", "a.ipynb"]).exits(0);
        assert_eq!(said.contains("mock.label"), story[0].contains("mcp_mock"), "{said}");
        let exported: Value = serde_json::from_str(&world.read("work/a.ipynb")).unwrap();
        let source = |cell: &Value| cell["source"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        let kept: Vec<String> = exported["cells"].as_array().unwrap().iter().map(source).collect();
        assert_eq!(kept, story.iter().copied().filter(|code| !code.ends_with("# no")).collect::<Vec<_>>());
        world.sandbook(&["run", "a.ipynb"]).exits(0).has(printed.trim());
    };
    STORIES.iter().copied().for_each(check);
}

#[test]
fn a_cell_that_never_ran_is_an_error_and_a_failed_one_that_is_needed_gets_a_warning() {
    let world = World::new();
    let mut agent = world.agent(&[]);
    agent.error("half = 1\n1 / 0");
    agent.ok("print(half)");
    world.sandbook(&["export", "--for", "9", "--output", "a.py"]).exits(1).has("no cell 9");
    assert!(!world.path("work/a.py").exists());
    world.sandbook(&["export", "--for", "2", "--output", "a.py"]).exits(0).has("Cell 1 failed part of the way");
}
