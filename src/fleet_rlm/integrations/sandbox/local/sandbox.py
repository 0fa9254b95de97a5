"""The host's end of a local sandbox: it starts the guest and talks to it."""

import contextlib
import json
import os
import selectors
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fleet_rlm.domain.errors import Interrupted, Outage, SandboxLostError
from fleet_rlm.integrations.sandbox.client import GRACE, GuestClient, Json, Resources

_FULL_BELOW = 2 * 2**20


@dataclass(frozen=True)
class Launch:
    """How to start the guest, and how things look from inside."""

    argv: list[str]
    root: str
    scratch: str
    env: Mapping[str, str]
    memory: str | None = None
    context: str | None = None


class LocalSandbox(GuestClient):
    def __init__(self, launch: Launch, resources: Resources, folder: Path, on_close: Callable[[], None]) -> None:
        self.root, self.scratch, self.memory, self.context = launch.root, launch.scratch, launch.memory, launch.context
        self._folder, self._on_close = folder, on_close
        self._lock = threading.RLock()
        self._closed = False
        pipe = subprocess.PIPE
        # An empty environment: bwrap's own is readable from inside.
        self._guest = subprocess.Popen(
            launch.argv, stdin=pipe, stdout=pipe, stderr=pipe, env={}, start_new_session=True
        )
        self.greet(launch.env, resources)

    def close(self) -> None:
        self._end()

    def exchange(self, request: Json, stop: threading.Event | None) -> Json:
        with self._lock:
            if self._closed:
                raise SandboxLostError("The sandbox is closed.")
            assert self._guest.stdin
            try:
                self._guest.stdin.write(json.dumps(request).encode() + b"\n")
                self._guest.stdin.flush()
                reply: Json = json.loads(self._receive(time.monotonic() + request.get("timeout", 0) + GRACE, stop))
            except TimeoutError:
                said = self._end() or f"it was {GRACE} s late with an answer"
                raise SandboxLostError(f"The sandbox stopped: {said}") from None
            except (OSError, ValueError):
                raise SandboxLostError(f"The sandbox stopped: {self._end() or 'its process is gone'}") from None
            # What a command did on a full disk says nothing about the worker or the change.
            if shutil.disk_usage(self._folder).free < _FULL_BELOW:
                self._end()
                raise Outage("The disk that holds FLEET_RLM_HOME is full. Make room; `fleet-rlm gc` may help.")
        return reply

    def _receive(self, deadline: float, stop: threading.Event | None) -> bytearray:
        assert self._guest.stdout
        line = bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(self._guest.stdout, selectors.EVENT_READ)
            while not line.endswith(b"\n"):
                if stop and stop.is_set():
                    self._end()
                    raise Interrupted
                if time.monotonic() > deadline:
                    raise TimeoutError
                if selector.select(0.1):
                    if not (data := os.read(self._guest.stdout.fileno(), 2**20)):
                        raise BrokenPipeError
                    line += data
        return line

    def _end(self) -> str:
        """Shut down, and return the guest's last words."""
        with self._lock:
            if self._closed:
                return ""
            self._closed = True
            said = b""
            try:
                said = self._guest.communicate(timeout=5)[1]
            except subprocess.TimeoutExpired:
                with contextlib.suppress(OSError):
                    os.killpg(self._guest.pid, 9)
                self._guest.wait()
            self._on_close()
            return said.decode(errors="replace").strip()[-500:]
