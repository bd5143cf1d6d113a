"""The least that runs cells for an MCP client: in pydantic-monty, or by `exec` with no sandbox and no record."""

import fcntl
import json
import os
import sys
from collections.abc import Callable

PIPE_SIZE = 1 << 20
INFO = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "bare", "version": "1"}}


def serve(run: Callable[[str], str]) -> None:
    for request in map(json.loads, sys.stdin):
        result: object = INFO if request["method"] == "initialize" else {"tools": []}
        if request["method"] == "tools/call":
            output = run(request["params"]["arguments"]["code"])
            result = {"content": [{"type": "text", "text": output[-20_000:]}]}
        if "id" in request:
            os.write(1, json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() + b"\n")


def serve_monty() -> None:
    from pydantic_monty import CollectString, Monty

    def run(code: str) -> str:
        printed = CollectString()
        session.feed_run(code, print_callback=printed)
        return str(printed.output)

    with Monty() as pool, pool.checkout() as session:
        serve(run)


def serve_exec() -> None:
    """Each line is written at once, as its order among other processes' output requires."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
    namespace = {"print": lambda number: os.write(writer, b"%d\n" % number)}

    def run(code: str) -> str:
        exec(code, namespace)
        return os.read(reader, PIPE_SIZE).decode()

    serve(run)


if __name__ == "__main__":
    {"monty": serve_monty, "exec": serve_exec}[sys.argv[1]]()
