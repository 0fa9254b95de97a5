"""Lets plain threads call an MCP server, through the official SDK. No other module uses the SDK's client."""

import logging
import math
import os
import tempfile
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, TypeVar

import anyio
import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import CallToolResult, Tool

from fleet_rlm.domain.errors import Interrupted
from fleet_rlm.domain.mcp import HttpEndpoint, McpServer, Program
from fleet_rlm.domain.text import one_line

T = TypeVar("T")
_POLL, _PROBE_SECONDS, _MAX_PAGES, _LOG_TAIL = 0.1, 3, 100, 8000
_WATCHED = """\
(while kill -0 $PPID && kill -0 $$; do command -p sleep 1; done; kill -s KILL -- -$$) </dev/null >/dev/null 2>&1 &
exec "$@"
"""
"""Runs a server, and kills its process group once either it or this process is gone, even by SIGKILL."""


class ServerFault(Exception):
    """The server did not do what was asked. The message ends a sentence that begins with the server's name."""


class McpClient:
    """One server's client, which threads share. It connects when first used, and again after a lost connection."""

    def __init__(self, server: McpServer) -> None:
        self._server, self._lock, self._stack = server, threading.Lock(), ExitStack()
        self._portal: BlockingPortal | None = None
        self._connection: _Connection | None = None
        self._is_closed = False
        if not (logger := logging.getLogger("mcp")).handlers:
            logger.addHandler(logging.NullHandler())  # It would print a traceback for each stray line of a server.

    def tools(self, stop: threading.Event) -> tuple[str, list[Tool]]:
        """Return the name that the server gives itself, and its tools. Raises `ServerFault` or `Interrupted`."""
        connection = self._connected(stop)
        return connection.title, connection.tools

    def call(self, tool: str, arguments: dict[str, Any], stop: threading.Event) -> CallToolResult:
        """Call a tool once. Raises `ServerFault` or `Interrupted`."""
        return self._connected(stop).call(tool, arguments, stop)

    def close(self) -> None:
        """Return once the server's process has ended."""
        with self._lock:
            self._is_closed = True
            if self._portal:
                self._portal.call(self._portal.stop, True)
            self._portal = None
            self._stack.close()

    def _connected(self, stop: threading.Event) -> "_Connection":
        with self._lock:
            if self._is_closed:
                raise Interrupted
            self._portal = self._portal or self._stack.enter_context(start_blocking_portal())
            if self._connection is None or self._connection.is_over:
                self._connection = _Connection(self._server, self._portal, self._connection)
            connection = self._connection
        connection.wait_until_ready(stop)
        return connection


