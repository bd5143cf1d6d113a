"""Puts the workspace's packages on the path. This part runs at every start, so it is kept apart from `installer.py`."""

from __future__ import annotations

import os
import sys


def _interpreter() -> str:
    """What wheels must fit. `target.rs` is the other end."""
    try:
        library = (os.confstr("CS_GNU_LIBC_VERSION") or "musl").replace(" ", "")
    except (ValueError, OSError):
        library = "musl"
    threads = "t" if "t" in sys.abiflags else ""
    python = f"{sys.implementation.name}{sys.version_info[0]}.{sys.version_info[1]}{threads}"
    return f"{python}-{os.uname().machine}-{'.'.join(library.split('.')[:2])}"


INTERPRETER = _interpreter()
# Without a mount, the packages are copied in.
IS_MOUNTED = "SANDBOOK_PACKAGES" in os.environ
FOLDER = os.path.join(
    os.environ.get("SANDBOOK_PACKAGES") or os.environ.get("SANDBOOK_TEMPORARY", "/tmp") + "/.packages", INTERPRETER
)
HAS_SOME_TO_COPY = bool(os.environ.pop("SANDBOOK_PACKAGES_TO_COPY", ""))

_path_files_read: set[str] = set()


def add() -> None:
    """Both come after the standard library, so that a `token.py` cannot break the kernel's late imports."""
    others = (index for index, path in enumerate(sys.path) if path.endswith(("site-packages", "dist-packages")))
    position = next(others, len(sys.path))
    sys.path[position:position] = ["", FOLDER]
    for variable, folder in (("PYTHONPATH", FOLDER), ("PATH", FOLDER + "/bin")):
        os.environ[variable] = os.pathsep.join(filter(None, (folder, os.environ.get(variable))))
    refresh()


def refresh() -> None:
    sys.path_importer_cache.pop(FOLDER, None)
    for name in sorted(os.listdir(FOLDER)) if os.path.isdir(FOLDER) else ():
        if name.endswith(".pth") and name not in _path_files_read:
            _path_files_read.add(name)
            sys.modules["site"].addpackage(FOLDER, name, None)
            from .child_packages import read_path_files_in_children

            read_path_files_in_children(FOLDER)
