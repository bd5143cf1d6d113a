"""What it costs to keep each change for undo."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from rig import Client, Target, in_turns, milliseconds, place
from workspace import FILES_EACH, FOLDERS, granted

SMALL_FILES = 10_000
REWRITE = """
for number in range({count}):
    with open(f"{folder}/{{number}}.txt", "w") as file:
        file.write(f"{{number}} {token}\\n" * 20)
"""
SIZES = {"large": 1 << 30, "small": 1 << 20}
SELECT = "import sqlite3\ndb = sqlite3.connect('{}.db')\nprint(db.execute('select * from one').fetchall())\ndb.close()"


def first_write(environment: dict[str, str]) -> Target:
    """The cell that makes a session's first change, after one that mounted the workspace."""
    workspaces = {name: Path(environment["HOME"], name).resolve() for name in ("full", "empty")}
    content = os.urandom((5 << 30) // (FOLDERS * FILES_EACH))
    for folder in (workspaces["full"] / str(number) for number in range(FOLDERS)):
        folder.mkdir(parents=True)
        for number in range(FILES_EACH):
            (folder / f"{number}.bin").write_bytes(content)
    os.sync()

    def trial(name: str) -> float:
        with granted(environment, name)[1] as client:
            client.cell("pass")
            return milliseconds(lambda: client.cell("import os\nopen('new', 'wb').write(os.urandom(9))"), pause=0.05)

    times = in_turns({"full": lambda: trial("full"), "empty": lambda: trial("empty")})
    work = f"The first write among {FOLDERS * FILES_EACH:,} files of 5 GB, ms"
    return Target(work, times["full"], "in an empty workspace", times["empty"], 1.2)


def small_files(environment: dict[str, str]) -> Target:
    workspace, client = granted(environment, "many")
    folders = {"inside": workspace, "outside": workspace.with_name("outside")}
    folders["outside"].mkdir()

    def code(name: str) -> str:
        return REWRITE.format(count=SMALL_FILES, folder=folders[name], token=os.urandom(8).hex())

    with client:
        for name in folders:
            exec(code(name), {})
        client.cell("pass")
        times = in_turns(
            {
                "inside": lambda: milliseconds(lambda: client.cell(code("inside"), "changed"), pause=0.3),
                "outside": lambda: milliseconds(lambda: exec(code("outside"), {}), pause=0.3),
            },
            count=5,
        )
    return Target(
        f"Rewriting {SMALL_FILES:,} small files, ms", times["inside"], "outside a sandbox", times["outside"], 3
    )


def by_size(work: str, client: Client, code: str, expected: str, afterwards: str = "pass") -> Target:
    def trial(name: str) -> float:
        time = milliseconds(lambda: client.cell(code.format(name), expected), pause=0.02)
        client.cell(afterwards)
        return time

    times = in_turns({"large": lambda: trial("large"), "small": lambda: trial("small")})
    return Target(f"{work} of 1 GB, ms", times["large"], "of 1 MB", times["small"], 2)


def large_files(environment: dict[str, str]) -> list[Target]:
    workspace, client = granted(environment, "large")
    with client:
        for name, size in SIZES.items():
            with closing(sqlite3.connect(workspace / f"{name}.db")) as database, database:
                database.execute("create table one as select 4711")
                database.execute("create table padding(content)")
                database.executemany("insert into padding values (zeroblob(?))", [(1 << 18,)] * (size >> 18))
        os.sync()
        client.cell("import os")
        targets = [
            by_size("One `select` on a database", client, SELECT, "4711"),
            by_size("Appending to a file", client, "!echo more >> {}.db", "changed"),
            by_size("Removing a file", client, "os.remove('{}.db')", "removed", afterwards="%undo"),
        ]
    store = Path(environment["HOME"], ".local/state/sandbook").glob("workspaces/*/undo/*/pack")
    assert max(pack.stat().st_size for pack in store) < 64 << 20, "a large file was copied"
    return targets


def targets() -> list[Target]:
    with place() as environment:
        return [*large_files(environment), small_files(environment), first_write(environment)]
