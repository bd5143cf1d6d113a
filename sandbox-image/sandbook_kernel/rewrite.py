"""Rewrites a cell so that tool calls work with `await` and without it.

- `await x` accepts a value that has already arrived.
- In a coroutine, a pending call that is handed to library code is replaced by its value, since C
  functions accept no stand-in.
- Two kinds of line are noted for `calls.py`: see `CallSites`.
"""

from __future__ import annotations

import ast

from .calls import ARGUMENT, AWAITABLE, CallSites
from .cells import call_builtin

SCHEDULERS = frozenset({"gather", "create_task", "ensure_future", "wait_for", "as_completed"})
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def rewrite(tree: ast.Module) -> CallSites:
    rewriter = _Rewriter(_awaits(tree))
    rewriter.visit(tree)
    return rewriter.sites


def _awaits(node: ast.AST) -> bool:
    if isinstance(node, (ast.Await, ast.AsyncFor, ast.AsyncWith)) or getattr(node, "is_async", False):
        return True
    return any(_awaits(child) for child in ast.iter_child_nodes(node) if not isinstance(child, FUNCTIONS))


def _root(node: ast.expr) -> ast.expr:
    """The `a` of `a.b['c'].d`."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node


def _lines(node: ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, in_coroutine: bool) -> None:
        self.sites = CallSites()
        self.in_coroutine = in_coroutine
        self.guarded = False

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        outer = self.in_coroutine, self.guarded
        self.in_coroutine, self.guarded = isinstance(node, ast.AsyncFunctionDef), False
        self.generic_visit(node)
        self.in_coroutine, self.guarded = outer
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Try(self, node: ast.AST) -> ast.AST:
        outer, self.guarded = self.guarded, True
        self.generic_visit(node)
        self.guarded = outer
        return node

    visit_TryStar = visit_With = visit_Try

    def visit_Return(self, node: ast.Return) -> ast.AST:
        if isinstance(node.value, ast.Call) and not self.guarded:
            name = getattr(_root(node.value.func), "id", "")
            if name.startswith("mcp_") or name == "runtime":
                self.sites.returned.update(_lines(node.value))
        return self.generic_visit(node)

    def visit_Await(self, node: ast.Await) -> ast.AST:
        # What is awaited may itself take awaitables, so its own arguments are left alone.
        awaited = self.generic_visit(node.value) if isinstance(node.value, ast.Call) else self.visit(node.value)
        assert isinstance(awaited, ast.expr)
        node.value = call_builtin(AWAITABLE, awaited)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "attr", getattr(node.func, "id", "")) in SCHEDULERS:
            self.sites.scheduled.update(_lines(node))
        elif self.in_coroutine:
            root = _root(node.func)
            callee = root if isinstance(root, ast.Name) else ast.copy_location(ast.Constant(None), root)
            node.args = [_as_argument(argument, callee) for argument in node.args]
            for keyword in node.keywords:
                keyword.value = _as_argument(keyword.value, callee)
        return node


def _as_argument(argument: ast.expr, callee: ast.expr) -> ast.expr:
    if isinstance(argument, (ast.Name, ast.Call, ast.Subscript, ast.List, ast.ListComp)):
        return call_builtin(ARGUMENT, argument, callee)
    return argument
