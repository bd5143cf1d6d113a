"""Rewrites a cell so that tool calls work with `await` and without it, through the functions of `pending.py`."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Callable, Iterable
from functools import partial

from ..api import calls, pending, proxies, runtime
from .flow import SCOPES, Flow, dotted_name, is_scheduler, names_in, note_rebound_builtins, walk
from .nodes import UNHIDE, place_of

MAX_FRAMES = 5000
PROXIES = (proxies.Server, proxies.Tool)
GUARDS = (ast.Try, ast.With, ast.AsyncWith, getattr(ast, "TryStar", ast.Try))

# The global variables that the session's functions use, and its other names for tools and for helpers that call one.
_used_by_functions: set[str] = set()
_tool_names = {"runtime"}


def rewrite(tree: ast.Module, filename: str, namespace: dict[str, object] | None) -> None:
    """`namespace` is the cell's, and a module has none."""
    rewriter = _Rewriter(filename, {} if namespace is None else namespace)
    limit = sys.getrecursionlimit()
    nodes = list(ast.walk(tree))
    note_rebound_builtins(nodes, namespace or {})
    for node in nodes:
        rewriter.learn_tool_names(node)
    # A long chain of `elif` is a deep tree.
    sys.setrecursionlimit(max(limit, MAX_FRAMES))
    try:
        shared = names_in([tree]) if namespace is None else _used_by_functions
        shared.update(*(rewriter.read_scope(node) for node in walk([tree]) if isinstance(node, SCOPES)))
        flow = Flow(tree.body, shared)
        calls.holders |= flow.holders
        rewriter.read_body(tree.body, flow, set() if namespace is None else calls.holders)
    finally:
        sys.setrecursionlimit(limit)
    new = rewriter.replacements.get
    for node in nodes:
        for field, value in ast.iter_fields(node):
            setattr(node, field, [new(item, item) for item in value] if type(value) is list else new(value, value))


class _Portable(partial[object]):
    """A built-in function of ours, as a global. joblib and dask send a function's globals along to another Python."""

    def __new__(cls, name: str) -> _Portable:
        self = super().__new__(cls, getattr(builtins, name))
        vars(self)["name"] = name
        return self

    def __reduce__(self) -> tuple[Callable[..., object], tuple[str]]:
        """No call is pending there, so each value stays as it is."""
        return eval, (f"getattr(__import__('builtins'), {vars(self)['name']!r}, lambda value, *_: value)",)


