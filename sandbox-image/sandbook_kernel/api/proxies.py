"""`mcp_<server>.<tool>(...)`. The host resolves names and binds arguments, so a call is one request."""

from __future__ import annotations

from . import calls

TYPE_CHECKING = False
if TYPE_CHECKING:
    import inspect
    from collections.abc import Iterator
    from typing import Any


class Verbatim(str):
    """Appears in a signature without quotes."""

    __repr__ = str.__str__


class Tool:
    def __init__(self, server: str, name: str) -> None:
        self._server = server
        self.__name__ = name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return calls.call("call", server=self._server, tool=self.__name__, args=args, kwargs=kwargs)

    def _docs(self) -> Any:
        return calls.ask("manual", server=self._server, tool=self.__name__)

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        return str(self._docs()["text"])

    @property
    def __signature__(self) -> inspect.Signature:
        from inspect import Parameter, Signature

        return Signature(
            [
                Parameter(
                    parameter["name"],
                    Parameter.POSITIONAL_OR_KEYWORD if parameter["positional"] else Parameter.KEYWORD_ONLY,
                    default=Parameter.empty if parameter["required"] else parameter["default"],
                    annotation=Verbatim(parameter["type"]),
                )
                for parameter in self._docs()["parameters"]
            ]
        )

    def __repr__(self) -> str:
        return f"<tool {self._docs()['signature']}>"


class Server:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> Tool:
        if name.startswith(("__", "_repr_", "_ipython_", "_asyncio_")):
            raise AttributeError(name)
        tool = vars(self)[name] = Tool(self.__name__, name)
        return tool

    def __getitem__(self, name: str) -> Tool:
        if not isinstance(name, str):
            raise TypeError(f"a tool's name is a string, not {type(name).__name__}")
        return Tool(self.__name__, name)

    def __iter__(self) -> Iterator[str]:
        return map(str, calls.ask("manual", server=self.__name__)["names"])

    def __dir__(self) -> list[str]:
        return list(self)

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        return str(calls.ask("manual", server=self.__name__)["text"])

    def __repr__(self) -> str:
        return f"<MCP server {self.__name__!r}>"


class _UnknownServer(calls.MCPError, KeyError):
    __str__ = Exception.__str__


_UnknownServer.__qualname__ = "MCPError"
_UnknownServer.__module__ = "runtime"


class Servers(dict[str, Server]):
    """Every server, by its exact name."""

    def __missing__(self, name: str) -> Server:
        return Server(calls.ask("describe_server", _UnknownServer, server=name)["name"])


by_name = Servers()
by_variable: dict[str, Server] = {}
