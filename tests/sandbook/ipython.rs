//! What runs in ipykernel runs here: magics, displays and prompts.

use crate::support::*;

/// A world whose Python has IPython.
fn with_ipython() -> Option<(World, String)> {
    Some((World::new(), sdk_python()?))
}

fn gives_what_ipykernel_gives(notebook: &str) {
    let Some((world, python)) = with_ipython() else { return };
    let mut agent = world.agent(&["--python", &python]);
    for source in std::fs::read_to_string(project("tests/notebooks").join(notebook)).unwrap().split("\n# %%\n") {
        let cell = agent.begin(source);
        agent.finish(cell);
    }
    drop(agent);
    world.sandbook(&["export", "--output", "session.ipynb"]).exits(0);
    let compare = project("tests/notebooks/compare.py");
    world.program(&python).arg(compare).arg("session.ipynb").exits(0).has("cells agree");
}

#[test]
fn magics_give_what_they_give_in_ipykernel() {
    gives_what_ipykernel_gives("magics.ipy");
}

#[test]
fn displays_figures_and_errors_give_what_they_give_in_ipykernel() {
    gives_what_ipykernel_gives("displays.ipy");
}

#[test]
fn joblib_runs_the_cells_functions_in_another_python() {
    let Some((world, python)) = with_ipython() else { return };
    let code = "import asyncio, joblib
from asyncio import gather, run
from matplotlib.pyplot import show
async def double(n):
    first, second = await gather(asyncio.sleep(0, n), asyncio.sleep(0, n))
    return first + second
def work(n):
    return run(double(n)), show.__name__
joblib.Parallel(n_jobs=2)(joblib.delayed(work)(n) for n in (1, 2))";
    world.agent(&["--python", &python]).ok(code).has("[(2, 'show'), (4, 'show')]");
}

#[test]
fn a_saved_notebook_has_the_rich_forms_and_the_agent_a_formula_as_text() {
    let Some((world, python)) = with_ipython() else { return };
    let mut agent = world.agent(&["--python", &python]);
    agent.ok("import pandas\npandas.DataFrame({'city': ['Oslo']})").lacks("<table");
    let formula = "{'text/plain': 'x**2', 'text/latex': '$x^2$', 'image/png': b'', 'text/html': 'a' * 2**21}";
    assert_eq!(agent.ok(&format!("display({formula}, raw=True)")), "x**2");
    agent.ok("%restart");
    let plot = "import sys\nsys.modules.update(IPython=None, nbformat=None)\n\
        import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[31415])).show()";
    agent.ok(plot).has("plotly");
    world.sandbook(&["export", "--output", "a.ipynb"]).exits(0);
    let cells = &serde_json::from_str::<Value>(&world.read("work/a.ipynb")).unwrap()["cells"];
    let form = |cell: usize, mime_type: &str| cells[cell]["outputs"][0]["data"][mime_type].to_string();
    form(0, "text/html").has("<table");
    form(1, "text/latex").has("$x^2$");
    form(3, "application/vnd.plotly.v1+json").has("31415");
}

#[test]
fn calls_rollback_resume_and_replay_work_in_and_after_magics() {
    let Some((world, python)) = with_ipython() else { return };
    let flags = ["--python", &python];
    let mut agent = world.with_mock().agent(&flags);
    assert_eq!(agent.ok("import sys\n!true\n%matplotlib inline\n'IPython' in sys.modules"), "False");
    agent.ok("%%capture\nimport uuid\nkey = uuid.uuid4().hex\nword = mcp_mock.echo('a')['value'] + (await mcp_mock.echo('b'))['value']");
    agent.ok("%%sh\necho $((6 * 7)) > answer.txt");
    agent.ok("status = display('first', display_id=True)");
    assert_eq!(agent.ok("status.update('second')\nstatus.update('third')"), "'third'");
    let state = "key, word, open('answer.txt').read()";
    let before = agent.ok(state);
    before.has("'ab', '42");
    agent.error("%%capture\nword = 'lost'\n__import__('os')._exit(1)").has("rolled back");
    assert_eq!(agent.ok(state), before);
    agent.error("%%capture\n1 / 0").has("ZeroDivisionError").lacks("IPython");
    agent.error("%no_such_magic").has("`%no_such_magic` not found");
    agent.ok("%autosave 0\n%less answer.txt").has("42");
    agent.ok("?").has("IPython");
    agent.ok("len?").has("Return the number of items");
    drop(agent);

    let mut agent = world.agent(&flags);
    agent.ok("%resume").lacks("differ");
    assert_eq!(agent.ok(state), before);
    assert_eq!(world.mock_saw("tools/call"), 2);

    let world = World::new();
    let mut agent = world.with_mock().agent(&flags);
    agent.ok("%%capture out\nprint(mcp_mock.echo('a'))");
    agent.ok("status = display(out.stdout, display_id=True)");
    agent.ok("status.update('later')");
    drop(agent);
    world.sandbook(&["export", "--output", "session.ipynb"]).exits(0);
    world.sandbook(&["replay", "session.ipynb"]).args(flags).exits(0);
}

