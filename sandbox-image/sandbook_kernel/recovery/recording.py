"""Records what the clock and the system's randomness give a cell, so that a resume can give the same.

Nothing is seeded or simulated: a value is fresh from the system, or the one that this line of the cell got before.
"""

from __future__ import annotations

import os
import sys
from binascii import a2b_base64, b2a_base64

from .. import is_cell_file
from ..transport import codec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    # A shared generator's functions for reading and setting its state, as JSON values.
    Generator = tuple[Callable[[], Any], Callable[[Any], None]]

# Each kind of value has its own budget, so that a loop that watches the clock leaves room for the ids.
CLOCK, TIMER, RANDOM = "clock", "timer", "random"
BYTES_OF_A_CELL = {CLOCK: 256 << 10, TIMER: 256 << 10, RANDOM: 1 << 20}
BYTES_OF_A_NUMBER = 20


class Recording:
    """Of one run of a cell."""

    def __init__(self, earlier: str | None) -> None:
        """`earlier` is the record of the cell's first run, if this is a later one."""
        record = codec.loads(earlier.encode()) if earlier else {}
        self.is_rerun = earlier is not None
        # By the function and the place that called it. In a rerun they are taken from the end.
        self.values: dict[str, list[Any]] = {place: values[::-1] for place, values in record.get("values", {}).items()}
        self.states: dict[str, Any] = record.get("states", {})
        self.room = {} if self.is_rerun else dict(BYTES_OF_A_CELL)
        self.has_missed = False


class Recorded:
    """Stands in for a built-in function. Like one, and unlike a Python function, it never becomes a method."""

    def __init__(self, function: Any, kind: str) -> None:
        self.__wrapped__ = function
        self._kind = kind
        self.__name__ = self.__qualname__ = function.__name__
        self.__doc__ = function.__doc__

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        value = self.__wrapped__(*arguments, **options)
        recording = _current
        if recording is None or not (recording.is_rerun or recording.room[self._kind] > 0):
            return value
        caller = sys._getframe(1)
        line = _line_of_cell(caller, self._kind)
        if line is None:
            return value
        place = f"{self.__name__}{arguments} {caller.f_code.co_name} {line}"
        if not recording.is_rerun:
            is_bytes = type(value) is bytes
            recording.room[self._kind] -= len(value) * 4 // 3 + 4 if is_bytes else BYTES_OF_A_NUMBER
            if recording.room[self._kind] > 0:
                stored = b2a_base64(value, newline=False).decode() if is_bytes else value
                recording.values.setdefault(place, []).append(stored)
            return value
        try:
            earlier = recording.values[place].pop()
        except (KeyError, IndexError):
            recording.has_missed = True
            return value
        return a2b_base64(earlier) if type(value) is bytes else earlier

    def __reduce__(self) -> str:
        return str(self.__name__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def _line_of_cell(caller: FrameType, kind: str) -> int | None:
    """The line that the call goes back to, or None if the call is not to be recorded."""
    frame: FrameType | None = caller
    while frame:
        filename = frame.f_code.co_filename
        if is_cell_file(filename):
            return frame.f_lineno
        # Libraries time their waits with the timers, and a module may be imported by another cell in a resume.
        if kind == TIMER or filename.startswith("<frozen importlib"):
            return None
        frame = frame.f_back
    return 0 if kind == RANDOM else None


_current: Recording | None = None
_generators: dict[str, Generator] = {}
# Generators whose state a resume could not work out from the cells that it runs.
_unrecorded: set[str] = set()
# In a resume, the states of generators that have not been imported yet.
_awaited_states: dict[str, Any] = {}


def add_generator(name: str, generator: Generator) -> None:
    _generators[name] = generator
    _unrecorded.add(name)
    _settle_generators()


def begin(earlier: str | None) -> None:
    global _current
    _current = Recording(earlier)
    if _current.is_rerun:
        _awaited_states.update(_current.states)
    else:
        _awaited_states.clear()
    _settle_generators()


def _settle_generators() -> None:
    if _current and _current.is_rerun:
        for name in _awaited_states.keys() & _generators.keys():
            _generators[name][1](_awaited_states.pop(name))
    elif _current:
        while _unrecorded:
            name = _unrecorded.pop()
            _current.states[name] = _generators[name][0]()


def end(has_failed: bool) -> dict[str, Any]:
    """Gives what the host is to know."""
    global _current
    recording = _current
    _current = None
    if recording is None:
        return {}
    if has_failed or recording.is_rerun:
        _unrecorded.update(_generators)
    if recording.is_rerun:
        return {"has_unrecorded_values": recording.has_missed}
    if not recording.values and not recording.states:
        return {}
    return {"clock_and_random": codec.dumps({"values": dict(recording.values), "states": recording.states})}


def _stop_after_fork() -> None:
    """Two processes must not get the same random bytes."""
    global _current
    _current = None


os.register_at_fork(after_in_child=_stop_after_fork)
