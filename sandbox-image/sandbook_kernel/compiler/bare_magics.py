"""A cell of one line may leave out a magic's `%`, unless a variable has that name. Or it may name a macro."""

from __future__ import annotations

import _ast
import builtins

from ..magics import ipython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These change no file, so they count even where the line would be Python, as `ls -l` is.
HARMLESS = {"ls", "ll", "pwd", "cd", "cat", "who", "whos", "lsmagic"}
# Until IPython runs and can be asked.
OTHERS = set(
    "cp mv rm mkdir rmdir more less env pip conda run time timeit prun history load load_ext reload_ext autoreload "
    "matplotlib pylab config precision reset store pinfo pushd popd".split()
)


def with_mark(source: str, namespace: dict[str, Any]) -> str:
    line = source.strip()
    word, _, arguments = line.partition(" ")
    if "\n" not in line and ipython.shell and (ipython.shell.autocall or _is_macro(namespace.get(word))):
        return str(ipython.shell.prefilter_manager.prefilter_lines(line))
    if "\n" in line or word in namespace or hasattr(builtins, word) or arguments.lstrip().startswith(("=", ",", ":")):
        return source
    if word in HARMLESS:
        is_magic = line != "cat"
    else:
        is_known = word in OTHERS or (ipython.shell and word in ipython.shell.magics_manager.magics["line"])
        is_magic = is_known and not _is_python(line)
    return source.replace(word, "%" + word, 1) if is_magic else source


def _is_macro(value: object) -> bool:
    return type(value).__module__ == "IPython.core.macro"


def _is_python(line: str) -> bool:
    try:
        compile(line, "<line>", "exec", _ast.PyCF_ONLY_AST)
    except (SyntaxError, ValueError):
        return False
    return True
