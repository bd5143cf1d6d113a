"""Lets the supervisor start workers with the Python of the workspace's environment, where that is not its own."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import marshal
import os
import sys
from _frozen_importlib_external import MAGIC_NUMBER

from ..supervisor.proxy_setup import SHARED_MEMORY
from ..transport import codec, shortcut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PROBE = "import sys; sys.exit(sys.version_info < (3, 9))"
PROBE_SECONDS = 10


def other_python(view: bytes) -> str | None:
    environment = codec.loads(view)["project"]["environment"]
    if not environment:
        return None
    python = f"{environment}/bin/python"
    return python if os.path.realpath(python) != os.path.realpath(sys.executable) else None


def works(python: str) -> bool:
    """It may need a library that the sandbox lacks, or be for another system."""
    child = os.fork()
    if child:
        return os.waitpid(child, 0)[1] == 0
    try:
        _signal.alarm(PROBE_SECONDS)
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nothing, stream)
        os.execv(python, [python, "-c", PROBE])
    finally:
        os._exit(1)


def become_worker(view: bytes, door: int) -> None:
    """Hands the kernel to `boot.py` as the host does. It returns if there is no other Python that works."""
    python = other_python(view)
    if not python or not works(python):
        return
    importer: Any = __spec__.loader
    sources = b"\0".join(part for name, source in importer.sources.items() for part in (name.encode(), source))
    path = f"{SHARED_MEMORY}/sandbook-kernel-{os.getpid()}"
    with open(path, "w+b") as file:
        os.unlink(path)
        for block in (sources, MAGIC_NUMBER + marshal.dumps(importer.compiled)):
            file.write(len(block).to_bytes(4, "big") + block)
        file.seek(0)
        os.dup2(file.fileno(), 0)
    for descriptor in (door, *shortcut.DESCRIPTORS):
        os.set_inheritable(descriptor, True)
    variables = {
        "SANDBOOK_SIDE_PIPES": " ".join(map(str, shortcut.DESCRIPTORS)),
        "SANDBOOK_SHARED_MEMORY": SHARED_MEMORY,
    }
    os.execve(python, [python, "-u", "-c", importer.sources["boot"], str(door)], {**os.environ, **variables})


def serve_as_worker(door: int) -> None:
    """Where `boot.py` goes on, in the other Python."""
    import _socket

    from ..worker.main import Worker

    os.set_inheritable(door, False)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    Worker(_socket.socket(fileno=door)).serve()
