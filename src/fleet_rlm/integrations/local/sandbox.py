"""The host's end of a local sandbox: it starts the guest and talks to it."""

import base64
import contextlib
import errno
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
from typing import Any

from fleet_rlm.domain.errors import Interrupted, Outage, SandboxLostError
from fleet_rlm.domain.sandbox import MAX_FILE, MAX_OUTPUT, Result

Json = dict[str, Any]
MAX_FILE_ON_DISK = 8 * 2**30
_FULL_BELOW = 2 * 2**20
_GRACE = 60
"""Seconds past a request's own timeout after which the guest counts as lost."""


@dataclass(frozen=True)
class Launch:
    """How to start the guest, and how things look from inside."""

    argv: list[str]
    root: str
    scratch: str
    env: Mapping[str, str]


@dataclass(frozen=True)
class Resources:
    memory_mb: int = 8192
    processes: int = 1024


class LocalSandbox:
    def __init__(self, launch: Launch, resources: Resources, folder: Path, on_close: Callable[[], None]) -> None:
        self.root, self.scratch = launch.root, launch.scratch
        self._folder, self._on_close = folder, on_close
        self._lock = threading.RLock()
        self._closed = False
        pipe = subprocess.PIPE
        # An empty environment: bwrap's own is readable from inside.
        self._guest = subprocess.Popen(
            launch.argv, stdin=pipe, stdout=pipe, stderr=pipe, env={}, start_new_session=True
        )
        config = {
            "root": launch.root,
            "scratch": launch.scratch,
            "env": dict(launch.env),
            "bash": shutil.which("bash", path=os.defpath) or shutil.which("bash"),
            "memory": resources.memory_mb * 2**20,
            "processes": resources.processes,
            "file_size": MAX_FILE_ON_DISK,
            "max_output": MAX_OUTPUT,
        }
        self.ask(config)

    def run(
        self, command: str, *, timeout: float, env: Mapping[str, str] | None = None, stop: threading.Event | None = None
    ) -> Result:
        try:
            return Result(
                **self.ask({"op": "run", "command": command, "env": dict(env or {}), "timeout": timeout}, stop)
            )
        except OSError as error:
            return Result(126, f"The command could not be started: {error.strerror}")

    def start(self, command: str) -> "LocalProcess":
        return LocalProcess(self, self.ask({"op": "start", "command": command, "env": {}})["job"])

    def read(self, path: str, limit: int = MAX_FILE) -> bytes:
        return base64.b64decode(self.ask({"op": "read", "path": path, "limit": limit})["data"])

    def write(self, path: str, data: bytes) -> None:
        if len(data) > MAX_FILE:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)
        self.ask({"op": "write", "path": path, "data": base64.b64encode(data).decode()})

    def close(self) -> None:
        self._end()

    def ask(self, request: Json, stop: threading.Event | None = None) -> Json:
        with self._lock:
            if self._closed:
                raise SandboxLostError("The sandbox is closed.")
            assert self._guest.stdin
            try:
                self._guest.stdin.write(json.dumps(request).encode() + b"\n")
                self._guest.stdin.flush()
                reply: Json = json.loads(self._receive(time.monotonic() + request.get("timeout", 0) + _GRACE, stop))
            except (OSError, ValueError):
                raise SandboxLostError(f"The sandbox stopped: {self._end() or 'its process is gone'}") from None
            # What a command did on a full disk says nothing about the worker or the change.
            if shutil.disk_usage(self._folder).free < _FULL_BELOW:
                self._end()
                raise Outage("The disk that holds FLEET_RLM_HOME is full. Make room; `fleet-rlm gc` may help.")
        if "errno" in reply:
            raise OSError(reply["errno"], reply["error"], request.get("path"))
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


@dataclass(frozen=True)
class LocalProcess:
    sandbox: LocalSandbox
    job: int

    def read(self, wait: float = 0, stop: threading.Event | None = None) -> Result:
        return Result(**self.sandbox.ask({"op": "wait", "job": self.job, "timeout": wait}, stop))

    def kill(self) -> Result:
        return Result(**self.sandbox.ask({"op": "stop", "job": self.job}))
