"""A module of the user's that names a server is rewritten as a cell is, so that its coroutines treat calls alike."""

from __future__ import annotations

from _frozen_importlib_external import SourceFileLoader

from ..packages import package_path
from ..project import edited_modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

_usual_get_code = SourceFileLoader.get_code


def install() -> None:
    SourceFileLoader.get_code = _get_code  # type: ignore[assignment,method-assign]


def _get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
    """Such code is never cached, since it runs nowhere else."""
    if "/lib/python3" in loader.path or "/lib64/python3" in loader.path or loader.path.startswith(package_path.FOLDER):
        return _usual_get_code(loader, name)
    source = loader.get_data(loader.path)
    was_loaded = edited_modules.note_loading(name, loader.path, source)
    if b"async def" not in source or not any(word in source for word in (b"mcp_", b"mcp.servers", b"runtime.")):
        # Cached code passes for new after an edit that keeps the file's size and the second of its last change.
        return compile(source, loader.path, "exec", dont_inherit=True) if was_loaded else _usual_get_code(loader, name)
    import ast

    from .rewrite import rewrite

    tree = ast.parse(source, loader.path)
    rewrite(tree, loader.path, None)
    return compile(tree, loader.path, "exec", dont_inherit=True)
