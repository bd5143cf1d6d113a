"""Gives the running Python the packages of the workspace's environment."""

from __future__ import annotations

import os
import sys

from ..packages import package_path
from ..packages.child_packages import read_path_files_in_children

SITE_NAMES = ("site-packages", "dist-packages")
OWN_VERSION = f"python{sys.version_info[0]}.{sys.version_info[1]}{'t' if 't' in sys.abiflags else ''}"

_adopted = ""


def adopt(folder: str) -> str | None:
    """Its `.pth` files run now. Returns what the cell should know."""
    global _adopted
    if folder == _adopted:
        return None
    name = os.path.relpath(folder)
    try:
        versions = [entry for entry in sorted(os.listdir(folder + "/lib")) if entry.startswith("python3")]
    except OSError as error:
        return f"The environment {name} is not used: {error}"
    if not versions:
        return None  # It is being made.
    _adopted = folder
    version = OWN_VERSION if OWN_VERSION in versions else versions[-1]
    packages = f"{folder}/lib/{version}/site-packages"
    is_virtual = os.path.exists(folder + "/pyvenv.cfg")
    os.environ["VIRTUAL_ENV" if is_virtual else "CONDA_PREFIX"] = folder
    if packages in sys.path:
        return None  # `interpreter.py` has started the environment's own Python.
    others = [path for path in sys.path if path.endswith(SITE_NAMES)]
    sys.path[:] = [path for path in sys.path if path not in others]
    sys.modules["site"].addsitedir(packages)
    if version != OWN_VERSION or _includes_system_packages(folder):
        sys.path += others
    if version == OWN_VERSION and os.access(folder + "/bin/python", os.X_OK):
        sys.prefix = sys.exec_prefix = folder
        sys.executable = folder + "/bin/python"
        return None
    os.environ["PYTHONPATH"] = os.pathsep.join([os.environ.get("PYTHONPATH", package_path.FOLDER), packages])
    read_path_files_in_children(packages)
    if version == OWN_VERSION:
        return None
    return (
        f"The environment {name} is for {version}, and this is {OWN_VERSION}, so its compiled packages may not load. "
        "Its own Python takes over at `%restart`, if the sandbox has that. In a container, choose an `--image` with it."
    )


def _includes_system_packages(folder: str) -> bool:
    try:
        with open(folder + "/pyvenv.cfg", "rb") as file:
            return b"include-system-site-packages=true" in file.read().lower().replace(b" ", b"")
    except OSError:
        return False
