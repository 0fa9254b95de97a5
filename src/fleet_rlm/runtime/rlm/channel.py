"""Starts the interpreter's process in any sandbox, and trades messages with it through the `Sandbox` protocol alone."""

import json
import secrets
import shlex
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.sandbox import MAX_OUTPUT, Sandbox
from fleet_rlm.domain.text import one_line

GUEST = Path(__file__).with_name("guest")
PART = 2 * 2**20
"""Characters of a large value that travel at once."""
_DIED, _LARGE = 9, 10
_WAIT = f"""
exec 3<> bell
until read -r -t 0.2 -u 3; do kill -0 "$(< pid)" 2> /dev/null || exit {_DIED}; done
[ "$(wc -c < reply)" -lt {MAX_OUTPUT} ] || exit {_LARGE}
cat reply
"""


class DiedError(Exception):
    """The process is gone, and its state with it. The sandbox is still there."""


class Channel:
    def __init__(self, sandbox: Sandbox, stop: threading.Event | None) -> None:
        self._sandbox, self._stop = sandbox, stop
        self._folder = f"{sandbox.scratch}/repl-{secrets.token_hex(4)}"
        self._env = {"FOLDER": self._folder}
        sandbox.write(f"{self._folder}/repl.py", (GUEST / "repl.py").read_bytes())
        sandbox.run('cd "$FOLDER" && mkfifo knock bell', timeout=60, env=self._env)
        # The pipe is held open from before `pid` is there, so no knock is lost while Python starts.
        script = 'exec 4<> "$F/knock"; echo $$ > "$F/pid"; exec python3 "$F/repl.py"'
        self._process = sandbox.start(f"F={shlex.quote(self._folder)}; {script}")
        sandbox.run('until [ -s "$FOLDER/pid" ]; do sleep 0.01; done', timeout=60, env=self._env)

    def put(self, name: str, text: str) -> int:
        """A large text, in parts. Returns how many."""
        starts = range(0, len(text), PART)
        for number, start in enumerate(starts):
            part = text[start : start + PART].encode(errors="surrogatepass")
            self._sandbox.write(f"{self._folder}/{name}.{number}", part)
        return len(starts)

    def ask(self, message: dict[str, Any], seconds: float) -> tuple[dict[str, Any] | None, float]:
        """The reply, or None if none came in time, and the seconds that it took."""
        self._sandbox.write(f"{self._folder}/request", json.dumps(message).encode())
        return self._wait("echo 1<> knock", seconds)

    def interrupt(self) -> dict[str, Any] | None:
        return self._wait('kill -INT "$(< pid)"', 3)[0]

    def _wait(self, first: str, seconds: float) -> tuple[dict[str, Any] | None, float]:
        script = f'cd "$FOLDER" || exit {_DIED}\n{first}{_WAIT}'
        result = self._sandbox.run(script, timeout=max(seconds, 0.1), env=self._env, stop=self._stop)
        if result.killed_for == "time":
            return None, result.seconds
        try:
            reply = self._sandbox.read(f"{self._folder}/reply") if result.exit_code == _LARGE else result.output
            if result.exit_code in (0, _LARGE) and isinstance(message := json.loads(reply), dict):
                return message, result.seconds
        except (OSError, ValueError) as error:
            raise DiedError(f"Its reply could not be read: {one_line(str(error), 200)}.") from None
        ending = self._process.read(1)
        how = f"was killed at the {ending.killed_for} limit" if ending.killed_for else f"exited {ending.exit_code}"
        raise DiedError(f"Python {how}. {one_line(ending.output, 300)}".strip())

    def close(self) -> None:
        with suppress(SandboxLostError):
            self._process.kill()
            self._sandbox.run('rm -rf "$FOLDER"', timeout=60, env=self._env)
