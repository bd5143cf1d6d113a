"""Speaks both protocols, and has the extension for tasks only in the newer. `--declare` says so in the older too."""

import json
import sys

EXTENSION = "io.modelcontextprotocol/tasks"
QUESTION = {"method": "elicitation/create", "params": {"message": "Milk?", "requestedSchema": {"type": "object"}}}
tasks = {}


def state_of(task):
    task["polls"] += 1
    if task["polls"] < 3:
        return {"status": "working"}
    if task["ending"] == "asks" and (task["polls"] < 6 or not task["answers"]):
        return {"status": "input_required", "inputRequests": {"milk": QUESTION}}
    if task["ending"] == "failed":
        return {"status": "failed", "error": {"code": -32603, "message": "no water"}}
    return {"status": "completed", "result": {"content": [], "structuredContent": task["answers"]}}


def reply_to(method, params):
    declared = params.get("_meta", {}).get("io.modelcontextprotocol/clientCapabilities", {}).get("extensions", {})
    capabilities = {"tools": {}, "extensions": {EXTENSION: {}}}
    if method == "initialize":
        shown = capabilities if "--declare" in sys.argv else {"tools": {}}
        return {"protocolVersion": "2025-11-25", "capabilities": shown, "serverInfo": {"name": "t", "version": "1"}}
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private"}
    if method == "tools/list":
        return {
            "tools": [{"name": "brew", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}}]
        }
    if EXTENSION not in declared:
        raise LookupError
    if method == "tools/call":
        name = str(len(tasks))
        tasks[name] = {"polls": 0, "answers": [], **params["arguments"]}
        return {"resultType": "task", "taskId": name, "status": "working"}
    if method == "tasks/get":
        return {"taskId": params["taskId"], "pollIntervalMs": 10, **state_of(tasks[params["taskId"]])}
    if method == "tasks/update":
        tasks[params["taskId"]]["answers"].append(params["inputResponses"]["milk"]["action"])
    return {}


for request in map(json.loads, sys.stdin):
    if "id" in request and request["method"] != "subscriptions/listen":
        try:
            reply = {"result": {"resultType": "complete", **reply_to(request["method"], request.get("params", {}))}}
        except LookupError:
            data = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
            reply = {"error": {"code": -32021, "message": "Missing required client capability", "data": data}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
