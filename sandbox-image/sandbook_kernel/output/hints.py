"""The line after a traceback that says what to do."""

from __future__ import annotations

import difflib
import errno
import os
import re
import sys
import traceback

from .. import KILLED_CODES, KILLED_HINT, is_cell_file
from ..api import calls, proxies
from ..worker import workspace

STR_TAKEN_FOR_JSON = re.compile(r"string indices must be|'str' object has no attribute '(get|items|keys|values)'")
# The modules whose distributions have other names.
DISTRIBUTIONS = {
    "attr": "attrs",
    "Bio": "biopython",
    "bs4": "beautifulsoup4",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "git": "gitpython",
    "jwt": "pyjwt",
    "magic": "python-magic",
    "mpl_toolkits": "matplotlib",
    "odf": "odfpy",
    "OpenSSL": "pyopenssl",
    "PIL": "pillow",
    "pkg_resources": "setuptools",
    "pptx": "python-pptx",
    "psycopg2": "psycopg2-binary",
    "pylab": "matplotlib",
    "ruamel": "ruamel.yaml",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "slugify": "python-slugify",
    "yaml": "pyyaml",
}


def hint(error: BaseException) -> str | None:
    if type(error) is NameError:
        return _nearest_servers(error)
    if type(error) in (TypeError, AttributeError):
        return _json_in_a_string(error)
    if type(error) is RuntimeError and error.args == ("no running event loop",):
        return "Only a cell with a top-level `await` runs in the event loop. Add one, such as: await asyncio.sleep(0)"
    if isinstance(error, ImportError):
        return _how_to_install(error)
    if getattr(error, "returncode", None) in KILLED_CODES or type(error).__name__ == "BrokenProcessPool":
        return KILLED_HINT
    if isinstance(error, OSError) and error.errno == errno.EROFS:
        return workspace.what_is_writable(error)
    if isinstance(error, OSError) and os.environ.get("SANDBOOK_SANDBOX") == "landlock":
        return _without_namespaces(error)
    return None


def _without_namespaces(error: OSError) -> str | None:
    if error.errno == errno.EFBIG:
        return "The sandbox's own files can take five eighths of --memory, and one a quarter. Remove some."
    if error.errno == errno.EACCES and (writable := workspace.what_is_writable(error)):
        return f"The host's other files, and /proc, are closed. {writable}"
    if error.errno == errno.EPERM and error.filename is None:
        return "This sandbox (landlock) has no Unix, UDP or IPv6 sockets."
    return None


def _nearest_servers(error: NameError) -> str | None:
    name = re.match(r"name '(mcp_)?(\w+)'", str(error))
    known = [proxy.removeprefix("mcp_") for proxy in proxies.by_variable]
    if not name or not (name[1] or name[2] in known):
        return None
    nearest = difflib.get_close_matches(name[2], known, 3, 0.5) or known[:20]
    listed = ", ".join("mcp_" + server for server in nearest)
    return f"Nearest servers: {listed}" if listed else "No MCP server is configured."


def missing_module(error: BaseException) -> str | None:
    """The module that the hint for this error is about."""
    # pandas raises its own error for a missing optional package, on top of Python's.
    missing = (item for item in (error, error.__cause__, error.__context__) if isinstance(item, ModuleNotFoundError))
    module = next((item.name for item in missing if item.name), None)
    if not module or "." in module or module.startswith("_") or module in getattr(sys, "stdlib_module_names", ()):
        return None
    return module if isinstance(error, ImportError) else None


def _how_to_install(error: ImportError) -> str | None:
    if not (module := missing_module(error)):
        return None
    if module.startswith("mcp_"):
        return f"A server needs no import: use {module} as it is."
    return f"Install it with: %pip install {DISTRIBUTIONS.get(module, module.replace('_', '-'))}"


def _variables_named(error: BaseException) -> dict[str, object]:
    """The variables that the cells' code in the traceback has or names."""
    found: dict[str, object] = {}
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if is_cell_file(frame.f_code.co_filename):
            found |= {name: frame.f_globals[name] for name in frame.f_code.co_names if name in frame.f_globals}
            found |= {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
    return found


def _json_in_a_string(error: BaseException) -> str | None:
    if not STR_TAKEN_FOR_JSON.match(str(error)):
        return None
    if calls.gave_json_text:
        return f"{', '.join(calls.gave_json_text)} gave a str that holds JSON. Parse it with json.loads()."
    name = next((name for name, value in _variables_named(error).items() if calls.is_json_text(value)), None)
    return name and f"{name} is a str that holds JSON. Parse it with json.loads({name})."
