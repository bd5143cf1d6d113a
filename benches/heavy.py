"""A warm cell among 2 GB of variables, which rollback forks after every reply."""

from contextlib import ExitStack
from functools import partial

from rig import Client, Target, headless, in_turns, milliseconds, place

DATA = {
    "buffers": "data = [b'x' * (1 << 24) for _ in range(128)]",
    "small objects": "data = [b'%0400d' % n for n in range(4_700_000)]",
}
# Less than any model takes to write its next cell.
THINKING = 0.5
FORK = """\
import os, time
began = time.perf_counter()
os.waitpid(os.fork() or os._exit(0), 0)
(time.perf_counter() - began) * 1000
"""


def warm_cell(client: Client, pause: float) -> float:
    client.cell("pass")
    return milliseconds(lambda: client.cell("print(1 + 1)", "2"), 3, pause)


def fork(client: Client) -> float:
    return float(client.request("tools/call", name="run_python", arguments={"code": FORK})["content"][0]["text"])


def targets() -> list[Target]:
    found = []
    for kind, code in DATA.items():
        with ExitStack() as stack:
            environment = stack.enter_context(place(servers=0)) | {"SANDBOOK_MEMORY": "4g"}
            empty, full = (stack.enter_context(headless(environment)) for _ in range(2))
            full.cell(code)
            times = in_turns(
                {
                    "empty": partial(warm_cell, empty, THINKING),
                    "full": partial(warm_cell, full, THINKING),
                    "at once": partial(warm_cell, full, 0),
                    "fork": partial(fork, full),
                }
            )
        work = f"A warm cell with 2 GB of {kind}"
        found.append(Target(f"{work}, ms", times["full"], "no variables", times["empty"], 1.5))
        # A fork of buffers in huge pages costs little more than the cell itself.
        limit = 1.1 if kind == "small objects" else 3
        work += ", right after another, ms"
        found.append(Target(work, times["at once"], "one `os.fork`", times["fork"], limit))
    return found
