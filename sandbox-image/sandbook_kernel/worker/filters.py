"""The seccomp filter that stops a call of this process, or of one that it starts, for another process to answer.

It guards nothing: without it there is no way out of the sandbox, and no way to change the workspace. A process can have
only one listener, and its children cannot be given another. So the filter stops changes to files from the start, and
the supervisor lets them go on until there is a broker.
"""

from __future__ import annotations

import os
import struct

from .. import stopped_calls
from ..transport import descriptors, link, wire

SECCOMP = {"x86_64": 317, "aarch64": 277}
SET_FILTER, FOR_ALL_THREADS, NEW_LISTENER, UNINTERRUPTED = 1, 0x1 | 0x10, 0x8, 0x20

# Why there is no filter, as under gVisor. Only the proxy is left then.
failure: Exception | None = None


def install() -> None:
    global failure
    if os.environ.get("SANDBOOK_SANDBOX") == "landlock":
        return  # Its launcher has the listener.
    try:
        listener = _new_listener()
    except (OSError, ImportError, KeyError) as error:
        failure = error
        return
    descriptors.send(link.door, listener, wire.DOOR_LISTENER)
    os.close(listener)


def _new_listener() -> int:
    # `ctypes` itself would take five times as long to import.
    import _ctypes

    class Long(_ctypes._SimpleCData):  # type: ignore[type-arg]
        _type_ = "l"

    class Function(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
        _restype_ = Long

    steps = bytearray(stopped_calls.filter_program())
    start = Long.from_buffer(steps)
    program = struct.pack("HP", len(steps) // 8, _ctypes.addressof(start))
    syscall = Function(_ctypes.dlsym(_ctypes.dlopen(None), "syscall"))  # type: ignore[arg-type]
    # Linux has had UNINTERRUPTED since 5.19.
    for flags in (FOR_ALL_THREADS | NEW_LISTENER | UNINTERRUPTED, FOR_ALL_THREADS | NEW_LISTENER):
        listener: int = syscall(SECCOMP[os.uname().machine], SET_FILTER, flags, program)
        if listener >= 0:
            return listener
    raise OSError(_ctypes.get_errno(), os.strerror(_ctypes.get_errno()))
