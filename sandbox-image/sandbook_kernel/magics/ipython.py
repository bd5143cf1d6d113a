"""Brings in the real IPython when it is first needed. This part runs at every start, so it imports nothing."""

from __future__ import annotations

import builtins
import os
import sys
from _frozen_importlib_external import PathFinder

from ..packages import package_path
from ..worker import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType
    from typing import Any

BUILTIN = "__sandbook_ipython__"
# A cell that uses or defines one of these expects IPython to be running.
NAMES_THAT_NEED_IT = ("get_ipython", "__IPYTHON__", "_ipython_display_", "_repr_pretty_")
# Installing IPython gives both.
MODULES = ("IPython", "matplotlib_inline")

# None until something imports IPython.
shell: Any = None


def install(run_inner_cell: Callable[[str], object]) -> None:
    main = sys.modules["__main__"]

    def start(_: ModuleType) -> None:
        global shell
        from .ipython_shell import Shell

        shell = Shell.start(main, run_inner_cell)

    vars(builtins)[BUILTIN] = require
    hooks.after_import("IPython", start)
    sys.meta_path.append(_Installer())


def require() -> Any:
    """Gives the shell."""
    __import__("IPython")
    if shell is None:
        raise ImportError("this needs IPython, which did not start. Try: %pip install -U ipython, and then %restart")
    return shell


def autoreloads_all_modules() -> bool:
    magics = shell and shell.magics_manager.registry.get("AutoreloadMagics")
    return bool(magics and magics._reloader.enabled and magics._reloader.check_all)


class _Installer:
    """The last of the finders. It leaves alone a library that only looks whether IPython is there."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in MODULES or _is_imported_by_a_library(sys._getframe(1)):
            return None
        from ..packages import installer

        try:
            installer.install(["ipython"])
        except installer.InstallError as error:
            raise ModuleNotFoundError(f"this needs IPython, which the sandbox does not have. {error}") from None
        return PathFinder.find_spec(name)


def _is_imported_by_a_library(frame: FrameType) -> bool:
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen", "sandbook_kernel")):
        frame = frame.f_back
    file = frame.f_code.co_filename
    return file.startswith((package_path.FOLDER, os.path.dirname(os.__file__))) or "-packages/" in file
