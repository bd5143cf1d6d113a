"""The argument of `python -c`: reads the kernel from standard input and starts it.

Nothing is mounted or installed, so any image with Python works, on any engine. `src/kernel/code.rs` is the other end.
"""

import sys
import time

# The working directory may be the user's, with a `json.py` of its own. The worker puts it back, further on.
if "" in sys.path:
    sys.path.remove("")

import marshal
import os
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import MAGIC_NUMBER
from types import ModuleType

if tuple(sys.version_info) < (3, 9):
    sys.exit("sandbook needs Python 3.9 or later, and this is " + sys.version.split()[0])


def read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit(1)
    return data


def read_block() -> bytes:
    return read(int.from_bytes(read(4), "big"))


class Importer:
    def __init__(self, sources: bytes, bytecode: bytes) -> None:
        parts = sources.split(b"\0")
        self.sources = dict(zip(map(bytes.decode, parts[::2]), parts[1::2]))
        self.packages = {name.rpartition(".")[0] for name in self.sources}
        # What `precompile.py` made, if the host has it and it is for this Python.
        self.compiled = marshal.loads(bytecode[len(MAGIC_NUMBER) :]) if bytecode.startswith(MAGIC_NUMBER) else {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in self.sources:
            return None
        return ModuleSpec(name, self, is_package=name in self.packages)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in self.compiled:
            exec(marshal.loads(self.compiled[name]), vars(module))
        else:
            exec(compile(self.sources[name], "<" + name + ">", "exec"), vars(module))


# TZ holds only the zone's present rule. Its file, if there is one here, knows the earlier ones too.
zone = os.environ.pop("SANDBOOK_ZONE", "")
if os.path.isfile("/usr/share/zoneinfo/" + zone):
    os.environ["TZ"] = zone
    time.tzset()

sys.meta_path.insert(0, Importer(read_block(), read_block()))
if len(sys.argv) > 1:
    # The supervisor has started this Python, with a descriptor that leads back to it.
    __import__("sandbook_kernel.project.interpreter").project.interpreter.serve_as_worker(int(sys.argv[1]))
__import__("sandbook_kernel.supervisor.main").supervisor.main.main()
