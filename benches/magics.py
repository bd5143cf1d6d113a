"""What IPython costs a session that needs it."""

import subprocess
import sys
from functools import partial

from rig import Client, Target, headless, in_turns, milliseconds, place

START_SHELL = "from IPython import InteractiveShell; InteractiveShell.instance()"


def first_magic(environment: dict[str, str]) -> float:
    with headless(environment) as client:
        client.cell("pass")
        return milliseconds(lambda: client.cell("%pwd", "/"), pause=0.01)


def alone(environment: dict[str, str]) -> float:
    return milliseconds(lambda: subprocess.run([sys.executable, "-c", START_SHELL], env=environment, check=True))


def warm_cell(client: Client) -> float:
    return milliseconds(lambda: client.cell("print(1 + 1)", "2"), 20, 0.01)


def targets() -> list[Target]:
    with place(servers=0) as environment:
        environment["SANDBOOK_PYTHON"] = sys.executable
        first = in_turns({"in": partial(first_magic, environment), "out": partial(alone, environment)})
    with place(servers=0) as one, place(servers=0) as other:
        python = {"SANDBOOK_PYTHON": sys.executable}
        with headless(one | python) as plain, headless(other | python) as with_ipython:
            plain.cell("pass")
            with_ipython.cell("%pwd", "/")
            warm = in_turns({"plain": partial(warm_cell, plain), "ipython": partial(warm_cell, with_ipython)})
    return [
        Target("The first magic that needs IPython, ms", first["in"], "starting IPython alone", first["out"], 1.5),
        Target("A warm cell once IPython runs, ms", warm["ipython"], "before it does", warm["plain"], 2),
    ]
