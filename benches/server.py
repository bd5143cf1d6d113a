"""The upstream server of the benchmark. Its argument is the number of made-up tools to list besides its own."""

import json
import random
import sys
import threading
from typing import Any

VERBS = "create read update delete list search export merge archive publish".split()
NOUNS = "issue invoice message calendar repository customer order document ticket dashboard alert branch".split()
writing = threading.Lock()


def tool(name: str, description: str, *parameters: str) -> dict[str, Any]:
    schema = {"type": "object", "properties": {parameter: {} for parameter in parameters}}
    return {"name": name, "description": description, "inputSchema": schema}


def catalogue(count: int) -> list[dict[str, Any]]:
    dice = random.Random(count)
    tools = [tool("echo", "Echo", "value"), tool("slow", "Wait", "seconds"), tool("big", "Long text", "size")]
    for number in range(count):
        verb, (noun, owner, other) = dice.choice(VERBS), dice.sample(NOUNS, 3)
        description = f"{verb} the {noun} that belongs to a {owner}, and return its {other} as well"
        tools.append(tool(f"{verb}_{noun}_{number}", description, f"{owner}_id", "limit"))
    return tools


def send(request: dict[str, Any], **outcome: Any) -> None:
    with writing:
        sys.stdout.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}) + "\n")
        sys.stdout.flush()


def call(request: dict[str, Any]) -> None:
    name, arguments = request["params"]["name"], request["params"]["arguments"]
    text = "x" * arguments["size"] if name == "big" else json.dumps(arguments)
    result = {"content": [{"type": "text", "text": text}]}
    if name == "slow":
        threading.Timer(arguments["seconds"], send, [request], {"result": result}).start()
    else:
        send(request, result=result)


def main() -> None:
    info = {"name": "bench", "version": "1"}
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info},
        "tools/list": {"tools": catalogue(int(sys.argv[1]))},
    }
    for request in map(json.loads, sys.stdin):
        if request["method"] == "tools/call":
            call(request)
        elif request["method"] in results:
            send(request, result=results[request["method"]])
        elif "id" in request:
            send(request, error={"code": -32601, "message": "no such method"})


if __name__ == "__main__":
    main()
