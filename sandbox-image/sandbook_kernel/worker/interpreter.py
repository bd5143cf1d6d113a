"""Runs a cell to its end: its code, the calls that it left waiting, and what it has to show."""

from __future__ import annotations

import os
import sys

from ..api import calls
from ..compiler import cells
from ..magics import ipython
from ..packages import package_path
from ..transport import link
from . import history, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

    from .loop import SessionLoop
    from .names import Usage
    from .reserve import Reserve


class Outcome:
    def __init__(self) -> None:
        self.shown: list[dict[str, Any]] = []
        self.errors: list[BaseException] = []
        # Also one that means success, which is no error.
        self.exit: SystemExit | None = None
        self.usage: Usage | None = None

    def describe_names(self) -> dict[str, Any]:
        try:
            return self.usage.report(ran_to_its_end=not self.errors) if self.usage else {}
        except Exception:
            return {}  # Memory may have run out, or a thread may be changing a value.

    def describe_errors(self) -> dict[str, Any]:
        try:
            from ..output.tracebacks import describe

            return describe(self.errors)
        except Exception as trouble:
            name = type(self.errors[0]).__name__
            return {"name": name, "traceback": f"{name}, whose traceback cannot be shown: {trouble!r}"}


class Interpreter:
    def __init__(self, namespace: dict[str, Any], reserve: Reserve) -> None:
        self._namespace = namespace
        self._reserve = reserve
        self._has_packages_to_copy = package_path.HAS_SOME_TO_COPY
        # There is none until something imports asyncio.
        self.loop: SessionLoop | None = None
        hooks.after_import("asyncio", self._adopt_asyncio)
        self._running: cells.Cell | None = None
        self._inner_cells = 0
        ipython.install(self._run_inner_cell)

    def _adopt_asyncio(self, _: ModuleType) -> None:
        from .loop import SessionLoop

        self.loop = SessionLoop()

    def execute(self, number: int, source: str, outcome: Outcome, file: str | None = None) -> None:
        """Fills in `outcome` as it goes, since an interrupt may end it at any point. `file` is a script's."""
        pid = os.getpid()
        calls.forget_cell()
        history.note_source(number, source)
        value = None
        try:
            if self.loop:
                self.loop.prepare()
            if ipython.shell:
                ipython.shell.begin_cell(number, source)
            cell = cells.Cell(file or number, source, self._namespace)
            outcome.usage = cell.usage
            value = self._run(cell, source)
            if value is not None:
                _show_result(number, value, outcome)
        except SystemExit as error:
            outcome.exit = error
            if error.code not in (0, None):
                outcome.errors.append(error)
        except Exception as error:
            outcome.errors.append(error)
        if os.getpid() != pid:
            return
        if ipython.shell:
            ipython.shell.end_cell(source, value, outcome.errors)
        if outcome.errors and calls.unawaited:
            # Otherwise it would wait here for approvals that its failure has made pointless.
            link.current().request("failing", {})
        late = self.loop.finish_gathers() if self.loop else []
        outcome.errors += [error for error in late + calls.finish_unawaited() if error not in outcome.errors]
        if calls.holders:
            from ..api.pending import settle_variables

            settle_variables(self._namespace)
        if "matplotlib.pyplot" in sys.modules:
            from ..output.display import take_figures

            outcome.shown += take_figures()

    def _run(self, cell: cells.Cell, source: str) -> object:
        """Gives the cell's value."""
        self._fetch_packages(source, cell.comments)
        if cell.needs_ipython:
            try:
                ipython.require()
            except ImportError as error:
                # The cell may only be asking whether it runs in IPython.
                print(f"[{error}]", file=sys.stderr)
        outer = self._running
        self._running = cell
        try:
            values = [self._evaluate(cell, part) for part in cell.parts]
        finally:
            self._running = outer
            if outer:
                outer.provide_builtins()
        return values[-1] if values else None

    def _run_inner_cell(self, source: str) -> object:
        """For IPython, which runs the body of `%%capture` as a cell."""
        self._inner_cells += 1
        return self._run(cells.Cell(f"in a magic {self._inner_cells}", source, self._namespace, self._running), source)

    def notice_new_packages(self) -> None:
        """After a rollback, since the lost cell may have installed some."""
        package_path.refresh()
        if not package_path.IS_MOUNTED and os.path.isdir(package_path.FOLDER):
            self._has_packages_to_copy = True

    def _fetch_packages(self, source: str, comments: str) -> None:
        if self._has_packages_to_copy and "import" in source:
            from ..packages.package_copy import copy_packages

            self._has_packages_to_copy = False
            copy_packages()
        if "# /// script" in comments:
            from ..packages.installer import install_for_script

            install_for_script(comments)

    def _evaluate(self, cell: cells.Cell, part: CodeType) -> object:
        if part.co_flags & calls.CO_COROUTINE:
            self._session_loop()  # Made while there are descriptors for it.
        self._reserve.hold()
        try:
            if coroutine := cell.start(part):
                self._session_loop().run_cell(coroutine)
            value = cell.value
            if cells.is_coroutine(value) or (self.loop and self.loop.is_gather(value)):
                value = self._session_loop().run_cell(value)
            return value
        finally:
            self._reserve.release_descriptors()

    def _session_loop(self) -> SessionLoop:
        __import__("asyncio")
        assert self.loop
        return self.loop


def _show_result(number: int, value: object, outcome: Outcome) -> None:
    from ..output.display import describe_result

    shown = []
    try:
        shown = describe_result(value)
        outcome.shown += shown
    finally:
        text = shown[0].get("value", {}).get("text", "") if shown else ""
        history.note_value(number, value, is_kept=bool(ipython.shell) or history.is_small(text))
