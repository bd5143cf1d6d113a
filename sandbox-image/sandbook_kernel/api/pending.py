"""Calls that have not been waited for, and the built-in functions through which a rewritten cell handles them."""

from __future__ import annotations

import _thread
import builtins
import operator
import sys
from _weakref import ref
from collections.abc import Callable, Generator
from functools import partial
from types import FrameType, FunctionType, GeneratorType, MethodType

from ..transport import link
from . import calls, proxies

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A callee's dotted name, the argument's position, and its keyword, or "*" if the position is only a lower bound.
Consumer = tuple[str, int, str]
AWAIT: Consumer = ("await", 0, "")
# The same at run time, after a function that gives the value of the name's first part.
Lookup = tuple[Callable[[], object], Consumer]
SCHEDULERS = set("gather create_task ensure_future wait wait_for as_completed shield run run_until_complete".split())
# A variable has pending calls up to two containers deep, and a function's arguments add as many.
MAX_DEPTH = 4
CO_VARARGS, CO_ITERABLE_COROUTINE = 0x04, 0x100

# The parameters that each coroutine function of the session awaits, by its file and first line.
awaited_parameters: dict[tuple[str, int], set[str]] = {}
# A `WeakSet` cannot be read while another thread adds to it.
_alive: set[ref[PendingCall]] = set()
# The container that each variable last had, if it has been searched since the latest pending call, and its size.
_searched: dict[str, tuple[Any, int]] = {}


class PendingCall:
    """A cell sees one only in place of a call that failed, and so has no value."""

    def __init__(self, answer: link.Answer, tool: str | None, caller: FrameType) -> None:
        self._answer = answer
        self._tool = tool
        self.origin = caller.f_code.co_filename, caller.f_lineno
        self.thread = _thread.get_ident()
        self._values: list[Any] = []
        calls.unawaited[id(self)] = self
        _alive.add(ref(self, _alive.discard))
        _searched.clear()

    def has_ended(self) -> bool:
        return self._answer.payload is not None

    def result(self) -> Any:
        if not self._values:
            calls.unawaited.pop(id(self), None)
            self._values.append(calls.decode(self._answer, calls.MCPError, self._tool))
            self._answer.parts.clear()
        return self._values[0]

    def result_or_self(self, wait: bool = True) -> Any:
        """Leaves a failure for whoever awaits it."""
        if wait:
            self._answer.wait()
        return self.result() if self.has_ended() and not self._answer.failed else self

    def __await__(self) -> Generator[Any, None, Any]:
        calls.unawaited.pop(id(self), None)
        if not self.has_ended():
            from ..worker.loop import arrival

            yield from arrival(self._answer)
        return self.result()

    def close(self) -> None:
        self._answer.cancel()

    def __bool__(self) -> bool:
        return bool(self.result())

    def __repr__(self) -> str:
        return f"<call of {self._tool or 'runtime'} that {'failed' if self._answer.failed else 'is pending'}>"


