"""Answers the screen's questions about the variables, without running any of the cells' code."""

from __future__ import annotations

import builtins
import inspect
import keyword
import reprlib
from typing import Any

from . import calls, proxies

MAX_ITEMS = 500
MAX_DETAIL = 200
SIMPLE_TYPES = (str, bytes, int, float, complex, bool, type(None), range)
CONTAINERS = (list, tuple, dict, set, frozenset)


class _SafeRepr(reprlib.Repr):
    def repr1(self, x: Any, level: int) -> str:
        return super().repr1(x, level) if type(x) in SIMPLE_TYPES + CONTAINERS else f"<{type(x).__name__}>"


def answer(question: dict[str, Any], namespace: dict[str, Any]) -> list[dict[str, str]]:
    """`path` and `prefix` ask for completions. Without them, the variables are listed."""
    try:
        if question.get("prefix") is None:
            found = {
                name: value for name, value in namespace.items() if name[:1] != "_" and not inspect.ismodule(value)
            }
        else:
            found = _completions(question["path"], question["prefix"], namespace)
        return [_describe(name, value) for name, value in list(found.items())[:MAX_ITEMS]]
    except Exception:
        return []  # A wrong name, or an object that objects to being looked at.


def _completions(path: list[str], prefix: str, namespace: dict[str, Any]) -> dict[str, Any]:
    scope = {**dict.fromkeys(keyword.kwlist, keyword), **vars(builtins), **namespace}
    if path:
        owner = scope[path[0]]
        for name in path[1:]:
            owner = inspect.getattr_static(owner, name)
        names = [] if isinstance(owner, proxies.Server) else dir(owner)
        scope = {name: inspect.getattr_static(owner, name, None) for name in names if name.startswith(prefix)}
    wanted = (name for name in scope if name.startswith(prefix) and (prefix.startswith("_") or name[0] != "_"))
    return {name: scope[name] for name in sorted(wanted)}


def _describe(name: str, value: Any) -> dict[str, str]:
    kind = "keyword" if keyword.iskeyword(name) else type(value).__name__
    return {"name": name, "kind": kind, "detail": "" if kind == "keyword" else _detail(value)[:MAX_DETAIL]}


def _detail(value: Any) -> str:
    if isinstance(value, (proxies.Server, proxies.Tool, calls.PendingCall)):
        return ""
    if inspect.isroutine(value) or inspect.isclass(value):
        try:
            return str(inspect.signature(value)).replace("'", "")
        except (TypeError, ValueError):
            return "(...)"
    if type(value) in CONTAINERS:
        return f"{len(value):,} items  {_SafeRepr().repr(value)}"
    if type(value) is int and value.bit_length() > 4096:
        return f"{value.bit_length():,} bits"
    if type(value) in SIMPLE_TYPES:
        shortener = _SafeRepr()
        shortener.maxstring = MAX_DETAIL
        return shortener.repr(value)
    if type(value).__module__.split(".")[0] in ("numpy", "pandas") and hasattr(value, "shape"):
        return f"shape {value.shape}"
    return ""
