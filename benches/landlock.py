"""The landlock sandbox's start, beside the native one's."""

from functools import partial

from rig import Target, first_reply, in_turns, place

# For both. The landlock sandbox would copy a Python that is in root's home folder.
SYSTEM_PYTHON = {"SANDBOOK_PYTHON": "/usr/bin/python3"}


def targets() -> list[Target]:
    with place("landlock") as landlock, place("native") as native:
        homes = {"landlock": landlock, "native": native}
        times = in_turns({name: partial(first_reply, home | SYSTEM_PYTHON) for name, home in homes.items()})
    return [Target("Launch to the first reply under landlock, ms", times["landlock"], "native", times["native"], 1.1)]
