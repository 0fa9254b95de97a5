"""A process in the sandbox as files, which end when the process or the sandbox does."""

import io
from contextlib import suppress
from typing import Any

from fleet_rlm.domain.errors import Pause, SandboxLostError
from fleet_rlm.domain.sandbox import ProcessStream, Result

_SECONDS_FOR_A_WRITE = 120
_GONE = (SandboxLostError, Pause)


class _Output(io.RawIOBase):
    def __init__(self, process: ProcessStream) -> None:
        self._process, self._unread = process, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread:
            try:
                if not (data := self._process.read_stdout(30)):
                    return 0
                self._unread = data
            except TimeoutError:
                continue
            except (*_GONE, OSError):
                return 0
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size


class Pipes:
    def __init__(self, process: ProcessStream) -> None:
        self._process, self.output = process, io.BufferedReader(_Output(process), 2**20)

    def write(self, data: bytes) -> None:
        """Raises `BrokenPipeError` unless the process takes all of it."""
        with suppress(*_GONE):
            if self._process.write_stdin(data, _SECONDS_FOR_A_WRITE) == len(data):
                return
        raise BrokenPipeError

    def kill(self, wait: float = 0) -> Result | None:
        """End the process. Return how it ended if it did so by itself within `wait` seconds, with its last errors."""
        with suppress(*_GONE):
            ended = self._process.read(wait)
            self._process.kill()
            return ended
        return None
