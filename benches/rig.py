"""What the benchmarks share: a lean MCP client, a clock, and a place for sandbook to run in."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
SANDBOOK = str(Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target"), "release/sandbook"))
ROUNDS = 15
FIRST_CELL = "print(6 * 7)"
PASSED_ON = ("PATH", "DOCKER_HOST", "CONTAINER_HOST", "SANDBOOK_IMAGE")


@dataclass
class Target:
    """`ours` may be at most `limit` times `reference`."""

    work: str
    ours: float
    against: str
    reference: float
    limit: float

    def holds(self) -> bool:
        return self.ours <= self.reference * self.limit

    def __str__(self) -> str:
        verdict = f"{self.ours / self.reference:.2f} | {self.limit:.3g}{'' if self.holds() else ', MISSED'}"
        return f"| {self.work} | {self.ours:.5g} | {self.against} {self.reference:.5g} | {verdict} |"


class Client:
    """Like any client that has several requests open, it reads on a thread of its own."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        pipe, home = subprocess.PIPE, environment["HOME"]
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment, cwd=home
        )
        self.sent = 0
        self.waiting: dict[int, Future[Any]] = {}
        threading.Thread(target=self.read, daemon=True).start()
        info = {"name": "bench", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info)
        self.write(method="notifications/initialized")
        self.request("tools/list")

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        self.process.wait()

    def read(self) -> None:
        assert self.process.stdout
        for message in map(json.loads, self.process.stdout):
            if "method" not in message:
                self.waiting.pop(message["id"]).set_result(message)

    def write(self, **message: Any) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def send(self, method: str, **params: Any) -> Future[Any]:
        self.sent += 1
        reply = self.waiting[self.sent] = Future()
        self.write(id=self.sent, method=method, params=params)
        return reply

    def request(self, method: str, **params: Any) -> Any:
        return self.send(method, **params).result(timeout=300)["result"]

    def call(self, tool: str, expected: str, **arguments: Any) -> None:
        result = self.request("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError") and expected in result["content"][0]["text"], result

    def cell(self, code: str, expected: str = "") -> None:
        self.call("run_python", expected, code=code)


def milliseconds(action: Callable[[], object], runs: int = 1, pause: float = 0) -> float:
    """The median. A pause before each run lets the machine go idle, as it does between an agent's cells."""
    times = []
    for _ in range(runs):
        time.sleep(pause)
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def in_turns(trials: dict[str, Callable[[], float]], count: int = ROUNDS) -> dict[str, float]:
    """Each subject's median. They take turns, so that a slow spell of the machine falls on all alike."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(count)]
    return {name: statistics.median(times[name] for times in rounds) for name in trials}


def megabytes(pid: int, field: str = "VmRSS") -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(field + ":")[1].split()[0]) / 1024


def upstream(extra_tools: int = 0, name: str = "") -> list[str]:
    return [sys.executable, "-S", str(PROJECT / "benches/server.py"), str(extra_tools), name]


@contextmanager
def place(sandbox: str = "native", servers: int = 1, tools_each: int = 0) -> Iterator[dict[str, str]]:
    """An environment with an empty home, and the servers `s0`, `s1` and so on."""
    with tempfile.TemporaryDirectory() as home:
        commands = {f"s{number}": upstream(tools_each, str(number)) for number in range(servers)}
        entries = {name: {"command": command[0], "args": command[1:]} for name, command in commands.items()}
        config = Path(home, "servers.json")
        config.write_text(json.dumps({"mcpServers": entries}))
        inherited = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        if sandbox == "native":
            inherited["SANDBOOK_PYTHON"] = sys.executable  # The peers' own.
        settings = {"SANDBOOK_CONFIG": str(config), "SANDBOOK_SANDBOX": sandbox, "SANDBOOK_SEARCH": "words"}
        yield {**inherited, "HOME": home, **settings}


def headless(environment: dict[str, str]) -> Client:
    return Client([SANDBOOK, "--headless"], environment)


def first_reply(environment: dict[str, str]) -> float:
    """Milliseconds from the launch, without the exit."""
    start = time.perf_counter()
    with headless(environment) as client:
        client.cell(FIRST_CELL, "42")
        return (time.perf_counter() - start) * 1000