def start(function: Any, *consumers: Lookup) -> Any:
    """Stands for `function` in a call whose result goes to `consumers`, or with none, straight to `await`."""
    if function is map:
        return lambda each, *iterables, **options: map(start(each, *consumers), *iterables, **options)
    if not _makes_a_call(function):
        return function
    overlaps = not consumers or any(map(_awaits, consumers))
    if not overlaps and all(consumer != AWAIT for _, consumer in consumers):
        return function

    def started(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return result if overlaps else _with_values(result, 0)

    return started


def relay(function: Any) -> Any:
    """Stands for `function` in a call whose result a helper returns: whoever called the helper decides."""
    return start(function) if calls.awaiting_caller(sys._getframe(1).f_back) else function


def _makes_a_call(function: Any) -> bool:
    if type(function) in (MethodType, partial):
        return _makes_a_call(function.func if type(function) is partial else function.__func__)
    if type(function) is FunctionType:
        return builtin_name(relay) in function.__code__.co_names or function.__module__ == f"{__package__}.runtime"
    return type(function) is proxies.Tool


def _awaits(lookup: Lookup) -> bool:
    """Whether the callee is asyncio's own, or a coroutine function that awaits this very argument."""
    from inspect import getattr_static

    find, (name, position, keyword) = lookup
    try:
        callee: Any = find()
        for attribute in name.split(".")[1:]:
            found = getattr_static(callee, attribute)  # A property must not run twice.
            callee = getattr(callee, attribute) if type(found) in (FunctionType, classmethod, staticmethod) else found
    except (NameError, AttributeError):
        return False
    if type(callee) not in (FunctionType, MethodType, partial):
        return False
    if str(getattr(callee, "__module__", "")).partition(".")[0] == "asyncio" and callee.__name__ in SCHEDULERS:
        return keyword in ("", "*") and (position == 0 or callee.__name__ == "gather")
    if not (code := getattr(callee, "__code__", None)):
        return False
    position += type(callee) is MethodType
    if keyword in ("", "*") and position >= code.co_argcount and code.co_flags & CO_VARARGS:
        keyword = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
    elif not keyword and position < code.co_argcount:
        keyword = code.co_varnames[position]
    return keyword in awaited_parameters.get((code.co_filename, code.co_firstlineno), ())


def hand_over(value: Any, consumer: Lookup) -> Any:
    return _with_values(value, MAX_DEPTH) if _alive and not _awaits(consumer) else value


def move(value: Any, variable: str) -> Any:
    """A pending call may go from one variable to another. A container of them may not, since both could see it."""
    return value if type(value) is PendingCall else settle(value, variable)


def result_of(value: Any) -> Any:
    return value.result() if type(value) is PendingCall else value


def settle(value: Any, variable: str) -> Any:
    """Every other use of a variable that may hold pending calls."""
    if _alive and type(value) in (list, dict):
        searched, size = _searched.get(variable, (None, 0))
        if size == len(value) and searched is value:
            return value
        _searched[variable] = _with_values(value, MAX_DEPTH), len(value)
        return value
    return _with_values(result_of(value), MAX_DEPTH)


def settle_variables(namespace: dict[str, Any]) -> None:
    """Leaves plain values for later cells."""
    _searched.clear()
    have_all_ended = all(call is None or call.has_ended() for call in [each() for each in list(_alive)])
    for name in namespace.keys() & calls.holders:
        namespace[name] = _with_values(namespace[name], MAX_DEPTH, wait=False)
    if have_all_ended:
        calls.holders.clear()


def drop(gather: object) -> None:
    """Nobody awaits this gather, and its calls must still end before the next statement."""
    for call in getattr(gather, "_sandbook_calls", ()):
        call.result_or_self()


def _with_values(value: Any, depth: int, wait: bool = True) -> Any:
    kind = type(value)
    if kind is PendingCall:
        return value.result_or_self(wait)
    if kind is GeneratorType and value.__name__ == "<genexpr>" and BUILTINS.keys() & value.gi_code.co_names:
        return (_with_values(item, MAX_DEPTH) for item in value)
    if not (depth and _alive and kind in (list, tuple, set, dict)):
        return value
    old = list(value.values() if kind is dict else value)
    new = [_with_values(item, depth - 1, wait) for item in old]
    if all(map(operator.is_, old, new)):
        return value
    if kind is dict:
        value.update(zip(list(value), new))
    elif kind is list:
        value[:] = new
    elif kind is tuple or all(type(item).__hash__ for item in new):
        return kind(new)
    return value


def is_awaitable(value: object) -> bool:
    if isinstance(value, GeneratorType):
        return bool(value.gi_code.co_flags & CO_ITERABLE_COROUTINE)
    return hasattr(type(value), "__await__")


def awaitable(value: Any) -> Any:
    return value if is_awaitable(value) else arrived(value)


async def arrived(value: object) -> object:
    return await value if isinstance(value, PendingCall) else _with_values(value, MAX_DEPTH)


def builtin_name(function: Callable[..., object]) -> str:
    return f"__sandbook_{function.__name__}__"


BUILTINS = {
    builtin_name(each): each for each in (start, relay, hand_over, move, result_of, settle, drop, awaitable, arrived)
}
vars(builtins).update(BUILTINS)
