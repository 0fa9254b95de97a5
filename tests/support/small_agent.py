"""A small ACP agent that calls a model and an MCP server, and misbehaves when the model tells it to.

It is written on the standard library, so that it shares no code with the client under test.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SESSION = Path.home() / ".small/session.json"
FAULTS = {
    "crash": lambda: (print("out of cheese", file=sys.stderr, flush=True), os._exit(9)),
    "hang": lambda: time.sleep(1000),
    "flood": lambda: [sys.stdout.write("noise\n" * 1000) for _ in itertools.count()],
    "long_line": lambda: [sys.stdout.write("x" * 2**20) for _ in itertools.count()],
    "junk": lambda: sys.stdout.buffer.write(b'\xff\x00 no JSON\n[1]\n{"jsonrpc": "2.0", "method": "session/update"}\n'),
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}) + "\n", end="", flush=True)


class Agent:
    def __init__(self):
        self.messages, self.cancelled, self.ids = [], threading.Event(), itertools.count()
        self.reporter = ThreadPoolExecutor(1)

    def initialize(self, params):
        can_load = "--no-load" not in sys.argv
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": can_load}}

    def session_new(self, params):
        (server,) = params["mcpServers"]
        self.server = subprocess.Popen([server["command"], *server["args"]], stdin=-1, stdout=-1, text=True)
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "small", "version": "1"}}
        self.mcp("initialize", hello)
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=self.server.stdin, flush=True)
        schemas = {
            f"{server['name']}_{tool['name']}": tool["inputSchema"] for tool in self.mcp("tools/list", {})["tools"]
        }
        self.tools = [
            {"type": "function", "function": {"name": name, "parameters": schema}}
            for name, schema in {"bash": {"type": "object", "properties": {}}, **schemas}.items()
        ]
        return {"sessionId": "one"}

    def session_load(self, params):
        if "--crash-on-load" in sys.argv:
            FAULTS["crash"]()
        self.messages = json.loads(SESSION.read_text())
        self.session_new(params)
        self.update(sessionUpdate="tool_call", toolCallId="old", title="replayed", status="completed")
        return {}

    def session_prompt(self, params):
        self.cancelled.clear()
        self.messages.append({"role": "user", "content": params["prompt"][0]["text"]})
        while not self.cancelled.is_set():
            SESSION.parent.mkdir(exist_ok=True)
            SESSION.write_text(json.dumps(self.messages))
            try:
                message = self.complete()
            except urllib.error.HTTPError:
                if self.cancelled.is_set():
                    break
                raise
            self.messages.append(message)
            if not message.get("tool_calls"):
                return {"stopReason": "end_turn"}
            each = ThreadPoolExecutor().map if "--side-by-side" in sys.argv else map
            self.messages.extend(each(self.answer, message["tool_calls"]))
        return {"stopReason": "cancelled"}

    def answer(self, call):
        result = self.call(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        return {"role": "tool", "tool_call_id": call["id"], "content": result}

    def complete(self):
        body = json.dumps({"model": os.environ.get("MODEL", "own"), "messages": self.messages, "tools": self.tools})
        key = os.environ.get("KEY") or (Path.home() / ".small/token").read_text()
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        request = urllib.request.Request(f"{os.environ['BASE']}/chat/completions", body.encode(), headers)
        return json.load(self.open(request))["choices"][0]["message"]

    def open(self, request):
        if "HTTPS_PROXY" not in os.environ:
            return urllib.request.urlopen(request)
        import http.client

        connection = http.client.HTTPConnection(os.environ["HTTPS_PROXY"].removeprefix("http://"))
        connection.set_tunnel(request.host)
        connection.request("POST", request.selector, request.data, request.headers)
        return connection.getresponse()

    def call(self, id_, name, args):
        kind = "execute" if name == "bash" else "other"
        self.update(
            sessionUpdate="tool_call", toolCallId=id_, title=name, kind=kind, status="in_progress", rawInput=args
        )
        output = {"output": "Done."}
        if name == "bash":
            ended = subprocess.run(["bash", "-c", args["command"]], stdin=-3, stdout=-1, stderr=-2, text=True)
            output = {"output": ended.stdout, "exit_code": args.get("reports", ended.returncode)}
        elif name in FAULTS:
            FAULTS[name]()
        else:
            result = self.mcp("tools/call", {"name": name.removeprefix("fleet_"), "arguments": args})
            output = {"output": result["content"][0]["text"]}
        self.update(sessionUpdate="tool_call_update", toolCallId=id_, status="completed", rawOutput=output)
        time.sleep(args.get("pause", 0))
        return output["output"]

    def mcp(self, method, params):
        request = {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}
        print(json.dumps(request), file=self.server.stdin, flush=True)
        return json.loads(self.server.stdout.readline())["result"]

    def update(self, **update):
        report = {"method": "session/update", "params": {"sessionId": "one", "update": update}}
        if "--late-reports" in sys.argv:
            self.reporter.submit(lambda: (time.sleep(0.2), send(**report)))
        else:
            send(**report)

    def serve(self, requests):
        while request := requests.get():
            try:
                send(id=request["id"], result=getattr(self, request["method"].replace("/", "_"))(request["params"]))
            except Exception as error:  # noqa: BLE001
                send(id=request["id"], error={"code": -32603, "message": repr(error)})


if __name__ == "__main__":
    agent, requests = Agent(), queue.Queue()
    threading.Thread(target=agent.serve, args=(requests,), daemon=True).start()
    for message in map(json.loads, sys.stdin):
        if message.get("method") == "session/cancel":
            agent.cancelled.set()
        elif "method" in message and "id" in message:
            requests.put(message)
