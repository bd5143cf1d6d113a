"""Which variables a cell read and changed. No code that a cell has defined runs here."""

from __future__ import annotations

import _ast
from binascii import crc32
from itertools import islice
from types import FunctionType

from .prompts import passwords

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_NAMES = 500
SAMPLE = 20
SIZED = (list, dict, set, bytearray)
SCOPES = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.Lambda, _ast.ClassDef)
COMPREHENSIONS = (_ast.ListComp, _ast.SetComp, _ast.DictComp, _ast.GeneratorExp)
MUTATORS = {"append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse", "update", "add", "discard"}
CONSTANTS = (int, str, float, bool, type(None), bytes, complex, range)
CONTAINERS = (list, dict, tuple, set, frozenset)
ARRAYS = ("ndarray", "DataFrame", "Series", "float64", "int64")
HISTORY_OF_IPYTHON = ("_ih", "_oh", "_dh")
MODULES_OF_PLAIN_VALUES = ("datetime", "decimal", "uuid")


class Usage:
    """Compares the variables before and after. The code tells of changes in place, which that cannot show."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._before = _identities(namespace)
        self._loaded: set[str] = set()
        self._written: set[str] = set()
        self._assigned: set[str] = set()

    def note(self, tree: _ast.Module) -> None:
        for statement in tree.body:
            self._walk(statement)
            # From here on, the cell reads its own value.
            if isinstance(statement, _ast.Assign):
                self._assigned.update(target.id for target in statement.targets if isinstance(target, _ast.Name))

    def _walk(self, statement: _ast.AST) -> None:
        nodes: list[tuple[Any, bool]] = [(statement, True)]
        while nodes:
            node, runs_here = nodes.pop()
            kind = type(node)
            if kind is _ast.Name:
                if type(node.ctx) is _ast.Load:
                    self._load(node.id)
                elif runs_here:
                    self._written.add(node.id)
            elif kind is list:
                nodes += [(item, runs_here) for item in node]
            elif kind is not _ast.Constant and isinstance(node, _ast.AST):
                if runs_here and (name := _changed_in_place(node)):
                    self._written.add(name)
                    self._load(name)
                runs_here = runs_here and kind not in SCOPES and kind not in COMPREHENSIONS
                nodes += [(getattr(node, field, None), runs_here) for field in node._fields]

    def _load(self, name: str) -> None:
        if name in self._before and name not in self._assigned:
            self._loaded.add(name)
            value = self._namespace.get(name)
            if type(value) is FunctionType and value.__globals__ is self._namespace:
                self._loaded.update(self._before.keys() & value.__code__.co_names)

    def report(self, ran_to_its_end: bool) -> dict[str, Any]:
        after = _identities(self._namespace)
        changed = {name for name, _ in after.items() ^ self._before.items()}
        if ran_to_its_end:
            changed |= self._written & after.keys()
        values = {name: self._namespace.get(name) for name in sorted(changed)[:MAX_NAMES]}
        return {
            "read": sorted(self._loaded)[:MAX_NAMES],
            "changed": {name: _digest(value) for name, value in values.items()},
            "kinds": {name: kind for name, value in values.items() if (kind := _kind(value, 3))},
        }


def _identities(namespace: dict[str, Any]) -> dict[str, tuple[int, int]]:
    """Ids, because a reference would keep alive what the cell frees."""
    return {
        name: (id(value), len(value) if type(value) in SIZED else 0)
        for name, value in list(namespace.items())
        if type(name) is str and not name.startswith("__") and name not in HISTORY_OF_IPYTHON
    }


def _changed_in_place(node: Any) -> str | None:
    kind = type(node)
    if kind is _ast.AugAssign:
        node = node.target
    elif kind is _ast.Call and type(node.func) is _ast.Attribute:
        if node.func.attr not in MUTATORS and all(keyword.arg != "inplace" for keyword in node.keywords):
            return None
        node = node.func
    elif kind not in (_ast.Subscript, _ast.Attribute) or type(node.ctx) is _ast.Load:
        return None
    while type(node) in (_ast.Subscript, _ast.Attribute):
        node = node.value
    return node.id if type(node) is _ast.Name else None


def _kind(value: Any, depth: int) -> str | None:
    """A constant cannot change, and data does not change when it is read. Of a container, the first items are seen."""
    kind = type(value)
    if kind in CONSTANTS:
        return "constant"
    if kind in CONTAINERS:
        items = islice(value.values() if kind is dict else value, 3 if depth else 0)
        return "data" if all(_kind(item, depth - 1) for item in items) else None
    library = str(kind.__module__).partition(".")[0]
    if library in MODULES_OF_PLAIN_VALUES and kind.__name__ != "Context":
        return "constant"
    is_array = library in ("numpy", "pandas", "polars") and kind.__name__ in ARRAYS
    return "data" if is_array else None


def _digest(value: object) -> int:
    """Sixteen bits: enough to notice another value, and too few to give one away."""
    sample = _sample(value, 2)
    if sample is None:
        try:
            sample = _sample(_contents(value), 3)
        except Exception:
            sample = None  # It has no attributes, or its library has changed.
    return crc32(ascii(sample).encode()) & 0xFFFF


def _contents(value: Any) -> object:
    """What an object holds, as plain values, for the kinds that cells' results usually have."""
    kind = type(value)
    library = str(kind.__module__).partition(".")[0]
    is_table = kind.__name__ in ("DataFrame", "Series")
    if issubclass(kind, dict):
        return list(islice(dict.values(value), SAMPLE))
    if issubclass(kind, list):
        return list(islice(list.__iter__(value), SAMPLE))
    if issubclass(kind, tuple):
        return list(islice(tuple.__iter__(value), SAMPLE))
    if library == "pandas" and is_table:
        return value.iloc[:SAMPLE].to_numpy().tolist()
    if library == "polars" and is_table:
        return value.head(SAMPLE).rows() if kind.__name__ == "DataFrame" else value.head(SAMPLE).to_list()
    if library == "numpy" and hasattr(kind, "item"):
        return value.item()
    if library == "pathlib":
        return str(value)
    if library in ("__main__", "subprocess") and kind.__name__ != "Popen":
        return object.__getattribute__(value, "__dict__")
    return None


def _sample(value: Any, depth: int) -> object:
    kind = type(value)
    if kind is int:
        return value % (1 << 61)
    if kind is str and passwords and any(password and password in value for password in passwords):
        return "a password"
    if kind in (str, bytes):
        return len(value), value[:200], value[-200:]
    if kind in (float, bool) or kind.__module__ in MODULES_OF_PLAIN_VALUES:
        return str(value)
    if kind in (list, tuple, dict):
        items = islice(value.values() if kind is dict else value, SAMPLE if depth else 0)
        return len(value), [_sample(item, depth - 1) for item in items]
    if kind.__module__ == "numpy" and kind.__name__ == "ndarray":
        return value.shape, _sample(value.flat[:SAMPLE].tolist(), 1)
    return len(value) if kind in SIZED else None
