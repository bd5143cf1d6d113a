"""The files grant: a large read beside the same one outside, and an empty cell in a large workspace."""

import os
from pathlib import Path

from rig import Client, Target, headless, in_turns, milliseconds, place

FOLDERS, FILES_EACH = 2000, 100
READ = "size = 0\nwith open({!r}, 'rb', 0) as file:\n    while part := file.read(1 << 20): size += len(part)"


def granted(environment: dict[str, str], name: str) -> tuple[Path, Client]:
    """The files are first mounted for the first cell, so the workspace can be filled until then."""
    workspace = Path(environment["HOME"], name).resolve()
    workspace.mkdir(exist_ok=True)
    return workspace, headless({**environment, "SANDBOOK_WORKSPACE": str(workspace), "SANDBOOK_FILES": "write"})


def large_read(environment: dict[str, str]) -> Target:
    workspace, client = granted(environment, "data")
    with client:
        megabyte = os.urandom(1 << 20)
        with open(workspace / "large.bin", "wb") as file:
            file.writelines([megabyte] * 1024)
            os.fsync(file.fileno())
        code = READ.format(file.name)
        times = in_turns(
            {
                "inside": lambda: milliseconds(lambda: client.cell(f"{code}\nsize >> 20", "1024")),
                "outside": lambda: milliseconds(lambda: exec(code, {})),
            }
        )
    return Target("Reading a 1 GB file, ms", times["inside"], "outside a sandbox", times["outside"], 1.1)


def large_tree(environment: dict[str, str]) -> Target:
    (workspace, full), (_, empty) = granted(environment, "full"), granted(environment, "empty")
    with full, empty:
        for folder in (workspace / str(number) for number in range(FOLDERS)):
            folder.mkdir()
            for number in range(FILES_EACH):
                (folder / f"{number}.txt").touch()
        full.cell("import os\nlen(os.listdir())", str(FOLDERS))
        empty.cell("import os\nlen(os.listdir())", "0")
        times = in_turns(
            {
                "full": lambda: milliseconds(lambda: full.cell("pass"), runs=20, pause=0.01),
                "empty": lambda: milliseconds(lambda: empty.cell("pass"), runs=20, pause=0.01),
            }
        )
    work = f"An empty cell among {FOLDERS * FILES_EACH:,} files, ms"
    return Target(work, times["full"], "in an empty workspace", times["empty"], 1.1)


def targets() -> list[Target]:
    with place() as environment:
        return [large_read(environment), large_tree(environment)]
