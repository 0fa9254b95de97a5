"""A mission's events as a stream.

Readers take them from the store, each at its own pace, so none can hold up a worker. Those who have read equally far
share one look at the store and one encoding.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from fleet_rlm.domain.errors import BusyError, FleetError
from fleet_rlm.serving.scoped_fleet import ScopedFleet

MAX_STREAMS = 500
TICK, HEARTBEAT = 0.05, 15


class _Batch(NamedTuple):
    text: bytes
    last: int
    is_current: bool
    is_last: bool


class Streams:
    def __init__(self, scoped: ScopedFleet) -> None:
        self._scoped, self._open = scoped, 0
        self._looks: dict[tuple[str, int], asyncio.Task[_Batch]] = {}

    async def stream(self, mission: str, after: int, *, follow: bool) -> AsyncIterator[bytes]:
        """Raises before the first byte, while a refusal can still be sent."""
        if self._open >= MAX_STREAMS:
            raise BusyError(f"{MAX_STREAMS} streams are open, which is the limit. Close some.")
        return self._from(mission, await asyncio.to_thread(self._read, mission, after), follow)

    async def _from(self, mission: str, batch: _Batch, follow: bool) -> AsyncIterator[bytes]:
        self._open += 1
        spoke = 0.0
        try:
            while True:
                if batch.text or time.monotonic() - spoke > HEARTBEAT:
                    spoke = time.monotonic()
                    yield batch.text or b": alive\n\n"
                if batch.is_last or (batch.is_current and not follow) or self._scoped.closing.is_set():
                    return
                key = mission, batch.last
                if key not in self._looks:
                    self._looks[key] = asyncio.create_task(self._look(*key, at_once=not batch.is_current))
                batch = await asyncio.shield(self._looks[key])
        finally:
            self._open -= 1

    async def _look(self, mission: str, after: int, *, at_once: bool) -> _Batch:
        """Looks fall on the same ticks, which brings readers into step."""
        try:
            for _ in range(20):
                await asyncio.sleep(0 if at_once else TICK - time.monotonic() % TICK)
                batch = await asyncio.to_thread(self._read, mission, after)
                if batch.text or batch.is_last or at_once:
                    break
            return batch
        except FleetError:  # The client comes back with Last-Event-ID, and is then told why.
            return _Batch(b"", after, True, True)
        finally:
            del self._looks[mission, after]

    def _read(self, mission: str, after: int) -> _Batch:
        page = self._scoped.fleet.event_page(mission, after=after)
        text = "".join(f"id: {it.id}\ndata: {_on_one_line(it.model_dump_json())}\n\n" for it in page.events)
        return _Batch(text.encode(), page.events[-1].id if page.events else after, page.is_current, page.is_last)


def _on_one_line(json: str) -> str:
    """JSON lets these stand in a string, and many clients split lines at them."""
    return json.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
