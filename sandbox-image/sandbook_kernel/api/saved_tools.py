"""The source text that defines a function again in another session."""

from __future__ import annotations

import ast
import dis
import inspect
import sys
import textwrap
from types import CodeType
from typing import Any

from .. import is_cell_file
from .cell_globals import STORED_NAMES

CONSTANT_TYPES = (str, bytes, int, float, bool, type(None), list, tuple, dict, set)
MAX_CONSTANT = 10_000


def source_of(function: Any) -> str:
    """The function, after the imports, constants and helper functions that it names."""
    if not _is_from_a_cell(function) or function.__name__ == "<lambda>":
        raise TypeError("save_tool takes a function that a cell defined with `def`")
    if captured := inspect.unwrap(function).__code__.co_freevars:
        raise ValueError(
            f"{function.__name__} uses {', '.join(captured)} of an enclosing function, so it cannot be saved"
        )
    return "\n".join(_define(function, {function.__name__}))


def _is_from_a_cell(value: Any) -> bool:
    inner = inspect.unwrap(value) if inspect.isfunction(value) or hasattr(type(value), "cache_info") else None
    return inspect.isfunction(inner) and is_cell_file(inner.__code__.co_filename)


def _define(function: Any, defined: set[str]) -> list[str]:
    function = inspect.unwrap(function)
    source = inspect.getsource(function)
    # Under `if`, an indented definition parses without touching the text of its strings.
    node: Any = ast.parse("if 1:\n" + source).body[0] if source[0].isspace() else ast.parse(source)
    definition = node.body[0]
    definition.decorator_list = [item for item in definition.decorator_list if ast.unparse(item) != "save_tool"]
    text = textwrap.dedent(ast.unparse(definition))
    lines = []
    for name in dict.fromkeys(_global_names(compile(text, "<saved>", "exec", dont_inherit=True))):
        if name not in defined and name in function.__globals__:
            defined.add(name)
            lines += _provide(name, function.__globals__[name], defined, function.__name__)
    return [*lines, text]


def _global_names(code: CodeType) -> list[str]:
    """Those that the code reads, and not their namesakes in lambdas, comprehensions, classes and inner functions."""
    names = []
    assigned = set()
    for step in dis.get_instructions(code):
        if step.opname == "STORE_NAME":
            assigned.add(step.argval)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS") and step.argval not in assigned:
            names.append(step.argval)
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [name for name in names if name != "__name__"] + [name for part in inner for name in _global_names(part)]


def _provide(name: str, value: Any, defined: set[str], user: str) -> list[str]:
    if inspect.ismodule(value):
        if value.__name__ != name:
            return [f"import {STORED_NAMES.get(value.__name__, value.__name__)} as {name}"]
        # `import urllib.parse` binds only `urllib`.
        parts = [part for part, item in vars(value).items() if sys.modules.get(f"{name}.{part}") is item]
        return [f"import {name}", *(f"import {name}.{part}" for part in parts if not part.startswith("_"))]
    if _is_from_a_cell(value) and value.__name__ != "<lambda>":
        return [*_define(value, defined), *([f"{name} = {value.__name__}"] if value.__name__ != name else [])]
    home = getattr(value, "__module__", None) or ""
    own_name = getattr(value, "__name__", name)
    if home != "__main__" and getattr(sys.modules.get(home), own_name, None) is value is not None:
        return [f"from {STORED_NAMES.get(home, home)} import {own_name} as {name}"]
    if type(value) in CONSTANT_TYPES and len(text := repr(value)) <= MAX_CONSTANT and _is_literal(text):
        return [f"{name} = {text}"]
    raise ValueError(
        f"{user} uses the variable {name}, which cannot be saved: make it inside the function, or pass it in"
    )


def _is_literal(text: str) -> bool:
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return False
    return True
