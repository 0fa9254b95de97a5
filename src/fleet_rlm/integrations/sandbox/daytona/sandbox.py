"""The host's end of a Daytona sandbox: requests go to the relay's input, and replies come from its log."""

import json
import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

from daytona.v2 import ProcessHandle, Sandbox, errors

from fleet_rlm.domain.errors import FleetError, Interrupted, Outage, SandboxLostError
from fleet_rlm.domain.sandbox import Result, WaitContext
from fleet_rlm.domain.threads import in_background
from fleet_rlm.integrations.sandbox.client import GRACE, GuestClient, Json
from fleet_rlm.integrations.sandbox.daytona import relay, service
from fleet_rlm.integrations.sandbox.local.layout import GUEST

T = TypeVar("T")
ROOT, OURS = "/home/daytona/workspace", "/home/daytona/.fleet"
HOME, TMP, SCRATCH = f"{OURS}/home", "/tmp", f"{OURS}/scratch"
LIFETIME = 1800
"""Seconds after which Daytona deletes a sandbox, unless we are still there to renew it."""
START_WITHIN, REPEAT_AFTER = 600, 5
_NOT_FOUND = 127
_MISSING_PROGRAM = (
    "[This ran on Daytona. If its image lacks a program, name one that has it in FLEET_RLM_DAYTONA_IMAGE.]"
)


class DaytonaSandbox(GuestClient):
    def __init__(self, remote: Sandbox, wait_context: WaitContext, on_closed: Callable[[Sandbox, bool], None]) -> None:
        """Owns `remote` from here on, even if `connect` fails. `on_closed` is told whether it could be deleted."""
        self.remote, self._wait_context, self.root, self.scratch = remote, wait_context, ROOT, SCRATCH
        self._lock, self._closed, self._asked = threading.RLock(), threading.Event(), 0
        self._replies: queue.Queue[Json | str] = queue.Queue()
        """A string says why no more will come."""
        self._on_closed = on_closed
        _open_at_exit().add(self)
        in_background(self._keep_alive)

    def connect(self) -> None:
        self._await_start()
        files = self.call(lambda: self.remote.fs)
        for file in (GUEST, Path(relay.__file__)):
            self.call(partial(files.write_bytes, f"{OURS}/{file.name}", file.read_bytes()))
        # A start that is repeated leaves at worst an idle relay.
        argv = ["python3", "-I", "-S", f"{OURS}/relay.py", ROOT, HOME, SCRATCH]
        self._relay: ProcessHandle = self.call(lambda: self.remote.process.start(argv=argv, stdin="open"))
        in_background(self._listen)

    def _await_start(self) -> None:
        """The SDK's own wait cannot be interrupted."""
        began = time.monotonic()
        while (state := self.remote.state) != "started":
            if state in ("error", "destroying", "destroyed") or (waited := time.monotonic() - began) > START_WITHIN:
                raise self._lost(f"It did not start, and is {state}. {self.remote.error or ''}".strip())
            if self._wait_context.stop.wait(min(0.05 + waited / 5, 2)):
                raise Interrupted
            self.call(self.remote.refresh_data)

    def run(
        self, command: str, *, timeout: float, env: Mapping[str, str] | None = None, stop: threading.Event | None = None
    ) -> Result:
        """Runs a command, and names the setting that helps where a program is not found."""
        result = super().run(command, timeout=timeout, env=env, stop=stop)
        if result.exit_code == _NOT_FOUND:
            return replace(result, output=f"{result.output.rstrip()}\n{_MISSING_PROGRAM}\n".lstrip("\n"))
        return result

    def call(self, call: Callable[[], T]) -> T:
        try:
            return service.patiently(call, self._wait_context, expected=service.GONE)
        except errors.DaytonaError as error:
            raise self._lost(service.said(error)) from None

    def exchange(self, request: Json, stop: threading.Event | None) -> Json:
        with self._lock:
            if self._closed.is_set():
                raise SandboxLostError("The sandbox is closed.")
            self._asked += 1
            if len(body := json.dumps(request)) > relay.INLINE:
                self.call(lambda: self.remote.fs.write_bytes(f"{OURS}/request", body.encode()))
                body = "null"
            reply = self._await(f'\n{{"id": {self._asked}, "body": {body}}}\n', request.get("timeout", 0) + GRACE, stop)
            if reply is None:
                reply = json.loads(self.call(lambda: self.remote.fs.read_bytes(f"{OURS}/reply")))
            return reply

    def _await(self, line: str, seconds: float, stop: threading.Event | None) -> Json | None:
        """Asking again is harmless, brings back a reply that the log dropped, and shows if the sandbox is there."""
        for _ in range(int(seconds / REPEAT_AFTER) + 1):
            self.call(partial(self._relay.write_stdin, line))
            again = time.monotonic() + REPEAT_AFTER
            while time.monotonic() < again:
                if stop and stop.is_set():
                    self.close()
                    raise Interrupted
                with suppress(queue.Empty):
                    if isinstance(message := self._replies.get(timeout=0.1), str):
                        raise self._lost(message)
                    if message.get("id") == self._asked:
                        body: Json | None = message.get("body")
                        return body
        raise self._lost("It has stopped answering.")

    def _listen(self) -> None:
        cursor, text, words = None, "", ""
        while not self._closed.is_set():
            try:
                for event in self._relay.stream_logs(cursor=cursor):
                    cursor = event.cursor
                    if event.type == "log" and event.frame.channel == "stderr":
                        words = (words + event.frame.data)[-500:]
                    elif event.type == "log":
                        *lines, text = (text + event.frame.data).split("\n")
                        self._hear(lines)
                self._replies.put(words.strip() or "Its process has ended.")
                return
            except errors.CursorExpiredError:
                cursor = None
            except service.GONE as error:
                self._replies.put(service.said(error))
                return
            except errors.DaytonaError:
                self._closed.wait(0.2)

    def _hear(self, lines: list[str]) -> None:
        for line in lines:
            with suppress(ValueError):  # What is left of a line that the log dropped.
                if isinstance(message := json.loads(line), dict):
                    self._replies.put(message)

    def _keep_alive(self) -> None:
        while not self._closed.wait(LIFETIME / 10):
            with suppress(errors.DaytonaError):
                self.remote.update_lifecycle_policy(timeout_seconds=LIFETIME, on_timeout="delete")

    def _lost(self, why: str) -> SandboxLostError:
        self.close()
        return SandboxLostError(f"The Daytona sandbox stopped: {why}")

    def close(self) -> None:
        """One that cannot be deleted now is left to the next sweep, or to the end of its lifetime."""
        with self._lock:
            if not self._closed.is_set():
                self._closed.set()
                self._on_closed(self.remote, delete(self.remote))

    def abandon(self) -> None:
        """Without waiting for a command that another thread is running."""
        if not self._closed.is_set():
            self._closed.set()
            delete(self.remote)


@cache
def _open_at_exit() -> WeakSet[DaytonaSandbox]:
    """The SDK takes no request from `atexit`, where it would wait for ever for our open stream. This runs first."""
    sandboxes = WeakSet[DaytonaSandbox]()

    def abandon_all() -> None:
        for sandbox in list(sandboxes):
            sandbox.abandon()

    threading._register_atexit(abandon_all)  # type: ignore[attr-defined]
    return sandboxes


def delete(remote: Sandbox, patience: float = 10) -> bool:
    try:
        with suppress(errors.NotFoundError):
            service.patiently(remote.delete, WaitContext(), expected=(errors.NotFoundError,), patience=patience)
    except (FleetError, Outage):
        return False
    return True
