"""Implements the `Sandbox` protocol as requests to the guest. A back end supplies the connection."""

import base64
import errno
import itertools
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleet_rlm.domain.errors import Interrupted, SandboxLostError
from fleet_rlm.domain.sandbox import MAX_FILE, MAX_OUTPUT, Result

Json = dict[str, Any]
GUEST = Path(__file__).with_name("guest.py")
MAX_FILE_ON_DISK = 8 * 2**30
MAX_CHUNK = 2**20
"""Bytes of a stream that one request carries."""
GRACE = 60
"""Seconds past a request's own timeout after which the guest counts as lost."""


@dataclass(frozen=True)
class Resources:
    memory_mb: int = 8192
    processes: int = 1024


class GuestClient(ABC):
    """Requests are numbered, so that several threads can each wait for a reply of their own."""

    def __init__(self, root: str, scratch: str, memory: str | None = None, context: str | None = None) -> None:
        self.root, self.scratch, self.memory, self.context = root, scratch, memory, context
        self._variables: dict[str, str] = {}
        self._closed, self._changed = threading.Event(), threading.Condition()
        self._ids = itertools.count(1)
        self._pending: dict[int, Json | None] = {}
        """By the id of each request in progress, its reply once that has come."""
        self._disconnected = ""
        """Why no more replies will come."""

    @abstractmethod
    def _exchange(self, request: Json, stop: threading.Event | None) -> Json:
        """Sends a request, and returns what `_await_reply` gives for it."""

    @abstractmethod
    def _lost(self, why: str) -> SandboxLostError:
        """Closes the sandbox, and returns the error to raise."""

    @abstractmethod
    def close(self) -> None: ...

    def _on_reply(self, reply: Json) -> None:
        with self._changed:
            if reply.get("id") in self._pending:
                self._pending[reply["id"]] = reply
                self._changed.notify_all()

    def _on_disconnect(self, why: str) -> None:
        with self._changed:
            self._disconnected = self._disconnected or why
            self._changed.notify_all()

    def _await_reply(self, id_: int, seconds: float, stop: threading.Event | None) -> Json | None:
        """Returns None if no reply comes in time. Once `stop` is set, closes the sandbox and raises `Interrupted`."""
        deadline = time.monotonic() + seconds
        while not (stop and stop.is_set()):
            with self._changed:
                self._changed.wait_for(lambda: self._pending[id_] or self._disconnected, 0.1)
                reply, why = self._pending[id_], self._disconnected
            if why and not reply:
                raise self._lost(why)
            if reply or time.monotonic() > deadline:
                return reply
        self.close()
        raise Interrupted

    def request(self, op: str, stop: threading.Event | None = None, **arguments: Any) -> Any:
        """Calls the guest's method `op`, and returns its result. Raises the `OSError` that it raised."""
        if self._closed.is_set():
            raise SandboxLostError("The sandbox is closed.")
        with self._changed:
            self._pending[id_ := next(self._ids)] = None
        try:
            reply = self._exchange({"id": id_, "op": op, **arguments}, stop)
        finally:
            with self._changed:
                del self._pending[id_]
        if "errno" in reply:
            raise OSError(reply["errno"], reply["error"], arguments.get("path"))
        return reply.get("result")

    def configure(self, env: Mapping[str, str], resources: Resources) -> None:
        """Sends the first request, which gives the guest its folders, variables, limits and watcher."""
        limits: Json = {"memory": resources.memory_mb * 2**20, "processes": resources.processes}
        limits |= {"file_size": MAX_FILE_ON_DISK, "max_output": MAX_OUTPUT}
        watcher = GUEST.with_name("watcher.py").read_text()
        self.request("configure", root=self.root, scratch=self.scratch, env=dict(env), watcher=watcher, **limits)

    def set_variables(self, variables: Mapping[str, str]) -> None:
        self._variables.update(variables)

    def run(
        self, command: str, *, timeout: float, env: Mapping[str, str] | None = None, stop: threading.Event | None = None
    ) -> Result:
        variables = {**self._variables, **(env or {})}
        try:
            return Result(**self.request("run", stop, command=command, env=variables, timeout=timeout))
        except OSError as error:
            return Result(126, f"The command could not be started: {error.strerror}")

    def start(self, command: str) -> "GuestProcess":
        return GuestProcess(self, self.request("start", command=command, env=self._variables))

    def stream(self, command: str, env: Mapping[str, str] | None = None) -> "GuestStream":
        variables = {**self._variables, **(env or {})}
        return GuestStream(self, self.request("start", command=command, env=variables, is_stream=True))

    def touched_paths(self) -> list[str] | None:
        paths: list[str] | None = self.request("touched_paths")
        return paths

    def read(self, path: str, limit: int = MAX_FILE) -> bytes:
        return base64.b64decode(self.request("read", path=path, limit=limit))

    def write(self, path: str, data: bytes) -> None:
        if len(data) > MAX_FILE:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)
        self.request("write", path=path, data=base64.b64encode(data).decode())


@dataclass(frozen=True)
class GuestProcess:
    sandbox: GuestClient
    job: int

    def read(self, wait: float = 0, stop: threading.Event | None = None) -> Result:
        return Result(**self.sandbox.request("wait", stop, job=self.job, timeout=wait))

    def kill(self) -> Result:
        return Result(**self.sandbox.request("kill", job=self.job))


class GuestStream(GuestProcess):
    def write_stdin(self, data: bytes, timeout: float, stop: threading.Event | None = None) -> int:
        written = 0
        while chunk := base64.b64encode(data[written : written + MAX_CHUNK]).decode():
            if not (taken := self.sandbox.request("write_stdin", stop, job=self.job, data=chunk, timeout=timeout)):
                break
            written += taken
        return written

    def close_stdin(self) -> None:
        self.sandbox.request("close_stdin", job=self.job)

    def read_stdout(self, timeout: float, stop: threading.Event | None = None) -> bytes:
        data = self.sandbox.request("read_stdout", stop, job=self.job, limit=MAX_CHUNK, timeout=timeout)
        if data is None:
            raise TimeoutError(f"The process wrote nothing for {timeout:g} s.")
        return base64.b64decode(data)
