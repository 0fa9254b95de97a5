"""Turns the tool calls that an agent reports into our events, and keeps them for the step that they belong to."""

import json
import re
import shlex
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from fleet_rlm.domain.events import Report, ToolCalled, ToolReturned
from fleet_rlm.domain.sandbox import MAX_OUTPUT
from fleet_rlm.domain.step import ToolCall
from fleet_rlm.domain.text import clip, encodable, one_line, printable
from fleet_rlm.workers.acp import tool_server

MAX_CALLS = 200
"""The most that are recorded in one step."""
SECONDS_FOR_OTHERS = 30.0
_MAX_ARGUMENTS, _SECONDS_LATE, _SECONDS_TO_REPORT = 100_000, 1, 0.3
_UPDATES = (schema.ToolCallStart, schema.ToolCallProgress, schema.ToolCallUpdate)


@dataclass(frozen=True)
class FinishedCall:
    call: ToolCall
    result: str
    command: tuple[str, int] | None = None
    """The shell command that it ran and its exit code, if the agent has told both."""


@dataclass
class _OpenCall:
    step: int
    fields: dict[str, Any] = field(default_factory=dict)
    """What the updates so far have said."""
    name: str = ""
    printed: str = ""
    is_reported: bool = False
    delays_our_tools: bool = True
    """Whether a tool of ours that reads the files waits for this call to end."""


class ToolCalls:
    """Any thread may call it."""

    def __init__(self, ours: Collection[str], report: Report) -> None:
        """`ours` names the tools of our MCP server. `begin` and `end` record those, whatever the agent reports."""
        names = "|".join(map(re.escape, ours))
        self._ours = re.compile(rf"{tool_server.NAME}[\W_]+({names})($|__)")
        self._report, self._lock = report, threading.Condition()
        self._open: dict[str, _OpenCall] = {}
        self._finished: list[FinishedCall] = []
        self.step = 0

    def on_update(self, update: object) -> None:
        if not isinstance(update, _UPDATES):
            return
        with self._lock:
            is_new = update.tool_call_id not in self._open
            is_late = isinstance(update, schema.ToolCallProgress)
            if is_new and (is_late or len(self._open) + len(self._finished) >= MAX_CALLS):
                return
            call = self._open.setdefault(update.tool_call_id, _OpenCall(self.step))
            call.fields |= update.model_dump(mode="python", exclude_none=True)
            call.printed = clip(call.printed + _terminal_output(update.field_meta), MAX_OUTPUT)
            call.name = call.name or one_line(update.name or update.title or "", 100)
            if has_ended := update.status in ("completed", "failed"):
                del self._open[update.tool_call_id]
                self._lock.notify_all()
            is_ours = self._ours.search(call.name) or self._ours.search(update.tool_call_id)
            if not is_ours or "command" in _arguments(call.fields):
                self._record(update.tool_call_id, call, has_ended=has_ended)
            else:
                call.delays_our_tools = False

    def _record(self, id_: str, call: _OpenCall, *, has_ended: bool) -> None:
        args = _arguments(call.fields)
        name = "bash" if "command" in args else _name(call)
        is_complete = "command" in args or (args and call.fields.get("status") == "in_progress")
        if not call.is_reported and (is_complete or has_ended):
            call.is_reported = True
            self._report(ToolCalled(step=call.step, tool=name, args=args))
        if has_ended:
            result, code = _result(call), _exit_code(call.fields)
            command = (args["command"], code) if "command" in args and code is not None else None
            self._report(ToolReturned(step=call.step, tool=name, output=result))
            self._finished.append(
                FinishedCall(ToolCall(id=encodable(id_[:200]), name=name, args=args), result, command)
            )

    def begin(self, name: str, args: dict[str, Any]) -> ToolCall:
        self._report(ToolCalled(step=self.step, tool=name, args=(args := encodable(args))))
        return ToolCall(id=f"{tool_server.NAME}-{self.step}", name=name, args=args)

    def end(self, call: ToolCall, result: str, *, is_reported: bool = True) -> None:
        if is_reported:
            self._report(ToolReturned(step=self.step, tool=call.name, output=result))
        with self._lock:
            self._finished.append(FinishedCall(call, result))

    @property
    def finished(self) -> list[FinishedCall]:
        with self._lock:
            return list(self._finished)

    @property
    def is_idle(self) -> bool:
        return not self._open

    def await_reports(self) -> None:
        """Wait a moment for the reports of this step's calls.

        An agent's next model call can overtake the end of a call, and its start too. An agent that calls the model
        again has nearly always used a tool, so a step with no report at all is waited for as well.
        """

        def have_arrived() -> bool:
            return bool(self._finished or self._open) and all(call.step < self.step for call in self._open.values())

        with self._lock:
            self._lock.wait_for(have_arrived, _SECONDS_LATE)

    def await_others(self, stop: threading.Event) -> bool:
        """Wait for the agent's own calls of this step, which some agents run beside ours. Tell whether they ended.

        One that does not end is waited for only once, since it may be a server that is meant to go on.
        """

        def others() -> list[_OpenCall]:
            return [call for call in self._open.values() if call.delays_our_tools and call.step == self.step]

        stop.wait(_SECONDS_TO_REPORT)  # A call of our tool can overtake the report of an earlier call.
        with self._lock:
            self._lock.wait_for(lambda: not others(), _SECONDS_LATE)  # One that stays pending runs after ours.
            until = time.monotonic() + SECONDS_FOR_OTHERS
            while running := [call for call in others() if call.fields.get("status") == "in_progress"]:
                if stop.is_set() or time.monotonic() > until:
                    for call in running:
                        call.delays_our_tools = False
                    return False
                self._lock.wait(0.1)
        return True

    def take(self) -> list[FinishedCall]:
        with self._lock:
            taken, self._finished = self._finished, []
            return taken

    def forget_open(self) -> None:
        """Drop the calls that will never end, since their turn has."""
        with self._lock:
            self._open.clear()


