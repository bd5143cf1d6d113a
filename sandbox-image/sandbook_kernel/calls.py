"""Calls that work with `await` and without it.

A call is sent when it is made. A coroutine gets a `PendingCall`; any other caller waits and gets the value.
"""

from __future__ import annotations

import _thread
import json
import operator
import os
import sys
from collections import deque
from types import GeneratorType

from . import CELL_FILE_PREFIX, KERNEL_FILE_PREFIX, link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from types import FrameType
    from typing import Any

# The built-in names that `rewrite.py` puts into cells.
AWAITABLE, ARGUMENT = "__sandbook_awaitable__", "__sandbook_argument__"
CO_COROUTINE, CO_ITERABLE_COROUTINE, CO_ASYNC_GENERATOR = 0x80, 0x100, 0x200
EXPRESSION_FRAMES = frozenset({"<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>", "<lambda>"})
UNSET = object()


class MCPError(Exception):
    """A tool call failed. The message has the server's own words."""

    __module__ = "runtime"


class CallSites:
    """Lines of a cell where a call need not wait although its caller is not a coroutine."""

    def __init__(self) -> None:
        # `return mcp_x.tool()` in a plain helper: whoever called the helper decides.
        self.returned: set[int] = set()
        # Inside `gather(...)` and its like.
        self.scheduled: set[int] = set()


call_sites: dict[str, CallSites] = {}
unawaited: dict[int, PendingCall] = {}
_NO_SITES = CallSites()
_parse = json.JSONDecoder().raw_decode
_pending_made = False


def ask(name: str, error: type[Exception] = MCPError, /, **arguments: Any) -> Any:
    """Sends a request to the host and waits for its value."""
    return _decode(link.current().request(name, arguments), error)


def call(name: str, /, **arguments: Any) -> Any:
    """Like `ask`, but a caller that can await gets a pending call."""
    answer = link.current().request(name, arguments)
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(KERNEL_FILE_PREFIX):
        frame = frame.f_back
    return PendingCall(answer, frame) if frame and _can_await(frame) else _decode(answer, MCPError)


def _can_await(frame: FrameType | None) -> bool:
    while frame:
        code = frame.f_code
        if not code.co_filename.startswith(CELL_FILE_PREFIX):
            return bool(code.co_flags & CO_COROUTINE) and not code.co_filename.startswith(KERNEL_FILE_PREFIX)
        sites = call_sites.get(code.co_filename, _NO_SITES)
        if code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR) or frame.f_lineno in sites.scheduled:
            return True
        if code.co_name not in EXPRESSION_FRAMES and frame.f_lineno not in sites.returned:
            return False
        frame = frame.f_back
    return False


def _decode(answer: link.Answer, error: type[Exception]) -> Any:
    payload = answer.wait()
    if answer.failed:
        raise error(payload.decode())
    plain = _parse(payload.decode())[0]
    if "noted" in plain:
        note, plain = plain["noted"]
        os.write(2, f"[{note}]\n".encode())
    if "value" in plain:
        return plain["value"]
    from .values import from_plain

    return from_plain(plain)


class PendingCall:
    """A call on its way. Await it, or use it as its value and it waits."""

    __slots__ = ("__weakref__", "_answer", "_origin", "_steps", "_thread", "_value")

    def __init__(self, answer: link.Answer, caller: FrameType) -> None:
        global _pending_made
        self._answer = answer
        self._origin = caller.f_code.co_filename, caller.f_lineno
        self._steps: Generator[Any, None, Any] | None = None
        self._thread = _thread.get_ident()
        self._value: Any = UNSET
        unawaited[id(self)] = self
        _pending_made = True

    def _result(self) -> Any:
        if self._value is UNSET:
            unawaited.pop(id(self), None)
            self._value = _decode(self._answer, MCPError)
            self._answer.parts.clear()
        return self._value

    def __await__(self) -> Generator[Any, None, Any]:
        unawaited.pop(id(self), None)
        if self._answer.payload is None:
            from .loop import arrival

            yield from arrival(self._answer)
        return self._result()

    # With these three, asyncio takes it for a coroutine.
    def send(self, value: None) -> Any:
        self._steps = self._steps or self.__await__()
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        self.close()
        return (self._steps or self.__await__()).throw(*error)

    def close(self) -> None:
        unawaited.pop(id(self), None)
        self._answer.cancel()

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "cr_", "gi_")):
            raise AttributeError(name)
        return getattr(self._result(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self._result(),), 0)

    __hash__ = object.__hash__


