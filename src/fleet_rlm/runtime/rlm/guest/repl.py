"""Runs in a sandbox: Python with lasting state. It imports only the standard library, and works from Python 3.8.

A message is a JSON file in its folder, and a line in a named pipe says that it is there.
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


def plain(value: Any) -> Any:
    if isinstance(value, (set, frozenset)) or hasattr(value, "__next__"):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


class Repl:
    def __init__(self, folder: Path) -> None:
        self.folder, self.lock, self.runs, self.is_running = folder, threading.Lock(), 0, False
        self.knock, self.bell = (os.open(folder / name, os.O_RDWR) for name in ("knock", "bell"))
        self.inputs: dict[str, Any] = {}
        self.fields: list[str] = []
        self.names: dict[str, Any] = {"__name__": "__main__", "SUBMIT": self.submit}
        self.printed = os.open(folder / "printed", os.O_RDWR | os.O_CREAT | os.O_APPEND)

    def receive(self) -> Any:
        os.read(self.knock, 1)
        return json.loads((self.folder / "request").read_bytes())

    def send(self, message: str) -> None:
        (self.folder / "reply").write_text(message)
        os.write(self.bell, b"\n")

    def submit(self, *values: Any, **named: Any) -> NoReturn:
        fields = self.fields or ["output"]
        if len(values) > len(fields):
            raise TypeError(f"SUBMIT takes {', '.join(fields)}")
        raise Submitted(json.dumps({"final": {**dict(zip(fields, values)), **named}}, default=plain))

    def tool(self, name: str) -> Any:
        def call(*args: Any, **named: Any) -> Any:
            message = json.dumps({"call": name, "args": args, "named": named}, default=plain)
            with self.lock:
                self.send(message)
                reply = self.receive()
            if "error" in reply:
                raise RuntimeError(reply["error"])
            return reply["value"]

        return call

    def take(self, name: str, parts: int, is_text: bool) -> None:
        files = [self.folder / f"{name}.{number}" for number in range(parts)]
        text = "".join(file.read_bytes().decode(errors="surrogatepass") for file in files)
        self.inputs[name] = text if is_text else json.loads(text)
        for file in files:
            file.unlink()

    def run(self, code: str) -> None:
        """As at a prompt, the value of a last expression is printed."""
        self.runs += 1
        name = f"<step {self.runs}>"
        linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
        tree = ast.parse(code, name)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec"), self.names)
        if (
            isinstance(last, ast.Expr)
            and (value := eval(compile(ast.Expression(last.value), name, "eval"), self.names)) is not None
        ):
            print(value if isinstance(value, str) else repr(value))

    def execute(self, request: Any) -> str:
        for name, (parts, is_text) in request["sent"].items():
            self.take(name, parts, is_text)
        self.inputs.update(request["small"])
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
            frames = [it for it in traceback.extract_tb(raised.__traceback__) if it.filename.startswith("<step")]
            said = [*traceback.format_list(frames[-3:]), *traceback.format_exception_only(type(raised), raised)]
            error = {"text": "".join(said)[-MAX_PRINTED:], "syntax": isinstance(raised, SyntaxError) and not frames}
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
        for stream in (1, 2):
            os.dup2(self.printed, stream)
        sys.path.insert(0, str(Path.cwd()))
        while True:
            reply = self.execute(self.receive())
            with self.lock:
                self.send(reply)


if __name__ == "__main__":
    Repl(Path(__file__).parent).serve()
