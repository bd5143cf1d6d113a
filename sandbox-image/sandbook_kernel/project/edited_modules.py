"""Has `import` load a module of the user's afresh once its file was edited, with the modules that import it."""

from __future__ import annotations

import builtins
import os
import sys

from ..magics import ipython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any

MAX_NAMES = 5


class Source:
    """A module's file, as it was when the module was loaded."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content_hash = hash(content)
        # `None` until the content has been compared once.
        self.stamp: tuple[int, int, int] | None = None
        self.imports: set[str] = set()

    def is_edited(self) -> bool:
        try:
            found = os.stat(self.path)
            stamp = (found.st_size, found.st_mtime_ns, found.st_ctime_ns)
            if stamp != self.stamp:
                with open(self.path, "rb") as file:
                    if hash(file.read()) != self.content_hash:
                        return True
                self.stamp = stamp
        except FileNotFoundError:
            # Elsewhere it may be a temporary file, whose module is meant to outlive it.
            return bool(_workspace) and self.path.startswith(_workspace + "/")
        except OSError:
            return False  # There is nothing newer to load.
        return False


_sources: dict[str, Source] = {}
_imported_by_cells: set[str] = set()
# Taken out of `sys.modules`, and not loaded again yet. A cell's variables may still hold them.
_dropped: set[str] = set()
# The files are looked at for each import at the top of a cell, and for the others once a cell.
_outdated: set[str] | None = None
_usual_import = builtins.__import__
_watches_imports = False
_workspace = ""


def set_workspace(folder: str) -> None:
    global _workspace
    _workspace = folder


def note_loading(name: str, path: str, content: bytes) -> bool:
    """Returns whether it has been loaded before."""
    global _usual_import, _watches_imports
    if name == "__main__" or name not in sys.modules:
        return False  # It is run as a script.
    if not _watches_imports:
        _watches_imports = True
        _usual_import = builtins.__import__
        builtins.__import__ = _import
        # The import that is under way began too early to be seen.
        _imported_by_cells.add(name)
    was_loaded = name in _sources
    _sources[name] = Source(path, content)
    _sources[name].imports.add(name.rpartition(".")[0])
    _dropped.discard(name)
    if _outdated:
        _outdated.discard(name)
    return was_loaded


def note_for_reply() -> str | None:
    global _outdated
    _outdated = None
    stale = _edited() | (_dropped & _imported_by_cells)
    names = sorted(name for name in stale if os.path.exists(_sources[name].path))
    if not names:
        return None
    listed = ", ".join(names[:MAX_NAMES]) + (", ..." if len(names) > MAX_NAMES else "")
    return f"Code was edited, and these old modules stay in use until an `import` reloads them: {listed}."


def _edited() -> set[str]:
    if ipython.autoreloads_all_modules():
        return set()
    return {name for name, source in list(_sources.items()) if name in sys.modules and source.is_edited()}


def _edited_and_their_importers() -> set[str]:
    outdated = added = _edited()
    while added:
        added = {name for name, source in list(_sources.items()) if source.imports & added} - outdated
        outdated = outdated | added
    return outdated


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
) -> ModuleType:
    global _outdated
    importer = globals.get("__name__") if isinstance(globals, dict) else None
    if importer == "__main__" or importer in _sources:
        package = (globals.get("__package__") or "").rsplit(".", level - 1)[0] if level else ""
        module = ".".join(filter(None, (package, name)))
        members = {f"{module}.{member}" for member in fromlist or ()}
        parts = module.split(".")
        names = members | {".".join(parts[:count]) for count in range(1, len(parts) + 1)}
        (_imported_by_cells if importer == "__main__" else _sources[importer].imports).update(names)
        if importer == "__main__" and locals is globals:
            _outdated = None
        if not names.isdisjoint(_sources):
            _drop_outdated(names)
            for member in members & _dropped:
                if module in sys.modules:
                    _usual_import(member)  # Its package still has the old one.
    return _usual_import(name, globals, locals, fromlist or (), level)


def _drop_outdated(wanted: set[str]) -> None:
    global _outdated
    if _outdated is None:
        _outdated = _edited_and_their_importers()
    if wanted & _outdated:
        outdated, _outdated = _outdated, set()
        for name in outdated.intersection(sys.modules):
            _drop(name)


def _drop(name: str) -> None:
    module = sys.modules.pop(name)
    if os.path.exists(_sources[name].path):
        _dropped.add(name)
        return
    # It was removed or moved, so the name now means another file, or none.
    del _sources[name]
    package, _, member = name.rpartition(".")
    members = getattr(sys.modules.get(package), "__dict__", {})
    if members.get(member) is module:
        del members[member]
