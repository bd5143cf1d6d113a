"""Compiles a cell, and remembers its source for tracebacks and `inspect`."""

from __future__ import annotations
import __future__

import _ast
import builtins
import sys
from types import CodeType, CoroutineType

from .. import CELL_FILE_PREFIX, script_files
from ..api import calls
from ..magics import ipython
from ..worker import hooks
from ..worker.names import Usage
from . import bare_magics, nodes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .dialect import Section

FUTURE_FLAGS = __future__.annotations.compiler_flag
WORDS_THAT_NEED_REWRITING = "await async def return lambda gather create_task run_until runtime. display(".split()
# A cell that defines nothing needs its source only for its tracebacks, and all that is kept slows each checkpoint.
MAX_PASSING_SOURCES = 1000
# A pasted prompt, or a call such as `/print 1, 2`.
REWRITTEN_BY_IPYTHON = r"\s*(>>>|In \[\d+\]:|[/,;][\w.]+) "
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")

_sources: dict[str, str] = {}
# The file names of the latest such cells, oldest first.
_passing: dict[str, None] = {}
_future_flags = 0


class Cell:
    def __init__(self, name: object, source: str, namespace: dict[str, Any], outer: Cell | None = None) -> None:
        """`name` is its number, a few words, or a script's file. `outer` is the cell whose magic runs this one."""
        self.usage: Usage = outer.usage if outer else Usage(namespace)
        self.value: Any = None
        # Those that have lines of their own, if a PEP 723 block may be among them.
        self.comments = ""
        self.needs_ipython = False
        self._namespace = namespace
        self._has_returned = False
        self._filename = str(name) if name in script_files else f"{CELL_FILE_PREFIX}{name}>"
        source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        source = _as_ipython_reads(source, namespace)
        if "asyncio" in source:
            import asyncio

            vars(builtins)["asyncio"] = asyncio
        # One, unless the source is a script of several cells.
        self.parts = self._compile_all(source)
        if not any(map(_defines_something, self.parts)):
            _forget_later(self._filename)

    def start(self, part: CodeType) -> Any:
        """Runs a part, or returns a coroutine if it has a top-level `await`."""
        self.value = None
        self._has_returned = False
        self.provide_builtins()
        return eval(part, self._namespace)

    def provide_builtins(self) -> None:
        provided = {nodes.KEEP: self._keep, nodes.RETURN: self._return, nodes.HAS_RETURNED: lambda: self._has_returned}
        vars(builtins).update(provided)

    def _keep(self, value: object) -> None:
        self.value = value

    def _return(self, value: object = None) -> None:
        self.value = value
        self._has_returned = True

    def _compile_all(self, source: str) -> list[CodeType]:
        _remember(self._filename, source)
        if tree := self._parse_if_plain(source):
            return [self._compile(tree, source)]
        from ..magics import commands
        from . import dialect

        vars(builtins)[commands.BUILTIN] = commands.run
        sections = dialect.translate(source, self._filename)
        _remember(self._filename, "".join(section.written() for section in sections))
        self.comments = "".join(section.comments() for section in sections)
        texts = [(section.python(), section) for section in sections if section.has_code]
        return [self._compile(self._parse(text), text, section) for text, section in texts]

    def _parse_if_plain(self, source: str) -> _ast.Module | None:
        try:
            return None if "# %%" in source or "# /// script" in source else self._parse(source)
        except SyntaxError:
            return None

    def _parse(self, source: str) -> _ast.Module:
        tree: Any = compile(source, self._filename, "exec", _flags() | _ast.PyCF_ONLY_AST, dont_inherit=True)
        assert isinstance(tree, _ast.Module)
        return tree

    def _compile(self, tree: _ast.Module, source: str, section: Section | None = None) -> CodeType:
        global _future_flags
        self.usage.note(tree)
        if any(name in source for name in ipython.NAMES_THAT_NEED_IT):
            names = (getattr(node, "id", None) or getattr(node, "name", None) for node in nodes.walk(tree))
            self.needs_ipython |= any(name in ipython.NAMES_THAT_NEED_IT for name in names)
        if ipython.shell:
            tree = ipython.shell.transform_ast(tree)
            nodes.show_more_values(tree, ipython.shell.ast_node_interactivity)
        if not ipython.shell or ipython.shell.ast_node_interactivity != "none":
            nodes.keep_last_value(tree, source)
        future_imports = nodes.take_future_imports(tree) if "__future__" in source else []
        if "global" in source:
            nodes.drop_globals(tree.body)
        if section:
            self.usage.note(nodes.reading(section.words_in_magics))
            section.finish(tree)
        if "return" in source:
            nodes.allow_return(tree, self._filename)
        if calls.holders or any(word in source for word in WORDS_THAT_NEED_REWRITING):
            from .rewrite import rewrite

            rewrite(tree, self._filename, self._namespace)
        if future_imports:
            nodes.put_first(future_imports, tree)
        code: CodeType = compile(tree, self._filename, "exec", _flags(), dont_inherit=True)
        _future_flags |= code.co_flags & FUTURE_FLAGS
        return code


def _as_ipython_reads(source: str, namespace: dict[str, Any]) -> str:
    """A line such as `ls` gets its `%`, and pasted prompts go."""
    if source.lstrip().startswith((">>> ", "In [", "/", ",", ";")):
        import re

        if re.match(REWRITTEN_BY_IPYTHON, source):
            source = ipython.require().transform_cell(source)
    for transform in ipython.shell.input_transformers_post if ipython.shell else ():
        source = "".join(transform(source.splitlines(keepends=True)))
    return bare_magics.with_mark(source, namespace)


def _flags() -> int:
    return _future_flags | _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


def is_coroutine(value: object) -> bool:
    """True for a coroutine that nobody has started."""
    if not isinstance(value, CoroutineType):
        return False
    import inspect

    return inspect.getcoroutinestate(value) == inspect.CORO_CREATED


def define_saved_tool(name: str, source: str, namespace: dict[str, Any]) -> None:
    try:
        cell = Cell(f"saved as {name}", source, namespace)
        for part in cell.parts:
            cell.start(part)
    except BaseException as error:
        reason = f"the saved tool {name} could not be defined: {error!r}"

        def broken(*_: object, **__: object) -> None:
            raise RuntimeError(reason)

        namespace[name] = broken


def _remember(filename: str, source: str) -> None:
    _sources[filename] = source
    _passing.pop(filename, None)
    if "linecache" in sys.modules:
        _publish(filename)


def _defines_something(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if type(constant) is CodeType)
    return any(part.co_name not in COMPREHENSIONS or _defines_something(part) for part in inner)


def _forget_later(filename: str) -> None:
    _passing[filename] = None
    if len(_passing) > MAX_PASSING_SOURCES:
        oldest = next(iter(_passing))
        del _passing[oldest], _sources[oldest]
        getattr(sys.modules.get("linecache"), "cache", {}).pop(oldest, None)


def _publish(filename: str) -> None:
    source = _sources[filename]
    lines = [line + "\n" for line in source.split("\n")]
    sys.modules["linecache"].cache[filename] = (len(source), None, lines, filename)


def _publish_all(_: object) -> None:
    for filename in _sources:
        _publish(filename)


hooks.after_import("linecache", _publish_all)
