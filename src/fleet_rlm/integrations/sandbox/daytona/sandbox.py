"""The host's end of a Daytona sandbox: requests go to the relay's input, and replies come from its log."""

import json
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
from fleet_rlm.integrations.sandbox.client import GRACE, GUEST, GuestClient, Json
from fleet_rlm.integrations.sandbox.daytona import relay, service

T = TypeVar("T")
ROOT, STATE = "/home/daytona/workspace", "/home/daytona/.fleet"
HOME, TMP, SCRATCH = f"{STATE}/home", "/tmp", f"{STATE}/scratch"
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
        super().__init__(ROOT, SCRATCH)
        self.remote, self._wait_context, self._on_closed = remote, wait_context, on_closed
        self._relay: ProcessHandle | None = None
        self._sending, self._closing = threading.Lock(), threading.Lock()
        _open_at_exit().add(self)
        in_background(self._keep_alive)

    def connect(self) -> None:
        self._await_start()
        files = self.call(lambda: self.remote.fs)
        for file in (GUEST, Path(relay.__file__)):
            self.call(partial(files.write_bytes, f"{STATE}/{file.name}", file.read_bytes()))
        # A start that is repeated leaves at worst an idle relay.
        argv = ["python3", "-I", "-S", f"{STATE}/relay.py", ROOT, HOME, SCRATCH]
        self._relay = self.call(lambda: self.remote.process.start(argv=argv, stdin="open"))
        in_background(partial(self._listen, self._relay))

    def _await_start(self) -> None:
        """Polls until the sandbox has started, since the SDK's own wait cannot be interrupted."""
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
        """Makes a call of the SDK on this sandbox, with retries."""
        try:
            return service.with_retries(call, self._wait_context, expected=service.GONE)
        except errors.DaytonaError as error:
            raise self._lost(service.message_of(error)) from None

    def _exchange(self, request: Json, stop: threading.Event | None) -> Json:
        """Repeats the request until it is answered, which recovers a dropped reply and detects a lost sandbox."""
        assert self._relay
        id_, body = request["id"], json.dumps(request)
        if len(body) > relay.MAX_INLINE:
            self.call(lambda: self.remote.fs.write_bytes(f"{STATE}/request-{id_}", body.encode()))
            body = "null"
        with self._changed:
            line = f'\n{{"id": {id_}, "pending": {list(self._pending)}, "request": {body}}}\n'
        for _ in range(int((request.get("timeout", 0) + GRACE) / REPEAT_AFTER) + 1):
            with self._sending:
                self.call(partial(self._relay.write_stdin, line))
            if reply := self._await_reply(id_, REPEAT_AFTER, stop):
                if "in_file" in reply:
                    return dict(json.loads(self.call(lambda: self.remote.fs.read_bytes(f"{STATE}/reply-{id_}"))))
                return reply
        raise self._lost("It has stopped answering.")

    def _listen(self, process: ProcessHandle) -> None:
        cursor, unfinished, stderr = None, "", ""
        while not self._disconnected:
            try:
                for event in process.stream_logs(cursor=cursor):
                    cursor = event.cursor
                    if event.type == "log" and event.frame.channel == "stderr":
                        stderr = (stderr + event.frame.data)[-500:]
                    elif event.type == "log":
                        *lines, unfinished = (unfinished + event.frame.data).split("\n")
                        for line in lines:
                            self._on_line(line)
                self._on_disconnect(stderr.strip() or "Its process has ended.")
            except errors.CursorExpiredError:
                cursor = None
            except service.GONE as error:
                self._on_disconnect(service.message_of(error))
            except errors.DaytonaError:
                self._closed.wait(0.2)

    def _on_line(self, line: str) -> None:
        """Takes a reply, unless the log has dropped a part of it. What is left may still be valid JSON."""
        checksum, _, reply = line.partition(" ")
        if checksum == relay.checksum(reply):
            self._on_reply(json.loads(reply))

    def _keep_alive(self) -> None:
        while not self._closed.wait(LIFETIME / 10):
            with suppress(errors.DaytonaError):
                self.remote.update_lifecycle_policy(timeout_seconds=LIFETIME, on_timeout="delete")

    def _lost(self, why: str) -> SandboxLostError:
        self.close()
        return SandboxLostError(f"The Daytona sandbox stopped: {why}")

    def close(self) -> None:
        """Deletes the sandbox. If that fails, it is left to the next sweep or to the end of its lifetime."""
        with self._closing:
            if not self._closed.is_set():
                self._closed.set()
                self._on_disconnect("It was closed.")
                self._on_closed(self.remote, delete(self.remote))


@cache
def _open_at_exit() -> WeakSet[DaytonaSandbox]:
    """Returns the set of sandboxes to close when Python exits, for a program that never shut its interpreter down.

    `atexit` is too late: the SDK refuses requests there, and its own handler would wait for ever for our log stream.
    Only this private hook runs before Python stops the thread pools that the SDK needs.
    """
    sandboxes = WeakSet[DaytonaSandbox]()

    def close_all() -> None:
        for sandbox in list(sandboxes):
            sandbox.close()

    threading._register_atexit(close_all)  # type: ignore[attr-defined]
    return sandboxes


def delete(remote: Sandbox, patience: float = 10) -> bool:
    try:
        with suppress(errors.NotFoundError):
            service.with_retries(remote.delete, WaitContext(), expected=(errors.NotFoundError,), patience=patience)
    except (FleetError, Outage):
        return False
    return True
