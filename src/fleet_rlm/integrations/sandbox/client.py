"""The `Sandbox` protocol as requests to the guest, wherever that runs."""

import base64
import errno
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fleet_rlm.domain.sandbox import MAX_FILE, MAX_OUTPUT, Result

Json = dict[str, Any]
MAX_FILE_ON_DISK = 8 * 2**30
GRACE = 60
"""Seconds past a request's own timeout after which the guest counts as lost."""


@dataclass(frozen=True)
class Resources:
    memory_mb: int = 8192
    processes: int = 1024


class GuestClient(ABC):
    root: str
    scratch: str
    memory: str | None = None
    context: str | None = None

    @abstractmethod
    def exchange(self, request: Json, stop: threading.Event | None) -> Json:
        """Raises `SandboxLostError` or `Interrupted`."""

    @abstractmethod
    def close(self) -> None: ...

    def greet(self, env: Mapping[str, str], resources: Resources) -> None:
        limits = {"memory": resources.memory_mb * 2**20, "processes": resources.processes}
        limits |= {"file_size": MAX_FILE_ON_DISK, "max_output": MAX_OUTPUT}
        self.ask({"root": self.root, "scratch": self.scratch, "env": dict(env), **limits})

    def ask(self, request: Json, stop: threading.Event | None = None) -> Json:
        reply = self.exchange(request, stop)
        if "errno" in reply:
            raise OSError(reply["errno"], reply["error"], request.get("path"))
        return reply

    def run(
        self, command: str, *, timeout: float, env: Mapping[str, str] | None = None, stop: threading.Event | None = None
    ) -> Result:
        try:
            return Result(
                **self.ask({"op": "run", "command": command, "env": dict(env or {}), "timeout": timeout}, stop)
            )
        except OSError as error:
            return Result(126, f"The command could not be started: {error.strerror}")

    def start(self, command: str) -> "GuestProcess":
        return GuestProcess(self, self.ask({"op": "start", "command": command, "env": {}})["job"])

    def is_touched(self) -> bool:
        return bool(self.ask({"op": "touched"})["touched"])

    def read(self, path: str, limit: int = MAX_FILE) -> bytes:
        return base64.b64decode(self.ask({"op": "read", "path": path, "limit": limit})["data"])

    def write(self, path: str, data: bytes) -> None:
        if len(data) > MAX_FILE:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)
        self.ask({"op": "write", "path": path, "data": base64.b64encode(data).decode()})


@dataclass(frozen=True)
class GuestProcess:
    sandbox: GuestClient
    job: int

    def read(self, wait: float = 0, stop: threading.Event | None = None) -> Result:
        return Result(**self.sandbox.ask({"op": "wait", "job": self.job, "timeout": wait}, stop))

    def kill(self) -> Result:
        return Result(**self.sandbox.ask({"op": "stop", "job": self.job}))
