"""matplotlib's figures."""

from __future__ import annotations

import io
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The ids of the open figures that the cell has shown.
already_shown: set[int] = set()


def is_figure(value: object) -> bool:
    module = sys.modules.get("matplotlib.figure")
    return module is not None and isinstance(value, module.Figure)


def is_blank(figure: Any) -> bool:
    """Nothing but empty axes, as `plt.figure()` or `plt.subplots()` leaves when the plot is drawn elsewhere."""
    drawn = (figure.texts, figure.images, figure.lines, figure.patches, figure.artists, figure.legends)
    return not any(drawn) and all(map(is_blank, getattr(figure, "subfigs", ()))) and all(map(_is_bare, figure.axes))


def _is_bare(axes: Any) -> bool:
    drawn = (axes.texts, axes.tables, axes.artists, axes.child_axes, axes.get_legend())
    labels = (axes.get_xlabel(), axes.get_ylabel(), *map(axes.get_title, ("left", "center", "right")))
    has_unit_limits = axes.get_xlim() == axes.get_ylim() == (0, 1)
    return has_unit_limits and not (axes.has_data() or any(drawn) or any(labels))


def is_open(figure: Any) -> bool:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return bool(pyplot and pyplot.fignum_exists(getattr(figure, "number", None)))


def draw(figure: Any, extension: str) -> bytes:
    """In the format of `extension`, if matplotlib has it."""
    buffer = io.BytesIO()
    is_known = extension in figure.canvas.get_supported_filetypes()
    figure.savefig(buffer, format=extension if is_known else "png", bbox_inches="tight")
    return buffer.getvalue()


def draw_to_show(figure: Any) -> bytes:
    picture = draw(figure, "png")
    if is_open(figure):
        already_shown.add(id(figure))
        figure.stale = False  # Any change sets it again.
    return picture


def draw_and_close_all() -> list[bytes]:
    """Leaves out those that are blank, or have been shown as they are now."""
    pyplot = sys.modules["matplotlib.pyplot"]
    try:
        figures = map(pyplot.figure, pyplot.get_fignums())
        unseen = [figure for figure in figures if figure.stale or id(figure) not in already_shown]
        return [draw(figure, "png") for figure in unseen if not is_blank(figure)]
    finally:
        already_shown.clear()
        pyplot.close("all")
