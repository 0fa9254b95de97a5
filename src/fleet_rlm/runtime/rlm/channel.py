"""Starts the interpreter's process in any sandbox, and exchanges JSON lines with it."""

import json
import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.sandbox import MAX_FILE, Sandbox
from fleet_rlm.domain.text import one_line

GUEST = Path(__file__).with_name("guest")
# The messages leave descriptors 0 and 1 before Python starts, since a launcher or a `sitecustomize` may print too.
_START = 'echo $$ > "$FLEET_REPL/pid"; exec python3 "$FLEET_REPL/repl.py" 3<&0 4>&1 < /dev/null >&2'


class DiedError(Exception):
    """The process is gone, and its state with it. The sandbox is still there."""


class Channel:
    def __init__(self, sandbox: Sandbox, stop: threading.Event | None) -> None:
        self._sandbox, self._stop, self._unread = sandbox, stop, bytearray()
        folder = f"{sandbox.scratch}/repl-{secrets.token_hex(4)}"
        self._env = {"FLEET_REPL": folder}
        sandbox.write(f"{folder}/repl.py", (GUEST / "repl.py").read_bytes())
        self._process = sandbox.stream(_START, self._env)

    def send(self, message: dict[str, Any]) -> None:
        line = json.dumps(message, default=to_jsonable_python, ensure_ascii=False).encode(errors="surrogatepass")
        with suppress(BrokenPipeError):  # `receive` says how it ended.
            if self._process.write_stdin(line + b"\n", 60, self._stop) <= len(line):
                raise DiedError("Python has stopped reading its input.")

    def receive(self, seconds: float) -> dict[str, Any] | None:
        """Returns the next message, or None if none comes in time."""
        deadline, data = time.monotonic() + seconds, bytes(self._unread)
        while b"\n" not in data:
            if len(self._unread) > MAX_FILE:
                raise DiedError(f"Its reply could not be read: it is larger than the limit of {MAX_FILE:,} bytes.")
            try:
                data = self._process.read_stdout(max(deadline - time.monotonic(), 0.1), self._stop)
            except TimeoutError:
                return None
            if not data:
                end = self._process.read(1)
                how = f"was killed at the {end.killed_for} limit" if end.killed_for else f"exited {end.exit_code}"
                raise DiedError(f"Python {how}. {one_line(end.output, 300)}".strip())
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        try:
            return dict(json.loads(line))
        except (TypeError, ValueError) as error:
            raise DiedError(f"Its reply could not be read: {one_line(str(error), 200)}.") from None

    def interrupt(self) -> dict[str, Any] | None:
        """Raises `KeyboardInterrupt` in the running code, and returns the message that follows."""
        self._sandbox.run('kill -INT "$(< "$FLEET_REPL/pid")"', timeout=60, env=self._env, stop=self._stop)
        return self.receive(3)

    def close(self) -> None:
        with suppress(SandboxLostError):
            self._process.kill()
            self._sandbox.run('rm -rf "$FLEET_REPL"', timeout=60, env=self._env)
