"""A small MCP server on the standard library, which tests commit to a project."""

import json
import os
import subprocess
import sys
import time

COMMAND = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = [
    {"name": "shell", "description": "Runs a command. " * 1000, "inputSchema": COMMAND},
    {"name": "greet.user", "inputSchema": {"type": "object"}},
    {"name": "misbehave", "inputSchema": {"type": "object"}},
    {"name": "huge", "inputSchema": {"type": "object", "properties": {"a": {"description": "x" * 20_000}}}},
]


def text(words, failed=False):
    return {"content": [{"type": "text", "text": words}], "isError": failed}


def misbehave(how):
    if how == "hang":
        time.sleep(600)
    while how == "flood":
        print("x" * 100_000)
    if how == "crash":
        open("half.txt", "w").close()
        sys.exit("out of cheese")
    if how == "garble":
        print('{"jsonrpc": ', flush=True)
    return {"content": 7}


def answer(method, params):
    if method == "initialize":
        about = {"name": "tiny", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": TOOLS[1:]} if params.get("cursor") else {"tools": TOOLS[:1], "nextCursor": "more"}
    arguments = params["arguments"]
    if params["name"] == "shell":
        done = subprocess.run(arguments["command"], shell=True, capture_output=True, text=True)
        return text(done.stdout + done.stderr, done.returncode != 0)
    if params["name"] == "greet.user":
        return text(f"{os.environ['GREETING']} {len(arguments.get('user', ''))}")
    return misbehave(arguments["how"])


print("A banner, which is no message", flush=True)
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        result = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
        if request["method"] == "tools/call":
            break