class _Rewriter:
    def __init__(self, filename: str, namespace: dict[str, object]) -> None:
        self._filename = filename
        self._namespace = namespace
        self.replacements: dict[ast.AST, ast.expr] = {}

    def learn_tool_names(self, node: ast.AST) -> None:
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("mcp."):
            _tool_names.update(alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.FunctionDef) and self._returned_calls(node.body):
            _tool_names.add(node.name)
        elif isinstance(node, ast.Assign) and self._names_a_tool(node.value):
            _tool_names.update(dotted_name(target).rpartition(".")[2] for target in node.targets)

    def _names_a_tool(self, node: ast.AST) -> bool:
        """A wrong guess costs only overlap: `pending.start` looks at the callee itself."""
        if isinstance(node, ast.Lambda):
            return isinstance(node.body, ast.Call) and self._names_a_tool(node.body.func)
        if isinstance(node, ast.Call):
            return dotted_name(node.func).endswith(("getattr", "partial")) and any(map(self._names_a_tool, node.args))
        name = getattr(node, "id", getattr(node, "attr", "?"))
        if name.startswith("mcp_") or name in _tool_names or type(self._namespace.get(name)) in PROXIES:
            return True
        return isinstance(node, (ast.Attribute, ast.Subscript)) and self._names_a_tool(node.value)

    def _returned_calls(self, body: list[ast.stmt]) -> list[ast.Call]:
        """`try` and `with` must see a call's end, so those inside them do not count."""
        unguarded = walk([ast.Module(body, [])], skip=GUARDS)
        values = [node.value for node in unguarded if isinstance(node, ast.Return)]
        return [value for value in values if isinstance(value, ast.Call) and self._names_a_tool(value.func)]

    def read_scope(self, scope: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef) -> set[str]:
        """Returns the variables of outer scopes that it uses."""
        body: list[ast.stmt] = [ast.Return(scope.body)] if isinstance(scope, ast.Lambda) else scope.body
        nodes = walk(body)
        inner = set().union(*(self.read_scope(node) for node in nodes if isinstance(node, SCOPES)))
        own: set[str] = set()
        if not isinstance(scope, ast.ClassDef):
            own |= {node.arg for node in walk([scope.args]) if isinstance(node, ast.arg)}
            own |= names_in(node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
            own -= {name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
        outer = (names_in(body) | inner) - own
        flow = Flow(body, outer | inner)
        awaited = set()
        if isinstance(scope, ast.AsyncFunctionDef):
            for name, consumers in flow.wanted_at_start.items():
                if flow.may_hold(name) and any(callee == "await" or is_scheduler(callee) for callee, _, _ in consumers):
                    awaited.add(name)
            first_line = scope.decorator_list[0].lineno if scope.decorator_list else scope.lineno
            pending.awaited_parameters[self._filename, first_line] = awaited
        self.read_body(body, flow, flow.holders | awaited)
        for call in self._returned_calls(body):
            if isinstance(scope, ast.AsyncFunctionDef):
                self._wrap(call.func, pending.start)
                self.replacements[call] = ast.Await(self._wrap(call, pending.arrived), **place_of(call))
            else:
                self._wrap(call.func, pending.relay)
        return outer

    def read_body(self, body: list[ast.stmt], flow: Flow, holders: set[str]) -> None:
        for node in reversed(walk(body)):
            consumers = flow.consumers.get(node)
            is_awaited = consumers == {pending.AWAIT} and node not in flow.stored
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in holders:
                if node in flow.shallow:
                    self._wrap(node, pending.result_of)
                if node in flow.stored:
                    self._wrap(node, pending.move, repr(node.id))
                elif consumers and not is_awaited:
                    self._wrap(node, pending.hand_over, *_lookups(consumers))
                elif not consumers and node not in flow.shallow:
                    self._wrap(node, pending.settle, repr(node.id))
            elif isinstance(node, ast.Call) and consumers:
                self._wrap(node.func, pending.start, *([] if is_awaited else _lookups(consumers)))
            elif isinstance(node, ast.Await):
                self._wrap(node.value, pending.awaitable)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                if dotted_name(node.value.func) in ("asyncio.gather", "gather"):
                    self._wrap(node.value, pending.drop)
            # These still work after a cell has given their names to, say, a number.
            if isinstance(node, ast.Call) and dotted_name(node.func) == "display":
                self._wrap(node.func, UNHIDE, "'display'", "'__call__'")
            elif isinstance(node, ast.Attribute) and dotted_name(node.value) == "runtime":
                if isinstance(node.ctx, ast.Load) and node.attr in vars(runtime) and node.attr[0] != "_":
                    self._wrap(node.value, UNHIDE, "'runtime'", repr(node.attr))

    def _wrap(self, node: ast.expr, function: Callable[..., object] | str, *arguments: str) -> ast.expr:
        """Puts `function(node, *arguments)` in the place of `node`."""
        name = function if isinstance(function, str) else pending.builtin_name(function)
        if name not in self._namespace:
            self._namespace[name] = _Portable(name)
        call = ast.parse(f"{name}({', '.join(arguments)})", mode="eval").body
        assert isinstance(call, ast.Call)
        for part in ast.walk(call):
            ast.copy_location(part, node)
        call.args.insert(0, self.replacements.get(node, node))
        self.replacements[node] = call
        return call


def _lookups(consumers: Iterable[pending.Consumer]) -> list[str]:
    """The name is looked up late, since it may not be defined yet when the call is made."""
    return [f"(lambda: {None if each == pending.AWAIT else each[0].partition('.')[0]}, {each})" for each in consumers]
