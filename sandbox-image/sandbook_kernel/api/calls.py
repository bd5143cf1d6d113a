"""Requests to the host. A call is sent when it is made, and waits for its value unless it is about to be awaited."""

from __future__ import annotations

import _thread
import os
import sys

from .. import KERNEL_FILE_PREFIX
from ..transport import codec, link, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .pending import PendingCall

CO_COROUTINE = 0x80


class MCPError(Exception):
    """A tool call failed. The message has the server's own words."""

    __module__ = "runtime"


unawaited: dict[int, PendingCall] = {}
# The global variables that may hold pending calls. They last beyond their cell while a task has one.
holders: set[str] = set()
# The tools that gave this cell a string with JSON in it.
gave_json_text: dict[str, None] = {}
_notes_given: set[str] = set()


def ask(name: str, error: type[Exception] = MCPError, /, **arguments: Any) -> Any:
    """Sends a request to the host and waits for its value."""
    return decode(link.current().request(name, arguments), error)


def call(name: str, /, **arguments: Any) -> Any:
    """Like `ask`, but a caller that awaits the result gets a pending call."""
    answer = link.current().request(name, arguments)
    tool = arguments.get("tool") if name == "call" else None
    if caller := awaiting_caller(sys._getframe(1)):
        from .pending import PendingCall

        return PendingCall(answer, tool, caller)
    return decode(answer, MCPError, tool)


def awaiting_caller(frame: FrameType | None) -> FrameType | None:
    """The caller, if it went through `pending.start`, or is a library whose next step is `await`."""
    is_started = False
    while frame and frame.f_code.co_filename.startswith(KERNEL_FILE_PREFIX):
        is_started = is_started or frame.f_code.co_name == "started"
        frame = frame.f_back
    if frame and not is_started and frame.f_code.co_flags & CO_COROUTINE:
        from opcode import opname

        is_started = opname[next(filter(None, frame.f_code.co_code[frame.f_lasti + 2 :: 2]))] == "GET_AWAITABLE"
    return frame if is_started else None


def decode(answer: link.Answer, error: type[Exception], tool: str | None = None) -> Any:
    payload = answer.wait()
    if answer.failed:
        raise error(payload.decode())
    plain: Any = {"value": payload.decode()} if answer.kind == wire.TEXT else codec.loads(payload)
    if "noted" in plain:
        note, plain = plain["noted"]
        if note not in _notes_given:
            _notes_given.add(note)
            os.write(2, f"[{note}]\n".encode())
    if "value" in plain:
        if tool and is_json_text(plain["value"]):
            gave_json_text[tool] = None
        return plain["value"]
    from .values import from_plain

    return from_plain(plain)


def is_json_text(value: object) -> bool:
    return type(value) is str and value[:64].lstrip()[:1] + value[-64:].rstrip()[-1:] in ("{}", "[]")


def waited_for(result: Any) -> Any:
    """The value of what `call` has just returned."""
    return result.result() if id(result) in unawaited else result


def finish_unawaited() -> list[BaseException]:
    """Waits for the calls that this thread never awaited, and returns their errors."""
    errors: list[BaseException] = []
    for pending in list(unawaited.values()):
        try:
            if pending.thread == _thread.get_ident():
                pending.result()
        except MCPError as error:
            vars(error)["unawaited_at"] = pending.origin
            errors.append(error)
    return errors


def forget_cell() -> None:
    unawaited.clear()
    gave_json_text.clear()
    _notes_given.clear()
