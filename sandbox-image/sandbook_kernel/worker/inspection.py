"""Answers the screen's questions about the variables, without running any of the cells' code.

The next cell waits for an answer, so the work on a value is bounded however large it is, and only `repr`s that are
known to be quick are called.
"""

from __future__ import annotations

import builtins
import collections
import inspect
import json
import keyword
import math
import sys
import types
from collections.abc import Iterable
from itertools import islice
from typing import Any

from ..api.proxies import Server, Verbatim

MAX_NAMES = 500
MAX_SHORT = 200
SHORT_ITEMS = 6
# What an opened value may hold.
MAX_ITEMS, MAX_COLUMNS, MAX_PARTS, MAX_DEPTH, MAX_CHARACTERS = 10_000, 200, 100_000, 20, 2_000_000
MAX_BITS = 4096

SCALARS = (int, float, complex, bool, type(None), range)
CONTAINERS: tuple[Any, ...] = (dict, list, tuple, set, frozenset, collections.deque)
ROUTINES = (types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType, type)
QUICK_MODULES = ("datetime", "decimal", "fractions", "pathlib", "uuid", "ipaddress")
PANDAS_SCALARS = ("Timestamp", "Timedelta", "Period", "Interval", "NaTType", "NAType")

Answer = dict[str, str]


def answer(question: dict[str, Any], namespace: dict[str, Any]) -> list[Answer]:
    """A `prefix` asks for completions after `path`. Else a `path` opens that variable, and none lists them all."""
    try:
        if question.get("prefix") is not None:
            found = _completions(question["path"], question["prefix"], namespace)
        elif question.get("path"):
            return [_open(question["path"][0], namespace[question["path"][0]])]
        else:
            found = {name: value for name, value in namespace.copy().items() if _is_variable(name, value)}
        return [_describe(name, value) for name, value in islice(found.items(), MAX_NAMES)]
    except Exception:
        return []  # A wrong name, or an object that objects to being looked at.


def _is_variable(name: object, value: object) -> bool:
    return type(name) is str and name[:1] != "_" and not issubclass(type(value), types.ModuleType)


def _completions(path: list[str], prefix: str, namespace: dict[str, Any]) -> dict[str, Any]:
    scope = {**dict.fromkeys(keyword.kwlist, keyword), **vars(builtins), **namespace}
    if path:
        owner = scope[path[0]]
        for name in path[1:]:
            owner = inspect.getattr_static(owner, name)
        names = [] if isinstance(owner, Server) else dir(owner)
        scope = {name: inspect.getattr_static(owner, name, None) for name in names if name.startswith(prefix)}
    wanted = (name for name in scope if name.startswith(prefix) and (prefix.startswith("_") or name[0] != "_"))
    return {name: scope[name] for name in sorted(wanted)}


def _describe(name: str, value: Any) -> Answer:
    if keyword.iskeyword(name):
        return {"name": name, "kind": "keyword", "detail": ""}
    try:
        size = _size(value)
        detail = _detail(value)[:MAX_SHORT]
    except Exception:
        size = detail = ""  # A task changed it meanwhile. The other variables are still listed.
    return {
        "name": name,
        "kind": type(value).__name__,
        "size": size,
        "detail": detail.encode(errors="replace").decode(),
    }


def _is(value: object, module: str, name: str) -> bool:
    return type(value) is getattr(sys.modules.get(module), name, None)


def _container(value: object) -> Any:
    """The built-in type that it is or extends. That type's own methods bypass whatever a subclass overrides."""
    return next((base for base in CONTAINERS if issubclass(type(value), base)), None)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _size(value: Any) -> str:
    if base := _container(value):
        return _counted(base.__len__(value), "item")
    if type(value) in (str, bytes, bytearray):
        return _counted(len(value), "character" if type(value) is str else "byte")
    if _is(value, "numpy", "ndarray") or _is(value, "pandas", "DataFrame") or _is(value, "pandas", "Series"):
        return " \N{MULTIPLICATION SIGN} ".join(f"{length:,}" for length in value.shape)
    return ""


def _detail(value: Any) -> str:
    if type(value) in ROUTINES:
        return _signature(value)
    if _is(value, "pandas", "DataFrame"):
        return ", ".join(_label(name) for name in value.columns[:MAX_SHORT])
    if _is(value, "numpy", "ndarray") or _is(value, "pandas", "Series"):
        start = value.flat[: SHORT_ITEMS + 1] if _is(value, "numpy", "ndarray") else value.iloc[: SHORT_ITEMS + 1]
        return f"{value.dtype} {_short(start.tolist())}"
    if fields := _fields(value):
        return ", ".join(f"{name}={_short(field, 1)}" for name, field in islice(fields.items(), SHORT_ITEMS))
    short = _short(value)
    return "" if short == f"<{type(value).__name__}>" else short


def _signature(routine: Any) -> str:
    """Defaults and annotations are replaced by text, since a signature would call their own `repr`."""
    try:
        signature = inspect.signature(routine)
    except (TypeError, ValueError):
        return "(...)"

    def annotation(value: Any) -> Any:
        is_quick = type(value) is type or type(value).__module__ in ("typing", "types")
        return value if is_quick else Verbatim(_label(value))

    def tamed(parameter: inspect.Parameter) -> inspect.Parameter:
        default = parameter.default if parameter.default is parameter.empty else Verbatim(_short(parameter.default, 1))
        return parameter.replace(default=default, annotation=annotation(parameter.annotation))

    parameters = [tamed(parameter) for parameter in signature.parameters.values()]
    return str(signature.replace(parameters=parameters, return_annotation=annotation(signature.return_annotation)))


