"""Runs pip on the host, for the sandbox's Python. The first argument is the JSON of that Python's markers."""

import importlib
import json
import os
import runpy
import shutil
import sys
from typing import Any


def refuse_to_build(event: str, arguments: "tuple[object, ...]") -> None:
    """`--only-binary` does not stop pip from building a dependency that a wheel names by its URL."""
    if event == "subprocess.Popen" and os.path.basename(str(arguments[0])) != "keyring":
        raise PermissionError("a dependency is named by its URL and would have to be built on the host")


def answer_markers(values: "dict[str, str]") -> None:
    """pip tests markers against its own Python, whatever `--python-version` and `--platform` say."""
    try:
        markers = importlib.import_module("pip._vendor.packaging.markers")
    except ImportError:
        sys.exit(f"ERROR: {sys.executable} has no pip, and uv is not on the PATH. Install either.")
    environment = {**markers.default_environment(), **values}
    vars(markers)["default_environment"] = environment.copy


def report_lacking_wheels() -> None:
    """pip goes on to older versions of what needs such a package, and may never say why."""
    finder = importlib.import_module("pip._internal.index.package_finder").PackageFinder
    find = finder.find_best_candidate

    def find_and_report(self: object, project_name: str, specifier: object = None, *rest: Any, **named: Any) -> Any:
        result = find(self, project_name, specifier, *rest, **named)
        if result.best_candidate is None:
            print(f"No wheel for {project_name}{specifier or ''}")
        return result

    finder.find_best_candidate = find_and_report


def keep_archive(destination: str) -> None:
    """Ends pip where it would unpack a source archive, in order to run its code."""

    def copy_and_end(archive: str, *_: object, **__: object) -> None:
        shutil.copyfile(archive, destination)
        os._exit(0)

    vars(importlib.import_module("pip._internal.utils.unpacking"))["unpack_file"] = copy_and_end


answer_markers(json.loads(sys.argv.pop(1)))
if "SANDBOOK_KEEP_ARCHIVE" in os.environ:
    keep_archive(os.environ["SANDBOOK_KEEP_ARCHIVE"])
else:
    report_lacking_wheels()
sys.addaudithook(refuse_to_build)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
