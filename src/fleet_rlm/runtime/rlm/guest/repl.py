"""Runs in a sandbox: Python with lasting state. It imports only the standard library, and works from Python 3.8.

Messages are JSON lines, which come on descriptor 3 and leave on descriptor 4. Descriptors 1 and 2 go to a file, so
nothing that the code or its child processes print can be taken for a message.
"""

from __future__ import annotations

import ast
import contextlib
import json
import linecache
import os
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn

MAX_PRINTED = 100_000


class Submitted(BaseException):
    pass


def to_json(value: Any) -> Any:
    if isinstance(value, (set, frozenset)) or hasattr(value, "__next__"):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


class Repl:
    def __init__(self, folder: Path) -> None:
        self.lock, self.runs, self.is_running, self.pid = threading.Lock(), 0, False, os.getpid()
        self.requests, self.replies = os.fdopen(3, "rb", 2**16), os.fdopen(4, "wb")
        self.inputs: dict[str, Any] = {}
        self.fields: list[str] = []
        self.names: dict[str, Any] = {"__name__": "__main__", "SUBMIT": self.submit}
        self.printed = os.open(folder / "printed", os.O_RDWR | os.O_CREAT | os.O_APPEND)

    def receive(self) -> Any:
        if not (line := self.requests.readline()):
            os._exit(0)
        return json.loads(line)

    def send(self, message: str) -> None:
        self.replies.write(message.encode() + b"\n")
        self.replies.flush()

    def submit(self, *values: Any, **named: Any) -> NoReturn:
        fields = self.fields or ["output"]
        if len(values) > len(fields):
            raise TypeError(f"SUBMIT takes {', '.join(fields)}")
        raise Submitted(json.dumps({"final": {**dict(zip(fields, values)), **named}}, default=to_json))

    def tool(self, name: str) -> Any:
        def call(*args: Any, **named: Any) -> Any:
            message = json.dumps({"call": name, "args": args, "named": named}, default=to_json)
            with self.lock:
                self.send(message)
                reply = self.receive()
            if "error" in reply:
                raise RuntimeError(reply["error"])
            return reply["value"]

        return call

    def run(self, code: str) -> None:
        """Runs code and, as at a prompt, prints the value of a last expression."""
        self.runs += 1
        name = f"<step {self.runs}>"
        linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
        tree = ast.parse(code, name)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec"), self.names)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), name, "eval"), self.names)
            if value is not None:
                print(value if isinstance(value, str) else repr(value))

    def execute(self, request: Any) -> str:
        self.inputs.update(request["changed"])
        self.names.update({name: self.tool(name) for name in request["tools"]})
        self.names.update({name: self.inputs[name] for name in request["variables"]})
        self.fields, error = request["fields"], None
        os.ftruncate(self.printed, 0)
        try:
            self.is_running = True
            self.run(request["code"])
        except Submitted as submitted:
            return str(submitted)
        except BaseException as raised:  # noqa: BLE001  The code's own faults are its result.
            self.is_running = False
            frames = [frame for frame in traceback.extract_tb(raised.__traceback__) if frame.filename[:5] == "<step"]
            lines = [*traceback.format_list(frames[-3:]), *traceback.format_exception_only(type(raised), raised)]
            error = {"text": "".join(lines)[-MAX_PRINTED:], "syntax": isinstance(raised, SyntaxError) and not frames}
        finally:
            self.is_running = False
        return json.dumps({"printed": self.output(), "error": error})

    def output(self) -> str:
        with contextlib.suppress(ValueError, AttributeError):
            sys.stdout.flush()
        size, half = os.fstat(self.printed).st_size, MAX_PRINTED // 2
        if size <= MAX_PRINTED:
            return os.pread(self.printed, size, 0).decode(errors="replace")
        head, tail = (os.pread(self.printed, half, at).decode(errors="replace") for at in (0, size - half))
        return f"{head}\n[... {size - MAX_PRINTED:,} bytes left out ...]\n{tail}"

    def interrupt(self, *_: object) -> None:
        if self.is_running:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.killpg(0, signal.SIGTERM)  # Whatever the code has started.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            raise KeyboardInterrupt("It ran out of time.")

    def serve(self) -> None:
        signal.signal(signal.SIGINT, self.interrupt)
        for descriptor in (1, 2):
            os.dup2(self.printed, descriptor)
        for descriptor in (3, 4):
            os.set_inheritable(descriptor, False)
        sys.path.insert(0, str(Path.cwd()))
        while True:
            if "code" not in (request := self.receive()):
                continue  # It answers a tool call that was interrupted.
            reply = self.execute(request)
            if os.getpid() != self.pid:  # The code forked, and its child has run to the end.
                os._exit(0)
            with self.lock:
                self.send(reply)


if __name__ == "__main__":
    Repl(Path(__file__).parent).serve()
