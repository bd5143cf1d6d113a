"""Turns the kernel's sources into bytecode for `boot.py`. It runs on the host, and runs none of what it compiles.

`build.rs` names their folder. sandbook itself sends them to standard input.
"""

import marshal
import sys
from importlib.util import MAGIC_NUMBER
from pathlib import Path

if len(sys.argv) > 1:
    folder = Path(sys.argv[1])
    files = sorted(folder.glob("sandbook_kernel/**/*.py"))
    names = [".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__") for file in files]
    sources = zip(names, map(Path.read_bytes, files))
else:
    parts = sys.stdin.buffer.read().split(b"\0")
    sources = zip(map(bytes.decode, parts[::2]), parts[1::2])
# Each by itself, so that a start loads only the modules that it imports.
compiled = {name: marshal.dumps(compile(source, f"<{name}>", "exec")) for name, source in sources}
sys.stdout.buffer.write(MAGIC_NUMBER + marshal.dumps(compiled))
