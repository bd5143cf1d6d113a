"""Puts the project's environment, the user's programs and the `git` command on `PATH`."""

from __future__ import annotations

import marshal
import os
import sys

from ..packages import package_path
from ..supervisor.proxy_setup import SHARED_MEMORY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = SHARED_MEMORY + "/sandbook-project"
SYSTEM_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin")
PYTHON = sys.executable
# Without optional locks, a cell's `git status` is never in the way of the person's `git commit`. The workspace is a
# mount, at whose top git would stop looking for the repository.
GIT_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}

_variables: dict[str, str] = {}


def set_up(project: dict[str, Any], workspace: str) -> None:
    os.makedirs(FOLDER + "/bin", exist_ok=True)
    _set_variables(project["variables"])
    for name, text in project["home_files"].items():
        _write(os.path.join(os.environ["HOME"], name), text.encode())
    _link_all(os.environ["HOME"], project["home_links"])
    _set_path(project["environment"], project["path"])
    _set_up_git({**project["git"], "workspace": workspace})


def _set_variables(variables: dict[str, str]) -> None:
    """Each value once, so that what a cell has set since stays."""
    for name, value in variables.items():
        if _variables.get(name) != value:
            os.environ[name] = _variables[name] = value


def _set_path(environment: str | None, users_folders: list[str]) -> None:
    """`python3` stays the Python of the cells, and the other programs are those that the user gets."""
    first = [FOLDER + "/bin", package_path.FOLDER + "/bin"]
    if environment:
        first.append(environment + "/bin")
    if os.path.dirname(PYTHON) not in SYSTEM_FOLDERS:
        first.append(os.path.dirname(PYTHON))
    elif users_folders:
        first.append(FOLDER + "/python")
        _link_all(FOLDER + "/python", {"python": PYTHON, "python3": PYTHON})
    wanted = [*first, *users_folders]
    if _variables.get("PATH") != os.pathsep.join(wanted):
        _variables["PATH"] = os.pathsep.join(wanted)
        os.environ["PATH"] = os.pathsep.join(dict.fromkeys([*wanted, *os.get_exec_path()]))


def _set_up_git(git: dict[str, Any]) -> None:
    programs = (os.path.join(folder, "git") for folder in os.get_exec_path() if not folder.startswith(FOLDER))
    program = next((program for program in programs if os.access(program, os.X_OK)), None)
    if not program:
        return
    _write(FOLDER + "/git-ignore", git["ignore"].encode())
    _write(FOLDER + "/git-user", f'{git["config"]}[core]\nexcludesFile = "{FOLDER}/git-ignore"\n'.encode())
    if not os.path.exists(FOLDER + "/git-config"):
        # What a cell sets with `git config --global` goes here, and stays.
        _write(FOLDER + "/git-config", b"[include]\npath = git-user\npath = ~/.gitconfig\n")
    _set_variables({"GIT_CONFIG_GLOBAL": FOLDER + "/git-config", **GIT_VARIABLES})
    if git["advice"] or git["masked"]:
        importer: Any = __spec__.loader
        _write(FOLDER + "/git.py", importer.sources[f"{__package__}.git_command"])
        _write(FOLDER + "/git-settings", marshal.dumps({**git, "program": program}))
        python = os.path.realpath(PYTHON).replace("'", "'\\''")
        _write(FOLDER + "/bin/git", f"#!/bin/sh\nexec '{python}' -I -S '{FOLDER}/git.py' \"$@\"\n".encode(), 0o755)


def _write(path: str, content: bytes, mode: int = 0o644) -> None:
    """In one step, since a child process may be reading it."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(os.open(path + ".new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(content)
    os.replace(path + ".new", path)


def _link_all(folder: str, targets: dict[str, str]) -> None:
    for name, target in targets.items():
        link = os.path.join(folder, name)
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(target, link)
