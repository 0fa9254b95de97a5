"""The host's end of a local sandbox: it starts the guest, and talks to it through two pipes."""

import json
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fleet_rlm.domain.errors import Outage, SandboxLostError
from fleet_rlm.domain.threads import in_background
from fleet_rlm.integrations.sandbox.client import GRACE, GuestClient, Json, Resources

_FULL_BELOW = 2 * 2**20
_GONE = "its process is gone"


@dataclass(frozen=True)
class Launch:
    """The command that starts the guest, and the sandbox's paths and variables as seen from inside."""

    argv: list[str]
    root: str
    scratch: str
    env: Mapping[str, str]
    memory: str | None = None
    context: str | None = None


class LocalSandbox(GuestClient):
    def __init__(self, launch: Launch, resources: Resources, folder: Path, on_close: Callable[[], None]) -> None:
        super().__init__(launch.root, launch.scratch, launch.memory, launch.context)
        self._folder, self._on_close, self._stderr = folder, on_close, b""
        self._sending, self._closing = threading.Lock(), threading.Lock()
        pipe, (reader, writer) = subprocess.PIPE, os.pipe()
        in_background(lambda: self._listen(reader))
        with os.fdopen(writer, "wb") as replies:
            # The environment is empty, because bwrap's own is readable from inside.
            self._guest = subprocess.Popen(
                launch.argv, stdin=pipe, stdout=replies, stderr=pipe, env={}, start_new_session=True
            )
        self.configure(launch.env, resources)

    def _listen(self, reader: int) -> None:
        try:
            with os.fdopen(reader, "rb", 2**16) as replies:
                for line in replies:
                    self._on_reply(json.loads(line))
        finally:
            self._on_disconnect(_GONE)

    def _exchange(self, request: Json, stop: threading.Event | None) -> Json:
        assert self._guest.stdin
        try:
            with self._sending:
                self._guest.stdin.write(json.dumps(request).encode() + b"\n")
                self._guest.stdin.flush()
        except (OSError, ValueError):
            raise self._lost(_GONE) from None
        if not (reply := self._await_reply(request["id"], request.get("timeout", 0) + GRACE, stop)):
            raise self._lost(f"it was {GRACE} s late with an answer")
        with suppress(FileNotFoundError):  # Another thread has closed the sandbox.
            # What a command did on a full disk says nothing about the worker or the change.
            if shutil.disk_usage(self._folder).free < _FULL_BELOW:
                self.close()
                raise Outage("The disk that holds FLEET_RLM_HOME is full. Make room; `fleet-rlm gc` may help.")
        return reply

    def _lost(self, why: str) -> SandboxLostError:
        self.close()
        return SandboxLostError(f"The sandbox stopped: {self._stderr.decode(errors='replace').strip()[-500:] or why}")

    def close(self) -> None:
        with self._closing:
            if self._closed.is_set():
                return
            self._closed.set()
            try:
                self._stderr = self._guest.communicate(timeout=5)[1]
            except subprocess.TimeoutExpired:
                with suppress(OSError):
                    os.killpg(self._guest.pid, signal.SIGKILL)
                self._guest.wait()
            self._on_close()
