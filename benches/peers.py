"""The same work done by sandbook, by direct MCP calls, by FastMCP's CodeMode, by ipykernel and by pydantic-monty.

The floor is the bare steps with no sandbook, behind a `cat` each way in place of a host.
"""

import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

import psutil  # type: ignore[import-untyped]
from jupyter_client.manager import KernelManager
from rig import PROJECT, Client, Target, headless, in_turns, milliseconds, place, upstream

Figures = dict[str, float]
# A function that runs code and checks its output, and the id of the process behind it.
Running = tuple[Callable[[str, str], None], int]
Launch = Callable[[], AbstractContextManager[Running]]
Cells = dict[str, str]

CALLS = 300
WARM_CELLS = 20
PAUSE = 0.01
BARE = [sys.executable, str(PROJECT / "benches/bare.py")]
EXPECTED = {"warm": "2", "calls": str(CALLS - 1), "gather": "20", "print": "99999", "big": "10000000"}
PLAIN = {"warm": "print(1 + 1)", "print": "for n in range(100_000): print(n)"}
OURS = PLAIN | {
    "calls": f"for n in range({CALLS}): last = await mcp_s0.echo(value=n)\nlast",
    "gather": "import asyncio\nlen(await asyncio.gather(*[mcp_s0.slow(seconds=0.1) for _ in range(20)]))",
    "big": "len(await mcp_s0.big(size=10_000_000))",
}
DIRECT = {work: work for work in ("calls", "gather", "big")}
FASTMCP = {
    "warm": "return 1 + 1",
    "calls": f"for n in range({CALLS}): last = await call_tool('echo', {{'value': n}})\nreturn last",
    "gather": "import asyncio\n"
    "return len(await asyncio.gather(*[call_tool('slow', {'seconds': 0.1}) for _ in range(20)]))",
    "big": "return len(await call_tool('big', {'size': 10_000_000}))",
}


@contextmanager
def sandbook(environment: dict[str, str]) -> Iterator[Running]:
    with headless(environment) as client:
        yield client.cell, client.process.pid


@contextmanager
def in_a_new_home(sandbox: str) -> Iterator[Running]:
    with place(sandbox) as environment, sandbook(environment) as running:
        yield running


@contextmanager
def fastmcp() -> Iterator[Running]:
    with place() as environment:
        command = [sys.executable, str(PROJECT / "benches/fastmcp_peer.py"), environment["SANDBOOK_CONFIG"]]
        with Client(command, environment | {"FASTMCP_CHECK_FOR_UPDATES": "off"}) as client:
            yield lambda code, expected: client.call("execute", expected, code=code), client.process.pid


@contextmanager
def ipykernel() -> Iterator[Running]:
    manager = KernelManager()
    manager.start_kernel(stderr=subprocess.DEVNULL)
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready()

    def run(code: str, expected: str) -> None:
        parts: list[str] = []
        client.execute_interactive(code, output_hook=lambda message: parts.append(message["content"].get("text", "")))
        assert expected in "".join(parts)

    yield run, getattr(manager.provisioner, "pid", 0)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@contextmanager
def bare(command: list[str]) -> Iterator[Running]:
    with place() as environment, Client(command, environment) as client:
        yield client.cell, client.process.pid


@contextmanager
def direct(command: list[str], gathered: int) -> Iterator[Running]:
    def run(work: str, _: str) -> None:
        if work == "calls":
            for number in range(CALLS):
                client.call("echo", str(number), value=number)
        elif work == "gather":
            for reply in [client.send("tools/call", name="slow", arguments={"seconds": 0.1}) for _ in range(gathered)]:
                reply.result()
        else:
            client.call("big", "x", size=10_000_000)

    with place() as environment, Client(command, environment) as client:
        yield run, client.process.pid


def relayed(command: list[str]) -> list[str]:
    return ["sh", "-c", f"cat | {shlex.join(command)} | cat"]