def _fields(value: object) -> dict[str, Any]:
    """The attributes of an object whose class a cell defined."""
    if type(value).__module__ != "__main__" or _container(value):
        return {}
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return {name: field for name, field in islice(attributes.items(), MAX_ITEMS) if _is_variable(name, field)}


def _label(value: object) -> str:
    return value[:MAX_SHORT] if type(value) is str else _short(value, 1)


def _short(value: Any, levels: int = 2) -> str:
    kind = type(value)
    if kind is int and value.bit_length() > MAX_BITS:
        return f"<int of {value.bit_length():,} bits>"
    if kind in (str, bytes, bytearray):
        return repr(value[:MAX_SHORT]) + ("..." if len(value) > MAX_SHORT else "")
    if kind in SCALARS or kind.__module__.split(".")[0] in QUICK_MODULES:
        return repr(value)
    if _is_library_scalar(value):
        return str(value)
    if not (base := _container(value)):
        return f"<{kind.__name__}>"
    items = islice(dict.items(value) if base is dict else base.__iter__(value), SHORT_ITEMS if levels else 0)
    if base is dict:
        parts = [f"{_short(key, 0)}: {_short(item, levels - 1)}" for key, item in items]
    else:
        parts = [_short(item, levels - 1) for item in items]
    opening, closing = "()" if base is tuple else "{}" if base in (dict, set, frozenset) else "[]"
    return opening + ", ".join(parts + ["..."] * (base.__len__(value) > len(parts))) + closing


def _is_library_scalar(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    if numpy and issubclass(type(value), (numpy.number, numpy.bool_, numpy.datetime64)):
        return True
    return type(value).__module__.split(".")[0] == "pandas" and type(value).__name__ in PANDAS_SCALARS


def _open(name: str, value: Any) -> Answer:
    """The detail is the value as JSON, and the size says if that is not all of it."""
    copier = _Copier()
    described = _describe(name, value)
    data = json.dumps(copier.copy(value, 0), ensure_ascii=False).encode(errors="replace").decode()
    size = described["size"] + (", of which only the start is here" if copier.has_cut else "")
    return {**described, "size": size.lstrip(", "), "detail": data}


class _Copier:
    """Makes plain data of any value, within one budget."""

    def __init__(self) -> None:
        self.parts = MAX_PARTS
        self.characters = MAX_CHARACTERS
        self.has_cut = False

    def copy(self, value: Any, depth: int) -> object:
        self.parts -= 1
        kind = type(value)
        if kind is str:
            kept = value[: max(self.characters, MAX_SHORT)]
            self.characters -= len(kept)
            self.has_cut |= len(kept) < len(value)
            return kept
        if kind in (bool, type(None)) or (kind is int and value.bit_length() <= MAX_BITS):
            return value
        if kind is float and math.isfinite(value):
            return value
        if depth < MAX_DEPTH and (inside := self._inside(value, depth + 1)) is not None:
            return inside
        self.has_cut |= bool(_size(value)) and (kind not in (bytes, bytearray) or len(value) > MAX_SHORT)
        text = _detail(value) or _short(value)
        # Describing takes longer than copying, roughly in step with the text's length.
        self.parts -= len(text) // 4
        return text

    def _inside(self, value: Any, depth: int) -> object:
        if _is(value, "pandas", "Series"):
            value = value.iloc[: MAX_ITEMS + 1].to_frame()
        if _is(value, "pandas", "DataFrame"):
            self.has_cut |= value.shape[1] > MAX_COLUMNS
            part = value.iloc[: MAX_ITEMS + 1, :MAX_COLUMNS]
            names = distinct_labels([part.index.name or "", *part.columns])
            rows = self._some(part.itertuples(name=None))
            return [{name: self.copy(field, depth) for name, field in zip(names, row)} for row in rows]
        if _is(value, "numpy", "ndarray"):
            if value.ndim < 2:
                return self.copy(value[: MAX_ITEMS + 1].tolist() if value.ndim else value.item(), depth)
            return [self.copy(row, depth) for row in self._some(value)]
        base = _container(value)
        if base not in (None, dict):
            return [self.copy(item, depth) for item in self._some(base.__iter__(value))]
        if base is None and not (value := _fields(value)):
            return None
        pairs = [(key, self.copy(item, depth)) for key, item in self._some(dict.items(value))]
        return dict(zip(distinct_labels(key for key, _ in pairs), (item for _, item in pairs)))

    def _some(self, items: Iterable[Any]) -> Iterable[Any]:
        for count, item in enumerate(items):
            if count >= MAX_ITEMS or self.parts <= 0:
                self.has_cut = True
                return
            yield item


def distinct_labels(keys: Iterable[object]) -> list[str]:
    """Keys as text. Those that would read the same are numbered, so that none is lost."""
    seen: collections.Counter[str] = collections.Counter()
    labels = []
    for label in map(_label, keys):
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return labels
