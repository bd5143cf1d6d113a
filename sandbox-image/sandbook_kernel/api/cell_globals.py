"""The names that every cell has without an import, and the `mcp` package that holds them too."""

from __future__ import annotations

import builtins
import sys
from _frozen_importlib import ModuleSpec
from types import ModuleType, SimpleNamespace

from ..compiler import nodes, user_modules
from ..packages import child_pip
from ..worker import hooks, prompts
from . import proxies, runtime, storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SERVERS_PACKAGE = "mcp.servers"
# Saved tools and pickles name modules, so each that a cell can reach keeps the name under which it was first stored.
STORED_NAMES = {
    "sandbook_kernel.api.runtime": "sandbook_kernel.runtime",
    "sandbook_kernel.api.storage": "sandbook_kernel.storage",
    "sandbook_kernel.api.values": "sandbook_kernel.values",
    "sandbook_kernel.api.proxies": "sandbook_kernel.proxies",
    "sandbook_kernel.output.display": "sandbook_kernel.display",
}
# Older saved tools import IPython's `Markdown` and its kin from there.
STORED_DISPLAY_MODULE = "sandbook_kernel.rich"
MAX_TABLE_CELL = 200
STORAGE_FUNCTIONS = (
    storage.save_memory,
    storage.load_memory,
    storage.update_memory,
    storage.delete_memory,
    storage.list_memories,
    storage.memory_exists,
    storage.get_memory_info,
    storage.save_tool,
    storage.save_file,
    storage.save_image,
)


def display(*values: object, **options: object) -> Any:
    """Shows values to the agent and the person: images, figures, tables and anything else. It takes IPython's options,
    such as `display_id`."""
    from ..output.display import display

    return display(*values, **options)


def _help(*subjects: Any) -> None:
    """Prints the docs of a tool, a server or any Python object."""
    if not subjects:
        print(runtime.capability_summary())
    elif isinstance(subjects[0], (proxies.Tool, proxies.Server)):
        print(subjects[0].__doc__)
    else:
        import pydoc

        # `print` and the clock have stand-ins here.
        is_stand_in = type(subjects[0]).__module__.startswith("sandbook_kernel.")
        subject = getattr(subjects[0], "__wrapped__", subjects[0]) if is_stand_in else subjects[0]
        pydoc.Helper(output=sys.stdout).help(subject)


def _unhide(value: object, name: str, attribute: str) -> object:
    """A variable that took one of sandbook's names gives way to it, where its own use could only be an error."""
    return value if hasattr(value, attribute) else getattr(builtins, name)


def install() -> None:
    functions: dict[str, object] = {function.__name__: function for function in (*STORAGE_FUNCTIONS, display)}
    vars(runtime).update(functions)
    vars(builtins).update(functions, runtime=runtime, mcp_servers=proxies.by_name, help=_help)
    vars(builtins)[nodes.UNHIDE] = _unhide
    user_modules.install()
    prompts.install()
    child_pip.install()

    package = ModuleType("mcp")
    servers = ModuleType(SERVERS_PACKAGE)
    vars(package).update(functions, __path__=[], runtime=runtime, servers=servers)
    vars(servers).update(__path__=[], __getattr__=_server_named)
    sys.modules.update({"mcp": package, "mcp.runtime": runtime, "runtime": runtime, SERVERS_PACKAGE: servers})
    sys.meta_path.insert(0, _Importer(lambda name: name.rpartition(".")[0] == SERVERS_PACKAGE, _load_server))
    sys.meta_path.append(_Importer(lambda name: name in STORED_NAMES.values(), _load_by_stored_name))
    sys.meta_path.append(_Importer(STORED_DISPLAY_MODULE.__eq__, _load_stored_display))
    # Saved tools import it from there.
    display.__module__ = "sandbook_kernel.api"
    vars(sys.modules[display.__module__])["display"] = display

    hooks.after_import("matplotlib.pyplot", _show_figures_inline)
    hooks.after_import("plotly.io._renderers", _show_plotly_inline)
    hooks.after_import("multiprocessing", _prefer_fork)
    hooks.after_import("pandas", _widen_pandas)
    hooks.after_import("polars", _widen_polars)


def set_servers(variables: dict[str, str]) -> None:
    """Takes each server's exact name with the name of its variable."""
    for variable in proxies.by_variable:
        vars(builtins).pop(variable, None)
    proxies.by_name.clear()
    proxies.by_variable.clear()
    for name, variable in variables.items():
        proxies.by_name[name] = proxies.by_variable[variable] = proxies.Server(name)
    vars(builtins).update(proxies.by_variable)


def _server_named(name: str) -> proxies.Server:
    if server := proxies.by_name.get(name) or proxies.by_variable.get("mcp_" + name):
        return server
    raise AttributeError(f"there is no server {name!r}; the servers are {list(proxies.by_name)}")


class _Importer:
    """Makes the modules whose names it `accepts`, by calling `load` with an empty one."""

    def __init__(self, accepts: Callable[[str], bool], load: Callable[[ModuleType], None]) -> None:
        self._accepts = accepts
        self.exec_module = load

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if self._accepts(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None


def _load_server(module: ModuleType) -> None:
    try:
        server = _server_named(module.__name__.rpartition(".")[2])
    except AttributeError as error:
        raise ImportError(error) from None
    vars(module).update(
        __getattr__=lambda name: list(server) if name == "__all__" else server.__getattr__(name),
        __dir__=server.__dir__,
    )


def _load_by_stored_name(module: ModuleType) -> None:
    name = next(name for name, stored in STORED_NAMES.items() if stored == module.__name__)
    __import__(name)
    sys.modules[module.__name__] = sys.modules[name]


def _load_stored_display(module: ModuleType) -> None:
    """IPython comes with the first call, since saved tools are defined before any cell can install it."""

    def function_named(name: str) -> Callable[..., object]:
        return lambda *values, **options: getattr(__import__("IPython.display").display, name)(*values, **options)

    vars(module).update({name: function_named(name) for name in ("Markdown", "Image", "JSON", "clear_output")})


def _show_figures_inline(pyplot: ModuleType) -> None:
    from functools import wraps

    from ..output.display import show_figures

    # Under its own name it can be pickled for another process.
    vars(pyplot)["show"] = wraps(pyplot.show)(lambda *_, **__: show_figures())


def _show_plotly_inline(module: ModuleType) -> None:
    """Otherwise it looks for a browser, or asks for IPython and nbformat, which Jupyter always has."""
    from ..output.display import publish_bundle

    vars(module).update(
        ipython_display=SimpleNamespace(display=lambda bundle, raw: publish_bundle(bundle)),
        nbformat=SimpleNamespace(__version__="5.0"),
    )
    if not module.env_renderer:
        module.renderers.default = "plotly_mimetype"


def _widen_pandas(pandas: ModuleType) -> None:
    """Its defaults suit a terminal of 80 columns, and drop what does not fit."""
    limits = {"max_columns": None, "max_info_columns": 10_000, "max_seq_items": 1000, "max_colwidth": MAX_TABLE_CELL}
    for option, value in {**limits, "expand_frame_repr": False}.items():
        pandas.set_option("display." + option, value)


def _widen_polars(polars: ModuleType) -> None:
    polars.Config.set_tbl_cols(-1).set_tbl_width_chars(0xFFFF).set_fmt_str_lengths(MAX_TABLE_CELL)


def _prefer_fork(multiprocessing: ModuleType) -> None:
    """Other start methods import the main script again, and cells have none."""
    multiprocessing.context._default_context._default_context = multiprocessing.get_context("fork")
