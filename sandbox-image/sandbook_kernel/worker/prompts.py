"""`input()` and `getpass()`, which ask the person on the screen."""

from __future__ import annotations

import builtins
import os
import sys

from ..api import calls
from . import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The passwords that were typed, of which not even a digest is to be recorded.
passwords: set[str] = set()

_usual_input = input


def install() -> None:
    vars(builtins)["input"] = _input
    hooks.after_import("getpass", _adapt_getpass)


def _has_standard_input() -> bool:
    """A script has, and so has a cell that has put its own stream there."""
    return getattr(sys.stdin, "name", None) != os.devnull


def _input(prompt: object = "") -> str:
    """Asks the person for a line of text."""
    if _has_standard_input():
        return _usual_input(prompt)
    answer: str = calls.ask("input", EOFError, prompt=str(prompt), is_password=False)
    print(f"{prompt}{answer}")
    return answer


def _adapt_getpass(module: Any) -> None:
    usual_getpass = module.getpass

    def getpass(prompt: str = "Password: ", stream: object = None, **options: object) -> Any:
        """Asks the person for a password, which is neither shown nor recorded."""
        if _has_standard_input():
            return usual_getpass(prompt, stream, **options)
        password = calls.ask("input", EOFError, prompt=str(prompt), is_password=True)
        passwords.add(password)
        print(f"{prompt}········")
        return password

    module.getpass = getpass
