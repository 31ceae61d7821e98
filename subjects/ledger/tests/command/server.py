"""An MCP server on stdio. It adds each call to the file `calls`, and does what the tool's name says."""

import json
import os
import signal
import sys

print("a banner", flush=True)
print("starting with hunter2", file=sys.stderr, flush=True)


def parent_environment() -> str:
    try:
        with open(f"/proc/{os.getppid()}/environ") as file:
            return file.read()
    except PermissionError:
        return "hidden"


def answer(tool: str) -> str:
    if tool == "die":
        sys.exit(1)
    if tool == "flood":
        return json.dumps({"content": ["x" * (16 << 20)]})
    if tool == "environment":
        return json.dumps({"structuredContent": {"own": dict(os.environ), "parent": parent_environment()}})
    return '{"structuredContent": {"paid": 20000000000000000001}}'


tool = None
for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "initialize":
        version = message["params"]["protocolVersion"]
        result = json.dumps(
            {"protocolVersion": version, "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}}
        )
    elif message["method"] == "tools/call":
        with open("calls", "a") as calls:
            calls.write(line)
        tool = message["params"]["name"]
        result = answer(tool)
    elif message["method"] == "resources/read":
        result = json.dumps({"contents": [{"uri": "order://42", "text": '{"order": 42}'}]})
    else:
        continue
    if tool == "linger":
        # Both processes hold the pipe `alive` open for as long as they live, which is a minute at most.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.open("alive", os.O_WRONLY)
        if os.fork():
            print(f'{{"jsonrpc": "2.0", "id": {message["id"]}, "result": {result}}}', flush=True)
        signal.alarm(60)
        signal.pause()
    print(f'{{"jsonrpc": "2.0", "id": {message["id"]}, "result": {result}}}', flush=True)
