"""The magics that work without IPython. `dialect.py` turns each into a call of `run`."""

from __future__ import annotations

import os
import re
import shlex
import sys
import time
from contextlib import contextmanager

from ..packages import installer
from . import shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

BUILTIN = "__sandbook_magic__"
# What `%time` and `%%time` put around their statements.
TIMER = "timer"
# With other options than these, IPython's own magic is used.
PLAIN_ARGUMENTS = {
    "%%bash": r"(?:-s\b.*)?",
    "%%writefile": r"(?:-a +|--append +)?[^-].*",
    "%%file": r"[^-].*",
    "%cd": r"(?:-q +)?(?:-|[^-].*)?",
}

_last_directory = os.getcwd()


class UsageError(Exception):
    """A magic was given arguments that it does not take."""

    __module__ = "builtins"


def has(name: str, arguments: str) -> bool:
    return name in _MAGICS and bool(re.fullmatch(PLAIN_ARGUMENTS.get(name, "(?s).*"), arguments.strip()))


def run(name: str, line: str = "", *body: str) -> Any:
    caller = sys._getframe(1)
    scope = {**caller.f_globals, **caller.f_locals}
    return _MAGICS[name](shell.expand(line, scope).strip(), *body)


def _variables() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def system(command: str) -> None:
    if pip := re.match(installer.PIP_IN_A_SHELL, command):
        installer.pip(command[pip.end() :])
    else:
        _variables()["_exit_code"] = shell.show(command)


def _capture(command: str) -> list[str]:
    lines, _variables()["_exit_code"] = shell.capture(installer.with_pip_done(command))
    return lines


def _bash(line: str, script: str) -> None:
    done = shell.run(["bash", "-c", script, "bash", *shlex.split(line)[1:]])
    done.args = "%%bash"
    done.check_returncode()


def _writefile(line: str, text: str) -> None:
    words = shlex.split(line)
    names = [word for word in words if word not in ("-a", "--append")]
    if len(names) != 1:
        raise UsageError("%%writefile takes one file name, and -a to append")
    path = os.path.expanduser(names[0])
    appends = names != words
    action = "Writing" if not os.path.exists(path) else "Appending to" if appends else "Overwriting"
    with open(path, "a" if appends else "w", encoding="utf-8") as file:
        file.write(text)
    print(action, names[0])


def _cd(line: str) -> None:
    global _last_directory
    words = shlex.split(line)
    target = " ".join(word for word in words if word != "-q") or "~"
    here = os.getcwd()
    os.chdir(_last_directory if target == "-" else os.path.expanduser(target))
    _last_directory = here
    if "-q" not in words:
        print(os.getcwd())


def _env(line: str) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", line, maxsplit=1)
    if value:
        os.environ[name] = value[0]
        print(f"env: {name}={value[0]}")
        return None
    if name and name not in os.environ:
        raise UsageError(f"the environment has no variable {name}")
    return os.environ[name] if name else dict(os.environ)


def _matplotlib(_: str) -> None:
    """Figures are always shown inline."""


@contextmanager
def _time(_: str) -> Iterator[None]:
    began = time.perf_counter()
    before = os.times()
    yield
    wall = time.perf_counter() - began
    after = os.times()
    user = after.user - before.user
    system = after.system - before.system
    print(f"CPU times: user {_duration(user)}, sys: {_duration(system)}, total: {_duration(user + system)}")
    print(f"Wall time: {_duration(wall)}")


def _duration(seconds: float) -> str:
    if seconds >= 60:
        return "{}min {}s".format(*divmod(round(seconds), 60))
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.0009995 else (1e6, "μs")
    return f"{seconds * scale:.3g} {unit}"


_MAGICS: dict[str, Callable[..., object]] = {
    "!": system,
    "!!": _capture,
    "%pip": installer.pip,
    TIMER: _time,
    "%%bash": _bash,
    "%%writefile": _writefile,
    "%%file": _writefile,
    "%cd": _cd,
    "%env": _env,
    "%matplotlib": _matplotlib,
}
