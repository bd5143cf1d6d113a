"""Adapts a module when a cell first imports it, so that start-up need not."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_actions: dict[str, Callable[[ModuleType], None]] = {}


def after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    if sys.modules.get(name):
        action(sys.modules[name])
    else:
        _actions[name] = action


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        if action := _actions.pop(module.__name__, None):
            try:
                action(module)
            except Exception as error:
                # It may be a namesake of the user's, or a version that differs. The import must still work.
                print(f"[sandbook could not adapt {module.__name__}: {error!r}]", file=sys.stderr)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in _actions:
            for finder in sys.meta_path:
                if finder is not self and (spec := finder.find_spec(name, path, target)):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                    return spec
        return None


sys.meta_path.insert(0, _Finder())
