"""Find and call the tools of the user's MCP servers.

Functions that may have to ask a server work with `await` and without it, and each has a `_sync`
twin that always waits.
"""

from __future__ import annotations

from . import calls as _calls
from .calls import MCPError as MCPError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def discovered_servers(detailed: bool = False) -> Any:
    """The servers' names, or with `detailed` a dict for each. Starts nothing."""
    servers = _calls.ask("servers")
    return servers if detailed else [server["name"] for server in servers]


def describe_server(name: str) -> Any:
    """A server's state, source and proxy variable. Starts nothing."""
    return _calls.ask("describe_server", server=name)


def capability_summary() -> str:
    """A short guide to this sandbox."""
    servers = ", ".join(server["variable"] for server in _calls.ask("servers")) or "none"
    try:
        granted = ", ".join(_calls.ask("granted")) or "nothing"
    except MCPError:
        granted = "unknown"  # A replay of a record that is older than grants.
    return (
        f"Servers: {servers}.\n"
        "Find a tool: await runtime.search_tool_docs('what you need'), or await runtime.list_tools(server).\n"
        "Read its docs: await runtime.query_tool_docs(server, tool), or help(mcp_<server>.<tool>).\n"
        "Call it: await mcp_<server>.<tool>(name=value). asyncio.gather runs calls at once. "
        "Results are plain values, and errors raise runtime.MCPError.\n"
        "Also: runtime.list_resources, read_resource, list_prompts and get_prompt.\n"
        "Variables last for the session; save_memory, load_memory and save_tool last across sessions.\n"
        "The person's notebook: runtime.cells(), add_cell(source, kind) and edit_cell(id, source). They run nothing.\n"
        "display(x) shows images. save_file(name, data) and save_image(name, image) write to the host.\n"
        "The rest needs the user's grant. Just try: the user is asked, or the error says what they must run.\n"
        "Files: await runtime.allow('files', 'read') or 'write' makes the workspace the working directory.\n"
        "Packages: %pip install name. Well-known ones, such as pandas, need no asking.\n"
        "Hosts: any TCP client works. await runtime.allow('host', 'example.com') asks first.\n"
        "Keys: await runtime.allow('secret', 'NAME@HOST') for HTTPS, or ('env', 'NAME'), sets os.environ[NAME].\n"
        f"Granted now: {granted}."
    )


def allow(kind: str, what: str | int = "") -> Any:
    """Asks the user for a grant, unless it is held.

    The kinds are ("files", "read" or "write"), ("git"), ("package", name), ("host", "HOST[:PORT]"),
    ("tool", "server.tool"), ("secret", "NAME@HOST"), ("env", "NAME") and ("port", number).
    It always waits. A refusal raises MCPError, with the command that would grant it.
    """
    result = _calls.call("allow", kind=kind, what=str(what) or ("read" if kind == "files" else ""))
    _calls.waited_for(result)
    return result


def output(cell: int, start: int = 0, limit: int = 20000) -> Any:
    """Up to `limit` characters of an earlier cell's whole output, from character `start`."""
    return _calls.ask("output", ValueError, cell=cell, start=start, limit=limit)


def cells() -> Any:
    """The open notebook from the top: a dict with `id`, `kind`, `source` and `output` for each cell."""
    return _calls.ask("cells", ValueError)


def add_cell(source: str, kind: str = "code", after: str | None = None) -> Any:
    """Adds a "code", "markdown" or "raw" cell at the end, or below the cell `after`, and gives its id. Runs nothing."""
    return _calls.ask("add_cell", ValueError, source=source, kind=kind, after=after)


def edit_cell(id: str, source: str) -> None:
    """Replaces the text of a cell, which the person can undo. Runs nothing."""
    _calls.ask("edit_cell", ValueError, id=id, source=source)


def list_servers() -> Any:
    """The servers' names."""
    return _calls.call("server_names")


def search_tool_docs(query: str, limit: int = 5) -> Any:
    """The tools that best match `query`, saved ones too, each with its server, signature and description."""
    return _calls.call("search", query=query, limit=limit)


def list_tools(server: str) -> Any:
    """A dict with `name`, `signature` and `description` for each of a server's tools."""
    return _calls.call("list_tools", server=server)


def query_tool_docs(server: str, tool: str | None = None) -> Any:
    """A tool's signature, parameters and result shape, or a list of them for the whole server."""
    return _calls.call("docs", server=server, tool=tool)


def call_tool(server: str, tool: str, arguments: dict[str, Any] | None = None, raw: bool = False) -> Any:
    """Calls a tool, passing on even arguments that its schema lacks. `raw` gives the whole MCP result."""
    return _calls.call("call", server=server, tool=tool, args=(), kwargs=arguments or {}, lenient=True, raw=raw)


def list_resources(server: str) -> Any:
    """A server's resources and resource templates."""
    return _calls.call("list_resources", server=server)


def read_resource(server: str, uri: str) -> Any:
    """A resource, with `.text` or `.data`; a list if it has several parts."""
    return _calls.call("read_resource", server=server, uri=uri)


def list_prompts(server: str) -> Any:
    """A server's prompts and their arguments."""
    return _calls.call("list_prompts", server=server)


def get_prompt(server: str, name: str, arguments: dict[str, Any] | None = None) -> Any:
    """A prompt's description and messages."""
    return _calls.call("get_prompt", server=server, name=name, arguments=arguments or {})


def install(*requirements: Any, upgrade: bool = False) -> Any:
    """Installs packages for this workspace, such as `install("pandas>=2")`, and gives their versions."""
    from ..packages import installer

    is_one_list = len(requirements) == 1 and isinstance(requirements[0], (list, tuple))
    return installer.install(requirements[0] if is_one_list else requirements, upgrade)


def _sync_twin(function: Callable[..., Any]) -> Callable[..., Any]:
    def twin(*args: Any, **kwargs: Any) -> Any:
        return _calls.waited_for(function(*args, **kwargs))

    twin.__name__ = twin.__qualname__ = function.__name__ + "_sync"
    twin.__doc__ = function.__doc__
    vars(twin)["__wrapped__"] = function
    return twin


def _add_sync_twins(*functions: Callable[..., Any]) -> None:
    globals().update({twin.__name__: twin for twin in map(_sync_twin, functions)})


_add_sync_twins(allow, list_servers, search_tool_docs, list_tools, query_tool_docs, call_tool)
_add_sync_twins(list_resources, read_resource, list_prompts, get_prompt, install)