def _forward(name: str, function: Callable[..., Any], reflected: bool = False) -> None:
    def method(self: PendingCall, *others: Any) -> Any:
        operands = [settled(operand) for operand in (self, *others)]
        return function(*(reversed(operands) if reflected else operands))

    setattr(PendingCall, f"__{name}__", method)


for _function in (repr, str, format, bool, len, iter, reversed, int, float, round, abs):
    _forward(_function.__name__, _function)
for _name in ("getitem", "setitem", "delitem", "contains", "index", "neg", "eq", "ne", "lt", "le", "gt", "ge"):
    _forward(_name, getattr(operator, _name))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "or", "and"):
    _forward(_name, getattr(operator, f"__{_name}__"))
    _forward("r" + _name, getattr(operator, f"__{_name}__"), reflected=True)


def settled(value: Any) -> Any:
    return value._result() if type(value) is PendingCall else value


async def _arrived(value: object) -> object:
    return value


def is_awaitable(value: object) -> bool:
    if isinstance(value, GeneratorType):
        return bool(value.gi_code.co_flags & CO_ITERABLE_COROUTINE)
    return hasattr(type(value), "__await__")


def awaitable(value: Any) -> Any:
    return value if is_awaitable(value) else _arrived(value)


def as_argument(value: Any, callee: object) -> Any:
    """What to pass to `callee`, or to a method of it, for `value`."""
    if type(value) is PendingCall:
        return value if _may_await(callee) else value._result()
    if type(value) is list and value and type(value[0]) is PendingCall and not _may_await(callee):
        # Functions that only rearrange a list leave its calls overlapping.
        if not any(callee is harmless for harmless in (len, zip, enumerate, list, tuple, set, iter, reversed)):
            value[:] = map(settled, value)
    return value


def _may_await(callee: Any) -> bool:
    if isinstance(callee, (list, set, dict, deque)):
        return True
    home = callee.__name__ if isinstance(callee, type(sys)) else getattr(callee, "__module__", None)
    return isinstance(home, str) and home.split(".")[0] in ("__main__", "asyncio", "_asyncio", "inspect")


def finish_unawaited() -> list[BaseException]:
    """Waits for the calls that this thread never awaited, and returns their errors."""
    errors: list[BaseException] = []
    for pending in list(unawaited.values()):
        try:
            if pending._thread == _thread.get_ident():
                pending._result()
        except MCPError as error:
            vars(error)["unawaited_at"] = pending._origin
            errors.append(error)
    return errors


def replace_with_values(namespace: dict[str, Any]) -> None:
    """Leaves plain values in the variables, for later cells."""
    global _pending_made
    if _pending_made:
        _pending_made = False
        for name, value in list(namespace.items()):
            if type(value) is list and value and type(value[0]) is PendingCall:
                value[:] = map(_value_if_arrived, value)
            elif type(value) is PendingCall:
                namespace[name] = _value_if_arrived(value)


def _value_if_arrived(value: Any) -> Any:
    return value._value if type(value) is PendingCall and value._value is not UNSET else value


def _encode_pending(encoder: json.JSONEncoder, value: Any) -> Any:
    return value._result() if type(value) is PendingCall else _refuse_to_encode(encoder, value)


_refuse_to_encode = json.JSONEncoder.default
json.JSONEncoder.default = _encode_pending  # type: ignore[method-assign, assignment]
