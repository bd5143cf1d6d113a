"""The cells' sources and values under Jupyter's names: `In`, `Out`, `_`, `__`, `_3`, `_i`, `_i3` and so on.

They are built-in names, so that they never count as variables.
"""

from __future__ import annotations

import builtins

MAX_CELLS = 1000
MAX_SMALL_TEXT = 2000
# A value whose text has one of these may hold much more than it shows.
MARKS_OF_MORE = ("<", "...", "…")

# By the cells' numbers.
inputs: list[str] = [""]
outputs: dict[int, object] = {}
_last_with_values: list[int] = []
_names = vars(builtins)
_names.update(In=inputs, _ih=inputs, Out=outputs, _oh=outputs)


def note_source(number: int, source: str) -> None:
    inputs.extend([""] * (number + 1 - len(inputs)))
    _names.update(_iii=_names.get("_ii", ""), _ii=_names.get("_i", ""), _i=inputs[number - 1])
    inputs[number] = _names[f"_i{number}"] = source
    if (old := number - MAX_CELLS) > 0:
        inputs[old] = ""
        outputs.pop(old, None)
        _names.pop(f"_{old}", None)
        _names.pop(f"_i{old}", None)


def is_small(text: str) -> bool:
    """Whether keeping the value that is shown as `text` costs next to nothing."""
    return 0 < len(text) <= MAX_SMALL_TEXT and not any(mark in text for mark in MARKS_OF_MORE)


def note_value(number: int, value: object, is_kept: bool) -> None:
    """A value that is not kept lasts only as `_`."""
    _names["_"] = value
    if is_kept and value is not outputs:
        outputs[number] = _names[f"_{number}"] = value
    for name, earlier in zip(("__", "___"), _last_with_values):
        _names.pop(name, None)
        if earlier in outputs:
            _names[name] = outputs[earlier]
    _last_with_values[:] = [number, *_last_with_values[:1]]


def forget_outputs() -> None:
    _names.update(_="", __="", ___="")
    for number in outputs:
        _names.pop(f"_{number}", None)
    outputs.clear()
