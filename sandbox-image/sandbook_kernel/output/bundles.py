"""A bundle is Jupyter's form of an output: the same thing in several MIME types. This makes them without IPython."""

from __future__ import annotations

import sys

from ..api.values import Content, Image
from . import figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Bundle = dict[str, Any]

PLAIN = "text/plain"
MARKDOWN = "text/markdown"
JSON = "application/json"
# JSON text from which the screen draws a tree or a table.
BROWSABLE = "application/vnd.sandbook.browsable"
# The types that an object can offer through `_repr_<form>_`. These are preferred to its repr.
BETTER_FORMS = {"png": "image/png", "jpeg": "image/jpeg", "markdown": MARKDOWN}
# And these, best first, only to a repr that says nothing.
OTHER_FORMS = {"json": JSON, "latex": "text/latex", "html": "text/html", "svg": "image/svg+xml"}
EMPTY_REPR = r"<\S+(?: object)?(?: at 0x[0-9a-f]+)?>"
# A value with a longer repr is shown as text alone.
MAX_BROWSABLE = 200_000
MAX_TABLE_ROWS, MAX_TABLE_COLUMNS = 200, 50


def of_value(value: object) -> Bundle:
    if image := of_image(value):
        return image
    bundle = dict(_ask_for(value, "mimebundle", include=None, exclude=None) or {})
    bundle.setdefault(PLAIN, repr(value))
    for form, mime_type in {**BETTER_FORMS, **OTHER_FORMS}.items():
        if "image/png" in bundle:
            break  # Nothing else of it is kept.
        if mime_type not in bundle and (offered := _ask_for(value, form)) is not None:
            bundle[mime_type] = offered
    return with_browsable(bundle, value)


def of_image(value: Any) -> Bundle | None:
    """For a tool's image or a figure."""
    if isinstance(value, Content):
        if type(value) is Image or (value.data is not None and (value.mime_type or "").startswith("image/")):
            is_named = (value.mime_type or "").startswith("image/")
            return {str(value.mime_type) if is_named else "image/png": value.data or b""}
    elif figures.is_figure(value) and not figures.is_blank(value):
        return {"image/png": figures.draw_to_show(value)}
    return None


def says_nothing(text: str) -> bool:
    if not text.startswith("<"):
        return False
    import re

    return bool(re.fullmatch(EMPTY_REPR, text))


def _ask_for(value: object, form: str, **options: object) -> Any:
    name = f"_repr_{form}_"
    try:
        offered = getattr(value, name)(**options) if hasattr(type(value), name) else None
    except Exception as error:
        if not isinstance(error, NotImplementedError):
            print(f"[{type(value).__name__}.{name} failed: {error!r}]", file=sys.stderr)
        return None
    return offered[0] if isinstance(offered, tuple) and len(offered) == 2 else offered  # The second is metadata.


def with_browsable(bundle: Bundle, value: object) -> Bundle:
    if 0 < len(bundle.get(PLAIN, "")) <= MAX_BROWSABLE and (browsable := _browsable(value)):
        bundle[BROWSABLE] = browsable
    return bundle


def _browsable(value: Any) -> str | None:
    if type(value).__name__ == "DataFrame" and hasattr(value, "iloc"):
        from ..worker.inspection import distinct_labels

        part = value.iloc[:MAX_TABLE_ROWS, :MAX_TABLE_COLUMNS]
        names = distinct_labels([part.index.name or "", *part.columns])
        rest = {"…": "…"} if value.shape[1] > MAX_TABLE_COLUMNS else {}
        value = [dict(zip(names, map(_table_cell, row)), **rest) for row in part.itertuples(name=None)]
    if type(value) not in (dict, list) or not value:
        return None
    import json

    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return None


def _table_cell(value: object) -> object:
    if isinstance(value, float):
        return value if abs(value) < float("inf") else str(value)
    if isinstance(value, int):
        return value
    text = str(value)
    return text if len(text) <= 200 else text[:200] + "…"