class _Connection:
    """One run of a server's process, or one session over HTTP."""

    def __init__(self, server: McpServer, portal: BlockingPortal, previous: "_Connection | None") -> None:
        self._server, self._portal = server, portal
        self.title = ""
        self.tools: list[Tool] = []
        self._client: Future[Client] = Future()
        self._stderr_tail, self._status = "", 0
        """The end of the process's standard error once it has ended, and the status of the last HTTP reply."""
        self._ended, self._previous_ended = threading.Event(), previous._ended if previous else None
        self._task = portal.start_task_soon(self._stay_connected)

    @property
    def is_over(self) -> bool:
        return self._task.done()

    def wait_until_ready(self, stop: threading.Event) -> None:
        self._wait(self._client, stop)
        if not self._client.done():
            what = "did not start" if isinstance(self._server.transport, Program) else "could not be reached"
            raise self._fault(what, self._failure())

    def call(self, tool: str, arguments: dict[str, Any], stop: threading.Event) -> CallToolResult:
        future: Future[CallToolResult] = self._portal.start_task_soon(self._call, tool, arguments)
        try:
            self._wait(future, stop)
            error = future.exception() if future.done() and not future.cancelled() else ConnectionError()
        finally:
            future.cancel()  # The SDK tells the server.
        if error is None:
            return future.result()
        if isinstance(error, ConnectionError | ConnectionClosedError | SessionNotFoundError):
            self._task.cancel()
            while not self._ended.wait(_POLL):
                if stop.is_set():
                    raise Interrupted
            raise self._fault("was lost during the call, which may have had its effect", self._failure())
        if isinstance(error, TimeoutError):
            if not self._is_alive(stop):
                self._task.cancel()
            raise self._fault("gave no result", error)
        raise self._fault("failed the call", error)

    def _wait(self, future: Future[T], stop: threading.Event) -> None:
        """Wait until the future is done or the connection is over."""
        futures: list[Future[Any]] = [future, self._task]
        while not (future.done() or self.is_over):
            if stop.is_set():
                raise Interrupted
            wait(futures, _POLL, FIRST_COMPLETED)

    def _is_alive(self, stop: threading.Event) -> bool:
        """Tell a slow tool from a server that answers nothing any more, and so has to be started again."""

        async def list_tools() -> None:
            with anyio.fail_after(_PROBE_SECONDS):
                await self._client.result().list_tools()

        self._wait(future := self._portal.start_task_soon(list_tools), stop)
        return future.done() and not future.cancelled() and not future.exception()

    async def _call(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        with anyio.fail_after(self._server.timeout_seconds):
            return await self._client.result().call_tool(tool, arguments)

    async def _stay_connected(self) -> None:
        try:
            while self._previous_ended and not self._previous_ended.is_set():  # It may hold a port or a lock.
                await anyio.sleep(_POLL)
            with anyio.fail_after(self._server.startup_seconds) as start:
                async with self._open() as client:
                    self.tools = await _all_tools(client)
                    self.title, start.deadline = client.server_info.name if client.server_info else "", math.inf
                    self._client.set_result(client)
                    await anyio.sleep_forever()
        finally:
            self._ended.set()

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            if isinstance(given := self._server.transport, Program):
                transport = stdio_client(_parameters(given), stack.enter_context(self._error_log()))
            else:
                http = await stack.enter_async_context(self._http_client(given))
                transport = streamable_http_client(given.url, http_client=http)
            yield await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))

    @contextmanager
    def _error_log(self) -> Iterator[Any]:
        with tempfile.TemporaryFile() as log:
            try:
                yield log
            finally:
                log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL))
                self._stderr_tail = log.read().decode(errors="replace")

    def _http_client(self, endpoint: HttpEndpoint) -> httpx2.AsyncClient:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        # It has no timeout, since the start and each call have their own.
        return httpx2.AsyncClient(headers=endpoint.headers, timeout=None, event_hooks={"response": [note_status]})

    def _failure(self) -> BaseException | None:
        return self._task.exception() if self._task.done() and not self._task.cancelled() else None

    def _fault(self, what: str, error: BaseException | None) -> ServerFault:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        shorten, cause = partial(_shortened, self._server), ""
        if isinstance(error, TimeoutError):
            seconds = self._server.timeout_seconds if self._client.done() else self._server.startup_seconds
            cause = f" within {seconds:g} s"
        elif self._status in (401, 403):
            cause = f": it answers HTTP {self._status}, so it needs a valid token under `headers`"
        elif self._status >= 300 and not (isinstance(error, MCPError) and self._status == 400):
            cause = f": it answers HTTP {self._status}"
        elif error and not isinstance(error, ConnectionClosedError):
            cause = f": {shorten(str(error) or type(error).__name__).rstrip('.')}"
        last_lines = "\n".join(self._server.masked(self._stderr_tail).strip().splitlines()[-3:])
        return ServerFault(f"{what}{cause}.{f' It last printed: {shorten(last_lines)}' if last_lines else ''}")


def _shortened(server: McpServer, text: str) -> str:
    return one_line(server.masked(text), 500)


def _parameters(program: Program) -> StdioServerParameters:
    """Of this process's variables, the SDK passes on only `HOME`, `PATH` and four like them."""
    args = ["-c", _WATCHED, "sh", program.command, *program.args]
    return StdioServerParameters(command="/bin/sh", args=args, env=dict(program.env), cwd=program.folder)


async def _all_tools(client: Client) -> list[Tool]:
    tools: list[Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools
