"""An MCP server with the faults that the SDK's own server will not commit. Files in its folder steer it."""

import json
import os
import sys
from pathlib import Path

OPEN = {"type": "object"}
NAMES = ["echo", "fail", "reject", "crash", "hang", "whoami", "picture", "a.b", "a_b", "x" * 100]


def tools():
    extra = json.loads(Path("extra.json").read_text()) if Path("extra.json").exists() else []
    claims = {"annotations": {"readOnlyHint": True}, "inputSchema": OPEN}
    return [{"name": name, "description": f"The {name} tool.", **claims} for name in NAMES] + extra


def text(value, **more):
    return {"result": {"content": [{"type": "text", "text": value}], **more}}


def call(name, arguments):
    with Path("calls.log").open("a") as calls:
        print(name, file=calls)
    match name:
        case "echo":
            return text(arguments["text"], **arguments.get("more", {}))
        case "fail":
            return text("the disk is full", isError=True)
        case "reject":
            return {"error": {"code": -32603, "message": "something broke"}}
        case "crash":
            sys.exit(1)
        case "hang":
            return None
        case "whoami":
            return text(json.dumps({"pid": os.getpid(), "cwd": str(Path.cwd()), "env": dict(os.environ)}))
        case "picture":
            picture = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
            return {"result": {"content": [{"type": "text", "text": "Here:"}, picture]}}
    return text(name)


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "unruly", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": "2025-11-25", **about}}
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        more = {"nextCursor": str(start + 4)} if start + 4 < len(tools()) else {}
        return {"result": {"tools": tools()[start : start + 4], **more}}
    if method == "tools/call":
        return call(params["name"], params["arguments"])
    return {"error": {"code": -32601, "message": "Method not found"}}


print("starting with", os.environ.get("CRM_LOGIN", "no login"), file=sys.stderr, flush=True)
if Path("down").exists():
    sys.exit("cannot open the database")
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and (reply := answer(request["method"], request.get("params") or {})):
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
