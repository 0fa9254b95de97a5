"""An ACP connection to an agent in the sandbox, for a caller that is a plain thread."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any, TypeVar, cast

import acp
from acp import schema
from anyio.from_thread import start_blocking_portal

from fleet_rlm.domain.text import one_line, printable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.workers.acp import tool_server
from fleet_rlm.workers.acp.streams import Pipes

T = TypeVar("T")
MAX_LINE = 32 * 2**20
MAX_LINES, MAX_BYTES = 100_000, 512 * 2**20
"""What an agent may print in one step."""


class AgentFault(Exception):
    """The agent's process has ended or is of no more use. The message completes a sentence about the agent."""


class Refusal(Exception):
    """The agent has answered a request with an error."""


class _Transport:
    """JSON lines, as the SDK's own transport reads them, but with limits and from a sandbox."""

    def __init__(self, pipes: Pipes) -> None:
        self._pipes, self._writing = pipes, asyncio.Lock()
        self.lines, self.size = 0, 0
        self.last_other_line = ""
        """The start of the last line that was no message of ACP."""
        self.exceeded_limit = ""

    async def send(self, message: dict[str, Any]) -> None:
        line = json.dumps(message).encode() + b"\n"
        async with self._writing:
            await asyncio.wrap_future(in_background(lambda: self._pipes.write(line)))

    async def receive(self) -> dict[str, Any] | None:
        return await asyncio.shield(asyncio.wrap_future(in_background(self._next_message)))

    def _next_message(self) -> dict[str, Any] | None:
        while line := self._pipes.output.readline(MAX_LINE + 1):
            self.lines, self.size = self.lines + 1, self.size + len(line)
            if len(line) > MAX_LINE:
                self.exceeded_limit = f"printed a line of over {MAX_LINE // 2**20} MB"
            elif self.lines > MAX_LINES or self.size > MAX_BYTES:
                self.exceeded_limit = f"printed over {MAX_LINES:,} lines or {MAX_BYTES // 2**20} MB in one step"
            if self.exceeded_limit:
                break
            with suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line), dict) and message.get("jsonrpc") == "2.0":
                    return message
            self.last_other_line = line[:200].decode(errors="replace").strip() or self.last_other_line
        return None

    async def close(self) -> None:
        """Leave the process to its owner."""


class _Client:
    """Allows every tool call, since the sandbox is the limit. It offers no files and no terminal of the host."""

    def __init__(self, on_update: Callable[[object], None]) -> None:
        self._on_update, self.is_listening = on_update, False

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if self.is_listening:  # An agent that loads a session tells all of its history again.
            self._on_update(update)

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        self._on_update(tool_call.model_copy(update={"status": "in_progress"}))
        for kind in ("allow_once", "allow_always"):  # With the second, an agent may write settings into the checkout.
            for option in (option for option in options if option.kind == kind):
                allowed = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=allowed)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


class AgentConnection:
    """Each request returns a future, which may fail with `AgentFault` or `Refusal`."""

    def __init__(self, pipes: Pipes, on_update: Callable[[object], None]) -> None:
        for name in ("acp", "mcp"):  # We report each fault in our own words.
            if not (logger := logging.getLogger(name)).handlers:
                logger.addHandler(logging.NullHandler())
        self._pipes, self._transport, self._client = pipes, _Transport(pipes), _Client(on_update)
        self._stack, self.session, self.title = ExitStack(), "", ""
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._agent = self._portal.call(acp.connect_to_agent, cast(acp.Client, self._client), self._transport)

    def open_session(self, folder: str, tools_command: Sequence[str], earlier: str = "") -> Future[bool]:
        """Load the `earlier` session if the agent can, and else start one. The result tells whether it was loaded."""
        command, *args = tools_command
        servers: list[Any] = [schema.McpServerStdio(name=tool_server.NAME, command=command, args=args, env=[])]

        async def open_() -> bool:
            hello = await self._agent.initialize(acp.PROTOCOL_VERSION)
            if hello.protocol_version != acp.PROTOCOL_VERSION:
                raise Refusal(f"It speaks version {hello.protocol_version} of ACP, and we {acp.PROTOCOL_VERSION}.")
            self.title = one_line(f"{info.name} {info.version}", 100) if (info := hello.agent_info) else ""
            if earlier and hello.agent_capabilities and hello.agent_capabilities.load_session:
                with suppress(acp.RequestError):
                    await self._agent.load_session(cwd=folder, session_id=earlier, mcp_servers=servers)
                    self.session = earlier
                    return True
            self.session = (await self._agent.new_session(cwd=folder, mcp_servers=servers)).session_id
            return False

        return self._request(open_)

    def prompt(self, text: str) -> Future[str]:
        """Start a turn. The result is why the turn ended."""

        async def turn() -> str:
            self._client.is_listening = True
            block = schema.TextContentBlock(type="text", text=text)
            return str((await self._agent.prompt(self.session, [block])).stop_reason)

        return self._request(turn)

    def cancel(self) -> None:
        self._request(lambda: self._agent.cancel(self.session))

    def reset_output_count(self) -> None:
        """Start the count of what the agent prints again, since it has made a step."""
        self._transport.lines = self._transport.size = 0

    def _request(self, request: Callable[[], Awaitable[T]]) -> Future[T]:
        async def run() -> T:
            try:
                return await request()
            except ConnectionError:
                raise AgentFault(self._transport.exceeded_limit or "ended") from None
            except acp.RequestError as error:
                raise Refusal(one_line(f"{error} {error.data or ''}", 400)) from None
            except ValueError:
                raise AgentFault("sent an answer that ACP does not allow") from None

        return self._portal.start_task_soon(run)

    def close(self, wait: float = 0) -> str:
        """End the agent and all that it started. Return, as sentences, what it showed of a fault."""
        self._client.is_listening, ended = False, self._pipes.kill(wait)
        with self._stack:
            self._portal.call(self._agent.close)
        said = printable(ended.output).strip()[-400:] if ended else ""
        other_line = self._transport.last_other_line
        parts = [
            f"It {ended.ending}." if ended and ended.exit_code is not None else "",
            f"Its last errors: {one_line(said, 400)}" if said else "",
            f"It printed what is not ACP: {one_line(other_line, 200)}" if other_line else "",
        ]
        return " ".join(filter(None, parts))
