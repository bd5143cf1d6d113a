"""Opens SQLite databases in WAL mode where the workspace is read-only.

SQLite reads those through a `-shm` file. That exists only while some program has the database open, and cannot be
made here. Without it nothing keeps a writer from changing pages under a query, so the connection watches for that.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

URI_PLACE = 6


def adapt(module: ModuleType, is_read_only: Callable[[str], bool]) -> None:
    """`module` is `sqlite3.dbapi2`."""
    usual_connect = module.connect

    def connect(database: Any, *arguments: Any, **options: Any) -> Any:
        connection = usual_connect(database, *arguments, **options)
        path = _path_of(os.fsdecode(database))
        if not is_read_only(path) or os.path.exists(path + "-shm"):
            return connection
        try:
            module.Cursor(connection).execute("pragma schema_version").close()
        except module.Error as error:
            if "unable to open" in str(error):
                connection.close()
                return _connect_unshared(usual_connect, path, arguments[:URI_PLACE], options)
        return connection

    connect.__doc__ = usual_connect.__doc__
    for holder in (module, sys.modules["sqlite3"]):
        vars(holder)["connect"] = connect


def _path_of(database: str) -> str:
    if database.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        database = unquote(urlsplit(database).path)
    return os.path.realpath(database)


def _connect_unshared(connect: Callable[..., Any], path: str, arguments: Any, options: dict[str, Any]) -> Any:
    from urllib.parse import quote

    before = _stamps(path)
    # A program that crashed leaves commits in the `-wal` file, which `immutable` would pass over.
    has_log = os.path.exists(path + "-wal")
    address = f"file:{quote(os.fsencode(path))}?{'mode=ro&vfs=unix-none' if has_log else 'immutable=1'}"
    connection = connect(address, *arguments, **{**options, "uri": True})
    if has_log:
        connection.execute("pragma locking_mode=exclusive").close()

    def has_changed() -> bool:
        if _stamps(path) == before:
            return False
        print(f"[{os.path.basename(path)} has changed since it was opened. Connect again.]", file=sys.stderr)
        return True

    # Before each statement, and now and then in a long one.
    connection.set_trace_callback(lambda _: has_changed() and connection.interrupt())
    connection.set_progress_handler(has_changed, 10_000)
    return connection


def _stamps(path: str) -> list[tuple[int, int]]:
    """Another reader leaves an empty log, which changes nothing."""
    stamps = []
    for file in (path, path + "-wal"):
        try:
            found = os.stat(file)
        except OSError:
            continue
        if found.st_size:
            stamps.append((found.st_size, found.st_mtime_ns))
    return stamps
