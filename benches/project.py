"""A project's tests, run by its own environment in a cell and outside a sandbox."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from rig import Target, headless, in_turns, milliseconds, place

MODULES, TESTS_EACH = 20, 20
PYTEST_AND_WHAT_IT_NEEDS = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
MODULE = "def total(prices):\n    return sum(sorted(prices)[1:])\n"
TESTS = """import json
import pytest
from shop.part_{number} import total

@pytest.mark.parametrize("size", range({tests}))
def test_total(size):
    assert total(json.loads(json.dumps(list(range(size * 100))))) == sum(range(size * 100))

def test_file(tmp_path):
    (tmp_path / "prices.json").write_text("[1, 2]")
    assert total(json.loads((tmp_path / "prices.json").read_text())) == 2
"""


def make_project(workspace: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    packages = next(workspace.glob(".venv/lib/*/site-packages"))
    for name in PYTEST_AND_WHAT_IT_NEEDS:
        spec = find_spec(name)
        assert spec and spec.origin, name
        if spec.submodule_search_locations:
            shutil.copytree(Path(spec.origin).parent, packages / name)
        else:
            shutil.copy(spec.origin, packages)
    for folder in ("shop", "tests"):
        (workspace / folder).mkdir()
    for number in range(MODULES):
        (workspace / f"shop/part_{number}.py").write_text(MODULE)
        (workspace / f"tests/test_{number}.py").write_text(TESTS.format(number=number, tests=TESTS_EACH - 1))


def targets() -> list[Target]:
    return [pytest_run("native", ""), pytest_run("landlock", " under landlock")]


def pytest_run(sandbox: str, where: str) -> Target:
    with place(sandbox) as environment:
        workspace = Path(environment["HOME"], "project").resolve()
        workspace.mkdir()
        make_project(workspace)
        environment.pop("SANDBOOK_PYTHON", None)
        passed = f"{MODULES * TESTS_EACH} passed"

        def outside() -> None:
            command = [".venv/bin/python", "-m", "pytest", "-q"]
            done = subprocess.run(command, cwd=workspace, env=environment, capture_output=True, text=True)
            assert passed in done.stdout, done

        with headless({**environment, "SANDBOOK_WORKSPACE": str(workspace), "SANDBOOK_FILES": "write"}) as client:
            times = in_turns(
                {
                    "inside": lambda: milliseconds(lambda: client.cell("!python -m pytest -q", passed)),
                    "outside": lambda: milliseconds(outside),
                }
            )
    return Target(f"A project's pytest run{where}, ms", times["inside"], "outside a sandbox", times["outside"], 1.15)
