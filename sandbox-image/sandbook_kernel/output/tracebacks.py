"""Describes a cell's errors with the cells' own frames, and none of the kernel's."""

from __future__ import annotations

import linecache
import os
import traceback

from .. import KERNEL_FILE_PREFIX, is_cell_file
from .hints import hint, missing_module

MAX_LENGTH = 1 << 20
MAX_ERRORS = 5
ASYNCIO_FOLDER = os.path.join(os.path.dirname(os.__file__), "asyncio", "")


def describe(errors: list[BaseException]) -> dict[str, str | None]:
    text = "".join(map(_format, errors[:MAX_ERRORS]))
    if len(errors) > MAX_ERRORS:
        text += f"... and {len(errors) - MAX_ERRORS} more calls failed\n"
    if len(text) > MAX_LENGTH:
        text = text[: MAX_LENGTH // 2] + "\n...\n" + text[-MAX_LENGTH // 2 :]
    # The host takes the last line back if the module is a file of the workspace.
    module = missing_module(errors[-1]) if len(errors) <= MAX_ERRORS else None
    return {"name": type(errors[0]).__name__, "traceback": text.rstrip("\n"), "missing_module": module}


def _format(error: BaseException) -> str:
    if origin := vars(error).get("unawaited_at"):
        filename, line = origin
        source = linecache.getline(filename, line).strip()
        place = f'A call that was never awaited failed:\n  File "{filename}", line {line}\n    {source}\n'
        return place + "".join(traceback.format_exception_only(type(error), error))
    report = traceback.TracebackException(type(error), error, error.__traceback__)
    _hide_kernel(report, set())
    return "".join(report.format()) + (f"{advice}\n" if (advice := hint(error)) else "")


def _is_machinery(filename: str) -> bool:
    return filename.startswith((KERNEL_FILE_PREFIX, ASYNCIO_FOLDER)) or "/IPython/" in filename


def _hide_kernel(report: traceback.TracebackException, seen: set[int]) -> None:
    if id(report) in seen:
        return
    seen.add(id(report))
    frames = [frame for frame in report.stack if not _is_machinery(frame.filename)]
    in_cell = [index for index, frame in enumerate(frames) if is_cell_file(frame.filename)]
    report.stack[:] = frames[in_cell[0] :] if in_cell else frames
    for related in (report.__cause__, report.__context__, *(getattr(report, "exceptions", None) or ())):
        if related:
            _hide_kernel(related, seen)
