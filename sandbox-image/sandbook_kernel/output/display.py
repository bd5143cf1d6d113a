"""Turns values into what the agent and the screen are shown."""

from __future__ import annotations

import binascii

from ..api import calls
from ..api.values import Image, encode
from ..magics import ipython
from . import bundles, figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .bundles import Bundle

    Shown = dict[str, Any]

IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF")
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_IMAGE_BYTES = 32 << 20
# More than this does not travel in a cell's last message, whose size is limited.
MAX_LAST_IMAGES_BYTES = 8 << 20
MAX_LAST_ITEMS = 20
# Longer text goes through standard output, which has no size limit.
MAX_TEXT = 1 << 20
# Longer markup with one of these is a program or a file for a browser, and not text to read.
MAX_EMBEDDED = 2000
MARKS_OF_EMBEDDING = ("<script", ";base64,")


def display(*values: object, **options: object) -> Any:
    if options:
        ipython.require()
        return __import__("IPython.display").display.display(*values, **options)
    for value in values:
        if type(value) is str:
            publish_bundle({bundles.PLAIN: value})
        elif _is_image_file(value):
            publish_bundle({"image/png": value})
        else:
            publish(value)
    return None


def publish(value: object) -> None:
    for bundle in _bundles_of(value):
        publish_bundle(bundle)


def publish_bundle(bundle: Bundle) -> None:
    """Through IPython if it runs, since `%%capture` may be listening."""
    if ipython.shell:
        ipython.shell.display_pub.publish(data=bundle, metadata={})
    else:
        send(bundle)


def send(bundle: Bundle, display_id: object = None, is_update: bool = False) -> None:
    named = None if display_id is None else {"display_id": str(display_id)[:200], "is_update": bool(is_update)}
    for shown in _describe(bundle):
        calls.ask("show", ValueError, shown=shown, named=named)


def clear_output(wait: bool) -> None:
    if not wait:
        figures.already_shown.clear()
    calls.ask("clear", ValueError, wait=bool(wait))


def describe_result(value: object) -> list[Shown]:
    """What the last expression of a cell shows."""
    if figures.is_figure(value) and figures.is_open(value):
        return []
    return _for_last_message([shown for bundle in _bundles_of(value) for shown in _describe(bundle)])


def take_figures() -> list[Shown]:
    """The figures that are still open when a cell ends."""
    return _for_last_message([_image(picture, "image/png") for picture in figures.draw_and_close_all()])


def show_figures() -> None:
    for picture in figures.draw_and_close_all():
        publish_bundle({"image/png": picture})


def _for_last_message(items: list[Shown]) -> list[Shown]:
    """Many or large images are sent at once instead, each by itself."""
    size = sum(len(shown["image"]["data"]) for shown in items if "image" in shown)
    if size <= MAX_LAST_IMAGES_BYTES and len(items) <= MAX_LAST_ITEMS:
        return items
    for shown in items:
        calls.ask("show", ValueError, shown=shown)
    return []


def _bundles_of(value: Any) -> list[Bundle]:
    """A list of a tool's images shows them too. There is none for a value that has displayed itself."""
    bundle = ipython.shell.display_formatter.format(value)[0] if ipython.shell else bundles.of_value(value)
    inside = value if type(value) in (list, tuple) else ()
    return list(filter(None, [bundle, *(bundles.of_image(item) for item in inside if type(item) is Image)]))


def _describe(bundle: Bundle) -> list[Shown]:
    # After sympy's `init_printing`, even a number comes with a picture of its formula.
    is_formula = "text/latex" in bundle and not bundles.says_nothing(str(bundle.get(bundles.PLAIN, "<none>")))
    if not is_formula and (image := _image_in(bundle)):
        return [_image(*image)]
    text = _text_in(bundle)
    if len(text) > MAX_TEXT:
        print(text)
        return []
    text = text.encode(errors="backslashreplace").decode()
    return [{"value": {"text": text, "data": bundle.get(bundles.BROWSABLE), "markup": _markup_in(bundle)}}]


def _markup_in(bundle: Bundle) -> str | None:
    """As many of its other forms as fit, as JSON."""
    names = [name for name in bundle if name not in (bundles.PLAIN, bundles.BROWSABLE, *IMAGE_TYPES)]
    if not names:
        return None
    import json

    forms: Bundle = {}
    markup = None
    for name in names:
        try:
            text = json.dumps({**forms, name: bundle[name]}, allow_nan=False, ensure_ascii=False)
        except (TypeError, ValueError, RecursionError):
            continue
        if len(text) <= MAX_TEXT:
            forms[name] = bundle[name]
            markup = text.encode(errors="replace").decode()
    return markup


def _image_in(bundle: Bundle) -> tuple[bytes, str] | None:
    for mime_type, data in bundle.items():
        if isinstance(data, (bytes, bytearray)) and mime_type.startswith("image/"):
            return bytes(data), mime_type
        if isinstance(data, str) and mime_type in IMAGE_TYPES:
            return binascii.a2b_base64(data), mime_type
    return None


def _text_in(bundle: Bundle) -> str:
    plain = str(bundle[bundles.PLAIN]) if bundles.PLAIN in bundle else None
    others = bundles.OTHER_FORMS.values() if plain is None or bundles.says_nothing(plain) else ()
    for mime_type in (bundles.MARKDOWN, *others):
        if (text := bundle.get(mime_type)) is None:
            continue
        if not isinstance(text, str):
            import json

            return json.dumps(text, ensure_ascii=False, default=str)
        if len(text) <= MAX_EMBEDDED or mime_type == bundles.MARKDOWN or not any(map(text.count, MARKS_OF_EMBEDDING)):
            return text
    return f"[{', '.join(bundle)}]" if plain is None else plain


def _image(data: bytes, mime_type: str) -> Shown:
    if len(data) > MAX_IMAGE_BYTES:
        return {"value": {"text": f"[image not shown: it takes {len(data):,} bytes, over {MAX_IMAGE_BYTES:,}]"}}
    return {"image": {"data": encode(data), "mime_type": mime_type}}


def _is_image_file(value: object) -> bool:
    return isinstance(value, (bytes, bytearray)) and value.startswith(IMAGE_SIGNATURES)


def image_bytes(value: Any, extension: str = "png") -> bytes | None:
    """A figure is drawn in the format of `extension`, if matplotlib has it."""
    if _is_image_file(value):
        return bytes(value)
    if figures.is_figure(value):
        return figures.draw(value, extension)
    image = _image_in(bundles.of_value(value))
    return image[0] if image else None
