"""Streams a mission's events as server-sent events.

Each reader takes them from the store at its own pace, so none can hold up a worker. Readers that are equally far
share one poll of the store and one encoding.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from sse_starlette import EventSourceResponse, ServerSentEvent

from fleet_rlm.domain.errors import BusyError, FleetError
from fleet_rlm.domain.events import Event
from fleet_rlm.serving.context import ServerContext

MAX_STREAMS, TICK_SECONDS = 500, 0.05


class _Batch(NamedTuple):
    text: bytes
    last_id: int
    is_current: bool
    is_last: bool


class Streams:
    def __init__(self, server: ServerContext) -> None:
        self._server, self._open = server, 0
        self._polls: dict[tuple[str, int], asyncio.Task[_Batch]] = {}

    async def response(self, mission: str, after: int, *, follow: bool) -> EventSourceResponse:
        """Open a stream. The first batch is read here, while an error can still be sent as a status."""
        if self._open >= MAX_STREAMS:
            raise BusyError(f"{MAX_STREAMS} streams are open, which is the limit. Close some.")
        first = await asyncio.to_thread(self._read, mission, after)
        return EventSourceResponse(self._stream(mission, first, follow), sep="\n")

    async def _stream(self, mission: str, batch: _Batch, follow: bool) -> AsyncIterator[bytes]:
        self._open += 1
        try:
            while True:
                if batch.text:
                    yield batch.text
                if batch.is_last or (batch.is_current and not follow) or self._server.closing.is_set():
                    return
                key = mission, batch.last_id
                if key not in self._polls:
                    self._polls[key] = asyncio.create_task(self._poll(*key, at_once=not batch.is_current))
                batch = await asyncio.shield(self._polls[key])
        finally:
            self._open -= 1

    async def _poll(self, mission: str, after: int, *, at_once: bool) -> _Batch:
        """Wait up to a second for new events. All polls fall on the same ticks, which brings readers into step."""
        try:
            for _ in range(20):
                await asyncio.sleep(0 if at_once else TICK_SECONDS - time.monotonic() % TICK_SECONDS)
                batch = await asyncio.to_thread(self._read, mission, after)
                if batch.text or batch.is_last or at_once:
                    break
            return batch
        except FleetError:  # The client comes back with Last-Event-ID, and is then told why.
            return _Batch(b"", after, True, True)
        finally:
            del self._polls[mission, after]

    def _read(self, mission: str, after: int) -> _Batch:
        page = self._server.fleet.event_page(mission, after=after)
        last_id = page.events[-1].id if page.events else after
        return _Batch(b"".join(map(_encode, page.events)), last_id, page.is_current, page.is_last)


def _encode(event: Event) -> bytes:
    """Encode an event. The Unicode line breaks that JSON allows are escaped, since many clients split lines at them."""
    data = event.model_dump_json().replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return ServerSentEvent(data, id=str(event.id), sep="\n").encode()
