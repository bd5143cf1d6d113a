"""What search by meaning costs. It fetches the model into the user's own Hugging Face cache, once."""

import os
import subprocess
from functools import partial
from pathlib import Path

from rig import SANDBOOK, Target, headless, in_turns, megabytes, milliseconds, place
from scale import SEARCH, TOOLS_EACH

FOR_THE_DOWNLOAD = ("HF_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def with_model(environment: dict[str, str], mode: str) -> dict[str, str]:
    own = {name: value for name, value in os.environ.items() if name.upper().startswith(FOR_THE_DOWNLOAD)}
    return {**environment, "HF_HOME": str(Path.home() / ".cache/huggingface"), **own, "SANDBOOK_SEARCH": mode}


def launch(environment: dict[str, str]) -> float:
    clients = []

    def start() -> None:
        clients.append(headless(environment))
        clients[0].cell("1 + 1", "2")

    time = milliseconds(start)
    with clients[0]:
        return time


def memory(environment: dict[str, str]) -> float:
    with headless(environment) as client:
        client.cell(SEARCH, "5")
        return megabytes(client.process.pid)


def embed(environment: dict[str, str]) -> float:
    """The time of the first search by meaning, once the catalogues and the model are at hand."""
    # In the sessions' own folder, since a server that starts in another has a catalogue of its own.
    run = partial(subprocess.run, env=environment, cwd=environment["HOME"], stdout=subprocess.DEVNULL, check=True)
    run([SANDBOOK, "doctor", "--fetch"])
    return milliseconds(lambda: run([SANDBOOK, "tools", "invoice"]))


def targets() -> list[Target]:
    with place(servers=17, tools_each=28) as environment:  # With three of each server's own, 527.
        embedding = embed(with_model(environment, "meaning"))
        launches = in_turns({mode: partial(launch, with_model(environment, mode)) for mode in ("auto", "words")})
        sizes = in_turns({mode: partial(memory, with_model(environment, mode)) for mode in ("meaning", "words")})
    with place(servers=200, tools_each=TOOLS_EACH) as environment:
        embed(with_model(environment, "meaning"))
        with headless(with_model(environment, "meaning")) as client:
            first = milliseconds(lambda: client.cell(SEARCH, "5"))
            warm = milliseconds(lambda: client.cell(SEARCH, "5"), 100, 0.01)
    return [
        Target("Launch with `--search auto`, ms", launches["auto"], "`words`", launches["words"], 1.05),
        Target("Memory of the host after a search by meaning, MB", sizes["meaning"], "`words`", sizes["words"], 1.05),
        Target("Embedding 527 tools, ms", embedding, "a budget of", 20_000, 1),
        Target("A session's first search of 5,000 tools by meaning, ms", first, "a warm one", warm, 15),
        Target("A warm search of 5,000 tools by meaning, ms", warm, "a budget of", 100, 1),
    ]
