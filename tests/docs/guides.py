"""Follows the guides, each as a new user. Run it with a Python that has tests/requirements.txt.

usage: guides.py SANDBOOK [PAGE]...

In a `console` block, a line that starts with `$ ` is run, and must print the lines under it. A `python` block is a
cell, which must print the `text` block after it, if there is one. In what is expected, `…` stands for any text. A `sh`
block is not run, since it opens the screen: the cells go to the session that it would have shown.
"""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from manual import DOCS, PROJECT, finish, new_user

STEP_END = "--- the step ended with "
# A page that names this gets a database, from the folder in SANDBOOK_TEST_DATABASES.
POSTGRES = "localhost:5432"
CLEAN_UP = "trap 'kill $(jobs -p); sandbook stop; sandbook stop --demo; wait' EXIT; trap exit TERM"
# No mistake brings these about on every machine, so they are looked for in the source.
RARE_MESSAGES = ["the system refused its namespaces", "belongs to another version of sandbook"]


@dataclass
class Step:
    command: str
    expected: str = ""

    def may_fail(self) -> bool:
        return "Error" in self.expected or "exited with code" in self.expected


def read_steps(page: str) -> list[Step]:
    steps: list[Step] = []
    flags = ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, flags=re.MULTILINE | re.DOTALL):
        if language == "sh" and block.startswith("sandbook"):
            flags = block.removeprefix("sandbook").strip()
            if "--session" not in flags:
                flags += " --session screen"
        elif language == "python":
            steps.append(Step(f"sandbook run {flags} -c {shlex.quote(block)}"))
        elif language == "text":
            steps[-1].expected = block
        elif language == "console":
            for entry in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                command, _, expected = entry.partition("\n")
                steps.append(Step(command, expected))
    return steps


def run_script(program: str, script: str) -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    script = script.replace("localhost:3000", f"localhost:{port}")
    with (
        new_user(program) as (workspace, environment),
        subprocess.Popen(
            ["bash", "-c", f"{CLEAN_UP}\n{script}"],
            cwd=workspace,
            env={**environment, "PORT": port},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as shell,
    ):
        try:
            return shell.communicate(timeout=300)[0]
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGTERM)
            return shell.communicate()[0]


def has_lines(output: str, expected: str) -> bool:
    lines = [".*".join(map(re.escape, line.split("…"))) for line in expected.splitlines()]
    return re.search(r"[\s\S]*?".join(lines), output) is not None


def follow(program: str, page: Path) -> list[str]:
    text = page.read_text()
    if POSTGRES not in text:
        return follow_steps(program, page, read_steps(text))
    server = [f"{os.environ['SANDBOOK_TEST_DATABASES']}/bin/python", PROJECT / "tests/servers/databases.py"]
    pipe = subprocess.PIPE
    with subprocess.Popen(server, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as databases:
        port = databases.stdout.readline().split()[0]
        return follow_steps(program, page, read_steps(text.replace(POSTGRES, f"localhost:{port}")))


def follow_steps(program: str, page: Path, steps: list[Step]) -> list[str]:
    output = run_script(program, "\n".join(f'{step.command}\necho "{STEP_END}$?"' for step in steps))
    results = re.findall(rf"(.*?){STEP_END}(\d+)\n", output, flags=re.DOTALL)
    if not steps or len(results) != len(steps):
        return [f"{page.name}: {len(results)} of {len(steps)} steps ended\n{output}"]
    return [
        f"{page.name}: $ {step.command}\nexpected:\n{step.expected}got, with status {status}:\n{printed}"
        for step, (printed, status) in zip(steps, results)
        if not has_lines(printed, step.expected) or (status != "0" and not step.may_fail())
    ]


def check_messages(program: str, page: Path) -> list[str]:
    """Each message that the page explains must come from one of the mistakes in mistakes.sh."""
    output = run_script(program, Path(__file__).with_name("mistakes.sh").read_text())
    source = "".join(file.read_text() for file in (PROJECT / "src").rglob("*.rs"))
    messages = re.findall(r"^### `(.*)`$", page.read_text(), flags=re.MULTILINE)
    faults = [
        f"{page.name}: sandbook never said `{message}`"
        for message in messages
        if not has_lines(source if message in RARE_MESSAGES else output, message)
    ]
    return [*faults, output] if faults or not messages else []


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    program = sys.argv[1]
    faults = []
    for page in [Path(name) for name in sys.argv[2:]] or sorted(DOCS.glob("guides/*.md")):
        if page.name == "troubleshooting.md":
            faults += check_messages(program, page)
        elif page.name != "installation.md":  # Its commands are tried by .ci/wheel.
            faults += follow(program, page)
    finish(faults)


if __name__ == "__main__":
    main()
