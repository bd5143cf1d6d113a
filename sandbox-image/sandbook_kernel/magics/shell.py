"""Shell commands in cells."""

from __future__ import annotations

import builtins
import re
import sys

from .. import KILLED_CODES, KILLED_HINT
from . import ipython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from subprocess import CompletedProcess
    from typing import Any

# `${name}` is the shell's own, and matches only so that it is passed over.
PLACEHOLDER = re.compile(
    r"\{\{(?P<literal>[^{}]*)\}\}|\$\{[^{}]*\}|\{(?P<code>[^{}]+)\}"
    r"|\$(?P<name>\$|[^\W\d]\w*)(?P<attributes>(?:\.\w+)*)"
)
SLIST_ATTRIBUTES = ("l", "list", "p", "paths", "nlstr", "spstr", "grep", "fields", "get_list", "get_nlstr", "get_spstr")


class Lines(list[str]):
    """What `x = !command` gives until IPython runs. Its `SList` does all but the simplest."""

    @property
    def n(self) -> str:
        return "\n".join(self)

    @property
    def s(self) -> str:
        return " ".join(self)

    def __getattr__(self, name: str) -> Any:
        if name not in SLIST_ATTRIBUTES:
            raise AttributeError(f"a command's lines have no attribute {name!r}")
        return getattr(_as_slist(self), name)


def _as_slist(lines: list[str]) -> Any:
    ipython.require()
    return __import__("IPython.utils.text").utils.text.SList(lines)


def expand(line: str, scope: dict[str, Any]) -> str:
    """Fills in `{expression}` and `$name`. What means nothing to Python, such as an awk program, is the shell's."""

    def replacement(found: re.Match[str]) -> str:
        if found["literal"] is not None:
            return "{" + found["literal"] + "}"
        if found["name"] == "$":
            return "$" + found["attributes"]
        if found["name"] in scope and line.count("'", 0, found.start()) % 2 == 0:
            return _with_attributes(scope[found["name"]], found["attributes"])
        if found["code"] and _is_python(found["code"].strip(), scope):
            return str(eval(found["code"].strip(), scope))
        return found[0]

    return PLACEHOLDER.sub(replacement, line)


def _with_attributes(value: object, attributes: str) -> str:
    """`$options.path` is an attribute, and `$name.csv` is not."""
    names = attributes.split(".")[1:]
    while names and not callable(getattr(value, names[0], print)):
        value = getattr(value, names.pop(0))
    return ".".join([str(value), *names])


def _is_python(text: str, scope: dict[str, Any]) -> bool:
    try:
        names = compile(text, "<string>", "eval").co_names
    except SyntaxError:
        return False
    # `{1,2}` and `{print}` are not, but `{6 * 7}` and `{len('a')}` are.
    is_computed = "(" in text if names else bool(re.search(r"[-+*/]", text))
    return any(name in scope for name in names) or (is_computed and all(hasattr(builtins, name) for name in names))


def run(command: list[str]) -> CompletedProcess[str]:
    """Its output goes where `print` would put it, as under `%%capture`."""
    from subprocess import PIPE

    if sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__:
        return _run(command)
    done = _run(command, stdout=PIPE, stderr=PIPE)
    sys.stdout.write(done.stdout)
    sys.stderr.write(done.stderr)
    return done


def show(command: str) -> int:
    """A failure is no error, as in IPython, but it is not silent either."""
    code = run(_in_a_shell(command)).returncode
    if code in KILLED_CODES:
        print(f"[exit code {code}. {KILLED_HINT}]")
    elif code:
        print(f"[exit code {code}]")
    return code


def capture(command: str) -> tuple[list[str], int]:
    from subprocess import PIPE, STDOUT

    done = _run(_in_a_shell(command), stdout=PIPE, stderr=STDOUT)
    lines = done.stdout.splitlines()
    return _as_slist(lines) if ipython.shell else Lines(lines), done.returncode


def _in_a_shell(command: str) -> list[str]:
    import shutil

    return [shutil.which("bash") or "/bin/sh", "-c", command]


def _run(command: list[str], **streams: Any) -> CompletedProcess[str]:
    import subprocess

    return subprocess.run(command, stdin=subprocess.DEVNULL, encoding="utf-8", errors="replace", **streams)
