"""Keeps `os.environ` in step with the `env` and `secret` grants."""

from __future__ import annotations

import os

from ..transport import codec

_granted: dict[str, str] = {}


def follow(message: bytes) -> None:
    """A variable whose grant has not changed keeps what a cell has made of it."""
    global _granted
    granted = codec.loads(message)
    for name in _granted.keys() - granted.keys():
        os.environ.pop(name, None)
    os.environ.update({name: value for name, value in granted.items() if _granted.get(name) != value})
    _granted = granted
