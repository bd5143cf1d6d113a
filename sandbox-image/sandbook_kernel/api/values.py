"""Python values for the parts of a result that are not JSON, and JSON for common Python values."""

from __future__ import annotations

import binascii
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Content:
    """Part of a result: `.data` (bytes) or `.text`, with `.mime_type`, and `.uri` if it has one."""

    def __init__(self, fields: dict[str, Any]) -> None:
        encoded = fields.get("data")
        self.mime_type: str | None = fields.get("mime_type")
        self.uri: str | None = fields.get("uri")
        self.name: str | None = fields.get("name")
        self.text: str | None = fields.get("text")
        self.data: bytes | None = None if encoded is None else _decode(encoded)

    def __repr__(self) -> str:
        parts = [type(self).__name__, self.uri and self.uri[:200], self.mime_type]
        if self.text is not None:
            parts.append(f".text has {len(self.text):,} characters")
        if self.data is not None:
            parts.append(f".data has {len(self.data):,} bytes")
        return f"<{' '.join(filter(None, parts))}>"


class Image(Content):
    pass


class Audio(Content):
    pass


class Resource(Content):
    pass


class ResourceLink(Content):
    pass


KINDS = {"image": Image, "audio": Audio, "resource": Resource, "resource_link": ResourceLink}


def _decode(encoded: str) -> bytes:
    try:
        return binascii.a2b_base64(encoded + "==")
    except ValueError:
        return b""


def encode(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def from_plain(plain: dict[str, Any]) -> Any:
    if "blocks" in plain:
        return [from_plain(block) for block in plain["blocks"]]
    if "content" in plain:
        return KINDS[plain["content"]["kind"]](plain["content"])
    if "lenient_json" in plain:
        import json

        return json.loads(plain["lenient_json"])
    return plain["value"]


def to_argument(value: Any) -> Any:
    """Like `to_json`, for a tool's argument, which may be a file to upload. `body.rs` is the other end."""
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {"$bytes": encode(bytes(value))}
    if isinstance(value, Content) and value.data is not None:
        return {"$bytes": encode(value.data), "name": value.name, "mime_type": value.mime_type}
    if callable(getattr(value, "read", None)):
        content, name = value.read(), getattr(value, "name", None)
        encoded = encode(content.encode() if isinstance(content, str) else content)
        return {"$bytes": encoded, "name": os.path.basename(name) if isinstance(name, str) else None}
    return to_json(value)


def to_json(value: Any) -> Any:
    if isinstance(value, (set, frozenset, range, type({}.keys()), type({}.values()))):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if "enum" in sys.modules and isinstance(value, sys.modules["enum"].Enum):
        return value.value
    if hasattr(type(value), "__dataclass_fields__"):
        return sys.modules["dataclasses"].asdict(value)
    if type(value).__module__ in ("decimal", "uuid"):
        return float(value) if type(value).__module__ == "decimal" else str(value)
    for method in ("isoformat", "tolist", "model_dump"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    hint = ": decode it, or encode it as base64" if isinstance(value, (bytes, bytearray)) else ""
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON{hint}")
