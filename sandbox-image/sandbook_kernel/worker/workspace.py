"""Follows the workspace as the host mounts it. The host does the guarding: all of this is a courtesy."""

from __future__ import annotations

import errno
import fcntl
import os
import sys

from ..project import edited_modules
from ..transport import codec, descriptors
from . import filters, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

MAX_PATHS = MAX_CAUSES = 20
TROUBLES = {errno.EROFS: "read_only", errno.EACCES: "closed", errno.EBUSY: "closed"}

_message = b""
_view: dict[str, Any] = {}
_news: list[str] = []
_has_left_a_throwaway = False


def follow(message: bytes) -> None:
    """Each change of access is a new mount on top, which a working directory or an open file does not see."""
    global _message, _view, _has_left_a_throwaway
    if message == _message:
        return
    view = codec.loads(message)
    if _view.get("access") == "throwaway":
        _has_left_a_throwaway = True
    try:
        os.chdir(_place_in(view["folder"]))
        os.environ["PWD"] = os.getcwd()
    except OSError as error:
        _news.append(f"The sandbox's user cannot enter the workspace: {error}")
    sys.dont_write_bytecode = True
    sys.path_importer_cache.pop(view["folder"], None)
    if not _view:
        hooks.after_import("sqlite3.dbapi2", _adapt_sqlite)
    _message = message
    _view = view
    edited_modules.set_workspace(view["folder"])
    _follow_project(view)
    if view["access"] == "write" and filters.failure:
        _news.append(f"The workspace stays read-only, because the sandbox refused a seccomp filter: {filters.failure}")


def _follow_project(view: dict[str, Any]) -> None:
    from ..project import environment, programs

    project = view["project"]
    try:
        programs.set_up(project, view["folder"])
        if project["environment"] and (note := environment.adopt(project["environment"])):
            _news.append(note)
    except (Exception, SystemExit) as error:
        _news.append(f"The project's environment and programs could not be set up: {error!r}")


def _adapt_sqlite(module: ModuleType) -> None:
    from ..project import databases

    databases.adapt(module, lambda path: _view["access"] == "read" and _holds(path))


def _place_in(folder: str) -> str:
    """Where to work in a new mount: a cell may have changed its directory in the last one."""
    try:
        return os.getcwd() if _view and os.path.isdir(os.getcwd()) else folder
    except OSError:
        return folder


def _holds(path: str) -> bool:
    return bool(_view) and (os.path.abspath(path) + "/").startswith(_view["folder"] + "/")


def is_writable() -> bool:
    return _view.get("access") == "write"


def what_is_writable(error: OSError) -> str | None:
    """The host has more to say about a path in the workspace."""
    if not _view:
        return f"Only {os.environ.get('PWD', 'the working directory')} and /tmp are writable."
    if any(map(_holds, _paths_of(error))):
        return None
    return "Only /tmp is writable." if _view["access"] == "read" else "Only the workspace and /tmp are writable."


def begin_cell() -> None:
    """On the main thread, which alone may close what cells have opened."""
    global _has_left_a_throwaway
    if _has_left_a_throwaway:
        _has_left_a_throwaway = False
        _cut_off_writers()
    for line in dict.fromkeys(_news):
        print(f"[{line}]", file=sys.stderr)
    _news.clear()


def end_cell() -> None:
    if note := edited_modules.note_for_reply():
        print(f"[{note}]", file=sys.stderr)


def trouble(error: BaseException | None) -> dict[str, Any] | None:
    """The paths that an error or its cause is about, for the host to say how to get at them."""
    for _ in range(MAX_CAUSES):
        if error is None or isinstance(error, OSError):
            break
        error = error.__cause__ or error.__context__
    if not isinstance(error, OSError):
        return None
    by_number = next((kind for number, kind in TROUBLES.items() if number == error.errno), None)
    kind = "missing" if isinstance(error, FileNotFoundError) else by_number
    return {"kind": kind, "paths": _paths_of(error)} if kind else None


def _paths_of(error: OSError) -> list[str]:
    try:
        paths = [os.fsdecode(name) for name in (error.filename, error.filename2) if name is not None]
        if not paths:
            # numpy, pandas and others give the path only in their own sentences.
            words = (word.strip("'\",:") for word in str(error).split())
            paths = [word for word in words if "." in word[:-1] or "/" in word][:MAX_PATHS]
        return [os.path.realpath(path) for path in paths] if _view else paths
    except Exception:
        return []  # A cell can put anything into an error.


def _cut_off_writers() -> None:
    """What they wrote from now on would be lost without a word."""
    writers = {}
    for fd in descriptors.all_open():
        try:
            path = os.readlink(f"/proc/self/fd/{fd}")
            is_writer = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        except OSError:
            continue  # The listing's own descriptor.
        if is_writer and path.startswith("/") and _holds(path):
            writers[fd] = path
            name = os.path.relpath(path, _view["folder"])
            _news.append(f"A resumed cell had opened a throwaway copy of {name}. Open it again.")
    if writers:
        from ..recovery.takeover import close_for_good

        close_for_good(writers)