def _name(call: _OpenCall) -> str:
    """Return the tool's name. Some agents give only a title that describes the call, and then its kind stands in."""
    return encodable(call.name if re.fullmatch(r"[\w.-]+", call.name) else str(call.fields.get("kind", "tool")))


def _arguments(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a call's arguments, with `command` and `path` as our own tools name them."""
    given = fields.get("raw_input")
    args = dict(given) if isinstance(given, dict) else {}
    if len(json.dumps(args, default=str)) > _MAX_ARGUMENTS:
        args = {name[:100]: clip(str(value), 2000) for name, value in list(args.items())[:20]}
    command = args.pop("command", None)
    if fields.get("kind") == "execute" and (command := command or (given is None and fields.get("title"))):
        words = list(map(str, command)) if isinstance(command, list) else []
        is_wrapped = len(words) == 3 and words[1] in ("-c", "-lc")
        args["command"] = words[2] if is_wrapped else shlex.join(words) if words else str(command)
    if locations := fields.get("locations"):
        args.setdefault("path", locations[0]["path"])
    return dict(encodable(args))


def _terminal_output(meta: object) -> str:
    match meta:
        case {"terminal_output_delta": {"data": str(text)}} | {"terminal_output": {"data": str(text)}}:
            return text
    return ""


def _result(call: _OpenCall) -> str:
    fields = call.fields
    parts = [
        f"Edited {item['path']}" if item["type"] == "diff" else item.get("content", {}).get("text", "")
        for item in fields.get("content", ())
    ]
    raw = fields.get("raw_output") or call.printed
    if isinstance(raw, dict):
        raw = next((raw[name] for name in ("output", "formatted_output", "error") if name in raw), raw)
    text = "\n".join(filter(None, parts)) or (raw if isinstance(raw, str) else json.dumps(raw, default=str))
    text = printable(clip(text, MAX_OUTPUT)).rstrip()
    code = _exit_code(fields)
    ending = f"[exit {code}]" if code is not None else "[failed]" if fields.get("status") == "failed" else ""
    return encodable(f"{text}\n{ending}".strip("\n")) or "(no output)"


def _exit_code(fields: dict[str, Any]) -> int | None:
    """Return a command's exit code. ACP has no field for it, so each agent that tells it has its own."""
    match fields:
        case {"raw_output": {"exit_code": int(code)} | {"metadata": {"exit": int(code)}}}:
            return code
        case {"field_meta": {"terminal_exit": {"exit_code": int(code)}}}:
            return code
        case {"raw_output": str(text), "status": "failed"} if found := re.match(r"Exit code (\d{1,3})\b", text):
            return int(found[1])
    return None
