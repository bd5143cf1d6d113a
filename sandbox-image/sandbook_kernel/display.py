"""Turns values into what the agent and the screen are shown."""

from __future__ import annotations

import io
import json
import sys

from . import calls
from .values import Content, Image, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Shown = dict[str, Any]

IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF")
MAX_IMAGE_BYTES = 32 << 20
# Longer text goes through standard output, which has no size limit.
MAX_TEXT = 1 << 20
# A value with a longer repr is shown as text alone.
MAX_BROWSABLE = 200_000
MAX_TABLE_ROWS, MAX_TABLE_COLUMNS = 200, 50


def display(*values: object) -> None:
    for value in map(calls.settled, values):
        for shown in _describe(value, value if isinstance(value, str) else None):
            calls.ask("show", ValueError, shown=shown)


def describe_result(value: object) -> list[Shown]:
    """What the last expression of a cell shows."""
    if _is_figure(value) and _is_open(value):
        return []
    return _describe(value, None, raw_images=False)


def _describe(value: Any, text: str | None, raw_images: bool = True) -> list[Shown]:
    image = image_bytes(value) if raw_images or not isinstance(value, (bytes, bytearray)) else None
    if image is not None:
        if _is_figure(value) and _is_open(value):
            sys.modules["matplotlib.pyplot"].close(value)
        return [_image(image, getattr(value, "mime_type", None))]
    text = repr(value) if text is None else text
    if len(text) > MAX_TEXT:
        print(text)
        return []
    shown: Shown = {"text": text.encode(errors="backslashreplace").decode()}
    if len(text) <= MAX_BROWSABLE:
        shown["data"] = _browsable(value)
    inside = value if type(value) in (list, tuple) else ()
    return [{"value": shown}, *(_image(item.data or b"", item.mime_type) for item in inside if type(item) is Image)]


def _image(data: bytes, mime_type: str | None) -> Shown:
    if len(data) > MAX_IMAGE_BYTES:
        return {"value": {"text": f"[image not shown: it takes {len(data):,} bytes, over {MAX_IMAGE_BYTES:,}]"}}
    return {"image": {"data": encode(data), "mime_type": mime_type}}


def _browsable(value: Any) -> str | None:
    """JSON text from which the screen draws a tree or a table."""
    if type(value).__name__ == "DataFrame" and hasattr(value, "iloc"):
        part = value.iloc[:MAX_TABLE_ROWS, :MAX_TABLE_COLUMNS]
        names = [str(part.index.name or ""), *map(str, part.columns)]
        value = [dict(zip(names, map(_table_cell, row))) for row in part.itertuples(name=None)]
    if type(value) not in (dict, list) or not value:
        return None
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return None


def _table_cell(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.6g}") if abs(value) < float("inf") else str(value)
    return value if isinstance(value, int) else str(value)[:200]


def image_bytes(value: Any) -> bytes | None:
    if isinstance(value, Content):
        is_image = type(value) is Image or (value.data is not None and (value.mime_type or "").startswith("image/"))
        return (value.data or b"") if is_image else None
    if isinstance(value, (bytes, bytearray)):
        return bytes(value) if value.startswith(IMAGE_SIGNATURES) else None
    if _is_figure(value):
        buffer = io.BytesIO()
        value.savefig(buffer, format="png", bbox_inches="tight")
        return buffer.getvalue()
    for method in ("_repr_png_", "_repr_jpeg_"):
        if hasattr(type(value), method) and isinstance(data := getattr(value, method)(), bytes):
            return data
    return None


def _is_figure(value: object) -> bool:
    module = sys.modules.get("matplotlib.figure")
    return module is not None and isinstance(value, module.Figure)


def _is_open(figure: Any) -> bool:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return bool(pyplot and pyplot.fignum_exists(getattr(figure, "number", None)))


def take_figures() -> list[Shown]:
    """Renders and closes matplotlib's open figures."""
    pyplot = sys.modules["matplotlib.pyplot"]
    try:
        return [_image(image_bytes(pyplot.figure(number)) or b"", "image/png") for number in pyplot.get_fignums()]
    finally:
        pyplot.close("all")


def show_figures(*_: object, **__: object) -> None:
    """Stands in for `pyplot.show`."""
    for shown in take_figures():
        calls.ask("show", ValueError, shown=shown)
