"""The least that runs cells for an MCP client: in pydantic-monty, or by `exec` with no sandbox and no rules."""

import fcntl
import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable

PIPE_SIZE = 1 << 20
REPLY_SECONDS = 0.002
INFO = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "bare", "version": "1"}}


def serve(run: Callable[[str], str], after_cell: Callable[[], None] = lambda: None) -> None:
    for request in map(json.loads, sys.stdin):
        result: object = INFO if request["method"] == "initialize" else {"tools": []}
        if request["method"] == "tools/call":
            output = run(request["params"]["arguments"]["code"])
            result = {"content": [{"type": "text", "text": output[-20_000:]}]}
        if "id" in request:
            os.write(1, json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() + b"\n")
        if request["method"] == "tools/call":
            after_cell()


def serve_monty() -> None:
    from pydantic_monty import CollectString, Monty

    def run(code: str) -> str:
        printed = CollectString()
        session.feed_run(code, print_callback=printed)
        return str(printed.output)

    with Monty() as pool, pool.checkout() as session:
        serve(run)


def serve_exec() -> None:
    """Each line is written at once, to keep its order among other output. A journal and rollback cost their least."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
    namespace = {"print": lambda number: os.write(writer, b"%d\n" % number)}

    journal = tempfile.TemporaryFile(buffering=0)
    copies: list[int] = []

    def run(code: str) -> str:
        journal.write(code.encode())
        exec(code, namespace)
        output = os.read(reader, PIPE_SIZE)
        journal.write(output)
        return output.decode()

    def take_checkpoint() -> None:
        time.sleep(REPLY_SECONDS)
        end_copies()
        copies.append(os.fork())
        if copies == [0]:
            signal.pause()
        # As sandbook does, so that the next cell finds most of its pages copied.
        run("print(0)")

    def end_copies() -> None:
        while copies:
            os.kill(copies[0], signal.SIGKILL)
            os.waitpid(copies.pop(), 0)

    try:
        serve(run, take_checkpoint)
    finally:
        end_copies()


if __name__ == "__main__":
    {"monty": serve_monty, "exec": serve_exec}[sys.argv[1]]()
