"""Fifty clients at once, each in a session of its own."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from rig import SANDBOOK, Target, megabytes, milliseconds, place

CLIENTS = 50
ERA = "2026-07-28"
BUSY_SECONDS = 6


def cell(address: str, session: int, code: str) -> str:
    meta = {"io.modelcontextprotocol/protocolVersion": ERA, "io.modelcontextprotocol/clientCapabilities": {}}
    params = {"name": "run_python", "arguments": {"code": code}, "_meta": meta}
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers |= {"MCP-Protocol-Version": ERA, "Mcp-Method": "tools/call", "Mcp-Name": "run_python"}
    connection = HTTPConnection(address)
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    connection.request("POST", f"/mcp/client-{session}", json.dumps(request), headers)
    last_line = connection.getresponse().read().decode().strip().splitlines()[-1]
    result = json.loads(last_line.removeprefix("data: "))["result"]
    assert not result["isError"], result
    return str(result["content"][0]["text"]).strip()


def work(address: str, me: int) -> None:
    cell(address, me, f"me = {me}")
    for step in range(20):
        assert cell(address, me, f"print(me, mcp_s0.echo(value=me * {step})['value'])") == f"{me} {me * step}"


def health(address: str) -> None:
    connection = HTTPConnection(address)
    connection.request("GET", "/health")
    assert connection.getresponse().status == 200


def targets() -> list[Target]:
    with place() as environment, ThreadPoolExecutor(CLIENTS) as pool:
        environment |= {"PORT": "0", "DISABLE_AUTH": "true", "RUST_LOG": "error"}
        service = subprocess.Popen(
            [SANDBOOK, "serve"], env=environment, cwd=environment["HOME"], stderr=subprocess.PIPE, text=True
        )
        try:
            assert service.stderr
            address = next(line for line in service.stderr if "serving on" in line).split("http://")[1].strip()
            list(pool.map(work, [address] * CLIENTS, range(CLIENTS)))
            idle = milliseconds(lambda: health(address), 50, 0.05)
            spin = f"import time\nend = time.time() + {BUSY_SECONDS}\nwhile time.time() < end: pass"
            spinning = pool.map(cell, [address] * CLIENTS, range(CLIENTS), [spin] * CLIENTS)
            busy = milliseconds(lambda: health(address), 50, 0.05)
            list(spinning)
            peak = megabytes(service.pid, "VmHWM")
        finally:
            service.terminate()
            service.communicate()
    return [
        Target("`/health` while 50 sandboxes spin, ms", busy, "idle", idle, 10),
        Target("Peak memory of the service with 50 clients, MB", peak, "a budget of", 64, 1),
    ]