#[test]
fn the_agent_is_told_what_the_screen_ends_up_showing() {
    let Some((world, python)) = with_ipython() else { return };
    let mut agent = world.agent(&["--python", &python]);
    let frames = "from IPython.display import Image, clear_output
import base64
dot = base64.b64decode('R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7')
for step in range(50):
    clear_output(wait=True)
    display(Image(dot))
    print('step', step)";
    let cell = agent.begin(frames);
    let reply = agent.finish(cell);
    assert_eq!((reply.result["content"].as_array().unwrap().len(), reply.ok()), (2, "step 49".into()));
    agent.ok("{'rows': list(range(2_000_000))}").has("1999999]}");
    assert_eq!(agent.ok(r"print('\x1b[32mpassed\x1b[0m\x07'); display('\x1b[1mbold')"), "passed\nbold");
    agent.error(r"raise ValueError('\x1b[31mred')").has("ValueError: red").lacks("\x1b");
    assert_eq!(agent.ok("import sys\nprint('done')\nsys.exit(0)\nprint('not reached')"), "done");
}

/// A Python without IPython, and a folder that stands in for the index.
fn without_ipython(world: &World, flags: &[&str]) -> Agent {
    world.program(&*PYTHON).args(["-m", "venv", "--without-pip"]).arg(world.path("bare")).exits(0);
    let wheels = world.write("wheels/README", "").with_file_name("");
    let mut command = world.sandbook(&["--headless", "--python"]);
    command.arg(world.path("bare")).args(flags).env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", wheels);
    Agent::start(&mut command)
}

#[test]
fn ipython_is_installed_at_first_need_and_its_absence_is_explained() {
    let Some((world, python)) = with_ipython() else { return };
    let mut agent = without_ipython(&world, &[]);
    assert_eq!(agent.ok("kept = !echo a\n%env B=b\nkept.s, In[1][:4]"), "env: B=b\n('a', 'kept')");
    agent.ok("%%writefile own.py\nimport IPython");
    agent.error("import own").has("this needs IPython");
    agent.error("%pwd").has("this needs IPython").has("Cannot install ipython").has("The variables are kept");
    world.program(python).arg(project("tests/notebooks/pack_ipython.py")).arg(world.path("wheels")).exits(0);
    assert_eq!(agent.ok("from IPython.display import Markdown, SVG\nMarkdown('# a')"), "# a");
    assert_eq!(agent.ok("from sandbook_kernel.rich import Markdown\nMarkdown('# stored')"), "# stored");
    assert_eq!(agent.ok("%who_ls Lines"), "['kept']");
}

#[test]
fn pip_as_a_child_and_a_module_of_the_workspace_get_their_own_hints() {
    let world = World::new();
    for file in ["util.py", "src/shop/__init__.py", "src/shop/yaml_like.py"] {
        world.write(&format!("work/{file}"), "");
    }
    let mut agent = without_ipython(&world, &[]);
    agent
        .error("import subprocess, sys\nsubprocess.check_call([sys.executable, '-m', 'pip', 'install', 'a'])")
        .has("%pip install");
    agent.ok("import os\nos.system('false && pip install a')").has("%pip install");
    agent.ok("!echo pip install a").lacks("%pip");
    agent.error("import util").has("util.py is in the workspace").has("files").lacks("%pip");
    agent.error("import yaml_like").has("%pip install yaml-like");
    drop(agent);
    world.agent(&["--files", "read"]).error("import shop.cart").has("src/shop").has("sys.path").lacks("%pip");
}

#[test]
fn input_asks_on_the_screen_and_a_password_is_never_recorded() {
    let world = World::new();
    world.agent(&[]).error("input('Who? ')").has("EOFError").has("no screen is open");
    let Some(screen) = Terminal::open(&world, "") else { return };
    screen.runs("name = input('W' + 'ho? ')").shows("Who?").types("Ada").keys("Enter").shows("Who? Ada");
    let mut agent = world.agent(&[]);
    let cell = agent.begin("import getpass\nkey = getpass.getpass()\nprint(len(key), name)");
    screen.shows("asks for a password").answers("M-y").types("tr0ub4dor-3").shows("•••••••••••").hides("tr0ub4dor");
    screen.keys("Enter");
    agent.finish(cell).ok().has("11 Ada");
    agent.ok("print(key)");
    let cell = agent.begin("input('Again? ')");
    screen.shows("asks for input").answers("M-n");
    agent.finish(cell).error().has("EOFError: no answer");
    let cell = agent.begin("input('Never? ')");
    screen.shows("asks for input");
    agent.cancel(cell);
    screen.hides("asks for input");
    agent.ok("%restart");
    for file in files_under(&world.state()) {
        legible(file).lacks("tr0ub4dor");
    }
}

#[test]
fn a_replay_takes_what_was_typed_from_the_record() {
    let world = World::new();
    let Some(screen) = Terminal::open(&world, "") else { return };
    screen.runs("name = input('W' + 'ho? ')").shows("Who?").types("Ada").keys("Enter").shows("Who? Ada");
    world.sandbook(&["export", "--output", "session.ipynb"]).exits(0);
    world.sandbook(&["replay", "session.ipynb"]).exits(0);
}

#[test]
fn a_stored_journal_with_cleared_and_updated_outputs_opens() {
    let world = World::new();
    crate::formats::store_journal(&world, "3/displays.jsonl");
    world.sandbook(&["export", "--output", "session.ipynb"]).exits(0);
    let cells = &serde_json::from_str::<Value>(&world.read("work/session.ipynb")).unwrap()["cells"];
    assert_eq!(
        cells[0]["outputs"],
        json!([{"output_type": "display_data", "data": {"text/plain": ["42"]}, "metadata": {}}])
    );
    assert_eq!((&cells[0]["metadata"]["sandbook"]["updated_later"], &cells[1]["outputs"]), (&json!(true), &json!([])));
}
