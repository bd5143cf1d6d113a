"""Runs in a throwaway sandbox, and does the steps of building a wheel until its input ends.

A request is a line with the step and a size, and then that many bytes. So is a reply, with `done` and the result, or
`failed` and the end of what the step printed.
"""

import importlib
import io
import json
import os
import select
import shutil
import site
import sys
import tarfile
import tempfile
import traceback
import warnings
import zipfile
from pathlib import Path
from typing import Any

ROOT = Path(tempfile.gettempdir(), "sandbook-build")
SOURCE = ROOT / "source"
TOOLS = ROOT / "tools"
RESULT = ROOT / "result"
LOG = ROOT / "log"
QUOTED_BYTES = 2000


def extract(archive: bytes, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if archive.startswith(b"PK"):
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    else:
        with warnings.catch_warnings(), tarfile.open(fileobj=io.BytesIO(archive)) as members:
            warnings.simplefilter("ignore")
            members.extractall(folder)


def project() -> Path:
    entries = [entry for entry in SOURCE.iterdir() if not entry.name.startswith(".")]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else SOURCE


def add_source(archive: bytes) -> bytes:
    """Gives pyproject.toml, which an older Python could not read."""
    extract(archive, SOURCE)
    settings = project() / "pyproject.toml"
    return settings.read_bytes() if settings.exists() else b""


def add_tools(archive: bytes) -> bytes:
    extract(archive, TOOLS)
    return b""


def load_backend(build_system: bytes) -> Any:
    settings = json.loads(build_system)
    os.chdir(project())
    os.environ["PYTHONPATH"] = str(TOOLS)
    os.environ["PATH"] = f"{TOOLS / 'bin'}:{os.environ.get('PATH', os.defpath)}"
    sys.path[:] = [*map(os.path.abspath, settings["backend-path"]), *filter(None, sys.path)]
    site.addsitedir(str(TOOLS))
    module, _, attributes = settings["build-backend"].partition(":")
    backend = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)
    return backend


def list_needs(build_system: bytes) -> bytes:
    return json.dumps(getattr(load_backend(build_system), "get_requires_for_build_wheel", list)()).encode()


def build(build_system: bytes) -> bytes:
    """Gives the wheel's name on a line, and then the wheel."""
    folder = tempfile.mkdtemp(dir=ROOT)
    name: str = load_backend(build_system).build_wheel(folder)
    return f"{name}\n".encode() + Path(folder, name).read_bytes()


STEPS = {step.__name__: step for step in (add_source, add_tools, list_needs, build)}


def run_and_exit(step: str, given: bytes) -> None:
    status = 1
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(LOG, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), 1)
        os.dup2(1, 2)
        RESULT.write_bytes(STEPS[step](given))
        status = 0
    except SystemExit as ending:
        print(ending, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def run_apart(step: str, given: bytes) -> "tuple[str, bytes]":
    """Each step has a process of its own, as build backends expect."""
    ended, held_by_child = os.pipe()
    child = os.fork()
    if child == 0:
        run_and_exit(step, given)
    os.close(held_by_child)
    # Nothing is sent during a step, so input can only be its end.
    if 0 in select.select([0, ended], [], [])[0]:
        sys.exit()
    os.close(ended)
    status = os.waitpid(child, 0)[1]
    if status == 0:
        return "done", RESULT.read_bytes()
    killed = f"\nsignal {os.WTERMSIG(status)}" if os.WIFSIGNALED(status) else ""
    return "failed", LOG.read_bytes()[-QUOTED_BYTES:] + killed.encode()


ROOT.mkdir()
with open(1, "wb") as replies:
    for line in sys.stdin.buffer:
        name, size = line.decode().split()
        outcome, content = run_apart(name, sys.stdin.buffer.read(int(size)))
        replies.write(f"{outcome} {len(content)}\n".encode() + content)
        replies.flush()
