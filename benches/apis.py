"""What a large OpenAPI document costs. It fetches GitHub's with npm, once."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

from rig import SANDBOOK, Target, first_reply, headless, in_turns, milliseconds, place

PACKAGE = "@octokit/openapi@23.0.2"
DOCUMENT = Path(SANDBOOK).parent.parent / "api.github.com.json"


def fetch() -> None:
    name = subprocess.check_output(["npm", "pack", "--silent", PACKAGE], cwd=DOCUMENT.parent, text=True).strip()
    with tarfile.open(DOCUMENT.with_name(name)) as archive:
        content = archive.extractfile(f"package/generated/{DOCUMENT.name}")
        assert content
        DOCUMENT.write_bytes(content.read())
    DOCUMENT.with_name(name).unlink()


def load() -> float:
    loaded = []  # Freeing it is not timed.
    with DOCUMENT.open() as file:
        return milliseconds(lambda: loaded.append(json.load(file)))


def first_search(environment: dict[str, str]) -> float:
    for known in ("catalogues", "seen"):
        shutil.rmtree(Path(environment["HOME"], ".local/state/sandbook", known), ignore_errors=True)
    with headless(environment) as client:
        client.cell("1")
        return milliseconds(lambda: client.cell("runtime.search_tool_docs('merge a pull request')", "pulls/merge"))


def targets() -> list[Target]:
    if not DOCUMENT.exists():
        fetch()
    with place(servers=0) as github, place(servers=0) as empty:
        Path(github["SANDBOOK_CONFIG"]).write_text(json.dumps({"mcpServers": {"github": {"openapi": str(DOCUMENT)}}}))
        first = in_turns({"search": lambda: first_search(github), "load": load})
        first_reply(empty)
        launch = in_turns({"github": lambda: first_reply(github), "empty": lambda: first_reply(empty)})
    return [
        Target("First search of GitHub's document by words, ms", first["search"], "`json.load`", first["load"], 3),
        Target("A later launch with that document, ms", launch["github"], "no server", launch["empty"], 1.05),
    ]
