"""Points to `%pip` when a cell starts pip itself, which has no index and cannot write to the packages' folder."""

from __future__ import annotations

import os

from ..worker import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Where a command starts, and not in the arguments of `grep` or `echo`.
PIP_INSTALL = r"(?:^|[;&|(\n/]|-[cm]|\b(?:uv|sudo|then|do) )\s*pip[\d.]* +(?:-\S+ +)*install\b"
NOTE = b"[pip as a child process cannot add to the cells' packages. Use a line such as: %pip install NAME]\n"


def install() -> None:
    usual_system = os.system

    def system(command: Any) -> int:
        _note_if_pip(command)
        return usual_system(command)

    system.__doc__ = usual_system.__doc__
    system.__module__ = "os"
    system.__qualname__ = "system"
    os.system = system
    hooks.after_import("subprocess", _adapt_subprocess)


def _adapt_subprocess(subprocess: Any) -> None:
    usual_start = subprocess.Popen._execute_child

    def start(process: object, command: object, *rest: object) -> None:
        _note_if_pip(command)
        usual_start(process, command, *rest)

    subprocess.Popen._execute_child = start


def _note_if_pip(command: object) -> None:
    line = " ".join(map(str, command)) if isinstance(command, (list, tuple)) else str(command)
    if "pip" not in line:
        return
    # Even `pip list` would ask for the index's host.
    os.environ.setdefault("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    import re

    if re.search(PIP_INSTALL, line):
        os.write(2, NOTE)