def tree_megabytes(pid: int) -> float:
    """The PSS of a process and its descendants, in which a shared page counts once. The upstream server is left out."""
    root = psutil.Process(pid)
    own = (process for process in [root, *root.children(recursive=True)] if upstream()[2] not in process.cmdline())
    return float(sum(process.memory_full_info().pss for process in own)) / 2**20


def first_reply(launch: Launch, code: str) -> float:
    start = time.perf_counter()
    with launch() as (run, _):
        run(code, EXPECTED["warm"])
        return (time.perf_counter() - start) * 1000


def memory(launch: Launch, code: str) -> float:
    """With no other subject running, since that would take a share of Python's pages."""
    with launch() as (run, pid):
        milliseconds(partial(run, code, EXPECTED["warm"]), WARM_CELLS, PAUSE)
        time.sleep(0.2)  # For the last checkpoint.
        return tree_megabytes(pid)


def measure(subjects: dict[str, tuple[Launch, Cells]]) -> dict[str, Figures]:
    """By work, then by subject."""
    hosts = {name: (launch, cells["warm"]) for name, (launch, cells) in subjects.items() if "warm" in cells}
    figures = {"first": in_turns({name: partial(first_reply, *host) for name, host in hosts.items()})}
    figures["memory"] = {name: memory(*host) for name, host in hosts.items()}
    with ExitStack() as stack:
        running = {name: stack.enter_context(launch()) for name, (launch, _) in subjects.items()}
        for work, expected in EXPECTED.items():
            runs = {
                name: partial(running[name][0], cells[work], expected)
                for name, (_, cells) in subjects.items()
                if work in cells
            }
            repeats = WARM_CELLS if work == "warm" else 1
            figures[work] = in_turns({name: partial(milliseconds, run, repeats, PAUSE) for name, run in runs.items()})
    figures["calls"] = {name: total / CALLS for name, total in figures["calls"].items()}
    return figures


def targets(engines: list[str]) -> list[Target]:
    """Also prints every figure."""
    sandboxes = ["native", *engines]
    with ExitStack() as homes:
        # One home for all of a sandbox's launches, as a user has.
        subjects: dict[str, tuple[Launch, Cells]] = {
            name: (partial(sandbook, homes.enter_context(place(name))), OURS) for name in sandboxes
        }
        subjects |= {
            "direct": (partial(direct, upstream(), 1), DIRECT),
            "FastMCP": (fastmcp, FASTMCP),
            "ipykernel": (ipykernel, PLAIN),
            "Monty": (partial(bare, [*BARE, "monty"]), PLAIN),
            "floor of a cell": (partial(bare, relayed([*BARE, "exec"])), PLAIN),
            "floor of a call": (partial(direct, relayed(upstream()), 20), DIRECT),
        }
        figures = measure(subjects)
    new_homes: dict[str, Launch] = {name: partial(in_a_new_home, name) for name in sandboxes} | {"ipykernel": ipykernel}
    figures["new"] = in_turns({name: partial(first_reply, launch, PLAIN["warm"]) for name, launch in new_homes.items()})
    rows = [
        ("first", "Launch to the first reply, ms", "ipykernel", 1 / 12),
        ("new", "The same in a new home, with nothing cached, ms", "ipykernel", 1 / 12),
        ("warm", "Warm cell, ms", "ipykernel", 1 / 8),
        ("calls", "Tool call from a cell, ms", "direct", 1.5),
        ("gather", "20 gathered calls of 100 ms, ms", "direct", 1.06),
        ("print", "Printing 100,000 lines, ms", "ipykernel", 1 / 10),
        ("big", "A 10 MB result, ms", "direct", 1.3),
        ("memory", "Memory of all its processes, MB", "ipykernel", 1.25),
    ]
    print("| Work | " + " | ".join(subjects) + " |\n" + "|---" * (len(subjects) + 1) + "|")
    found = []
    for key, work, rival, limit in rows:
        cells = (f"{figures[key][name]:.4g}" if name in figures[key] else "" for name in subjects)
        print(f"| {work} | {' | '.join(cells)} |")
        found.append(Target(work, figures[key]["native"], rival, figures[key][rival], limit))
    return found
