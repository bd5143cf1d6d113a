"""Compiles a cell, and remembers its source for tracebacks and `inspect`."""

from __future__ import annotations
import __future__

import _ast
import builtins
import sys
from types import CoroutineType

from . import CELL_FILE_PREFIX, calls, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

FUTURE_FLAGS = __future__.annotations.compiler_flag
KEEP_VALUE = "__sandbook_value__"
WORDS_THAT_NEED_REWRITING = ("await", "async", "return", "gather")

_sources: dict[str, str] = {}
_future_flags = 0


class Cell:
    def __init__(self, number: int, source: str) -> None:
        self.value: Any = None
        self._code = _compile(f"{CELL_FILE_PREFIX}{number}>", source, keep_value=True)

    def start(self, namespace: dict[str, Any]) -> Any:
        """Runs the cell, or returns a coroutine if it has a top-level `await`."""
        vars(builtins)[KEEP_VALUE] = self._keep
        return eval(self._code, namespace)

    def _keep(self, value: object) -> None:
        self.value = value


def is_coroutine(value: object) -> bool:
    """True for a coroutine that nobody has started."""
    if not isinstance(value, CoroutineType):
        return False
    import inspect

    return inspect.getcoroutinestate(value) == inspect.CORO_CREATED


def define_saved_tool(name: str, source: str, namespace: dict[str, Any]) -> None:
    try:
        exec(_compile(f"{CELL_FILE_PREFIX}saved as {name}>", source, keep_value=False), namespace)
    except BaseException as error:
        reason = f"the saved tool {name} could not be defined: {error!r}"

        def broken(*_: object, **__: object) -> None:
            raise RuntimeError(reason)

        namespace[name] = broken


def _compile(filename: str, source: str, keep_value: bool) -> CodeType:
    global _future_flags
    source = source.removeprefix("\ufeff").replace("\r\n", "\n")
    if source.lstrip("\n").startswith((" ", "\t")):
        import textwrap

        source = textwrap.dedent(source)
    _sources[filename] = source
    if "linecache" in sys.modules:
        _publish(filename)

    flags = _future_flags | _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    tree: Any = compile(source, filename, "exec", flags | _ast.PyCF_ONLY_AST, dont_inherit=True)
    if any(word in source for word in WORDS_THAT_NEED_REWRITING):
        from .rewrite import rewrite

        calls.call_sites[filename] = rewrite(tree)
    if keep_value and tree.body and isinstance(tree.body[-1], _ast.Expr) and not source.rstrip().endswith(";"):
        tree.body[-1].value = call_builtin(KEEP_VALUE, tree.body[-1].value)
    code: CodeType = compile(tree, filename, "exec", flags, dont_inherit=True)
    _future_flags |= code.co_flags & FUTURE_FLAGS
    return code


def call_builtin(name: str, *arguments: _ast.expr) -> _ast.expr:
    """The node for `name(*arguments)`, placed where the first argument is."""
    place = {field: getattr(arguments[0], field) for field in ("lineno", "col_offset", "end_lineno", "end_col_offset")}
    return _ast.Call(_ast.Name(name, _ast.Load(), **place), list(arguments), [], **place)


def _publish(filename: str) -> None:
    source = _sources[filename]
    lines = [line + "\n" for line in source.split("\n")]
    sys.modules["linecache"].cache[filename] = (len(source), None, lines, filename)


def _publish_all(_: object) -> None:
    for filename in _sources:
        _publish(filename)


hooks.after_import("linecache", _publish_all)
