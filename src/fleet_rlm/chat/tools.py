"""The tools that only a chat has: those for missions, and a client's own."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any, NoReturn, Protocol

from dspy.lm15 import FunctionTool
from pydantic import Field, ValidationError

from fleet_rlm.chat.writer import ChatWriter
from fleet_rlm.domain.base import FactoryModel, explain
from fleet_rlm.domain.chat import MAX_CLIENT_TOOLS, ClientTool
from fleet_rlm.domain.errors import ConflictError, FleetError, Interrupted, Unanswered
from fleet_rlm.domain.feature import Feature, Kind
from fleet_rlm.domain.mission import Mission
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.views import Overview
from fleet_rlm.runtime.agent.tool import AgentTool
from fleet_rlm.runtime.prompts import chat as prompts
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import as_tool_error

MAX_WAIT, MAX_SCHEMA = 600, 20_000
MISSION_TOOLS = ("start_mission", "follow_mission", "steer_mission", "amend_mission")


def ask_client(question: str) -> NoReturn:
    """End the turn until the client sends an answer, or the result of one of its own tools."""
    raise Unanswered(question)


class Missions(Protocol):
    """The part of the facade that a chat uses."""

    def run(
        self,
        features: Sequence[dict[str, Any]],
        *,
        repo: str,
        ref: str,
        context_paths: Sequence[Path],
        batch_concurrency: int | None,
        wait: bool,
    ) -> Mission: ...

    def mission(self, id: str) -> Mission: ...

    def overview(self, id: str) -> Overview: ...

    def steer(self, id: str, text: str, *, feature: str | None) -> Mission: ...

    def amend(self, id: str, features: Sequence[dict[str, Any]]) -> Mission: ...

    def resume(self, id: str, *, wait: bool) -> Mission: ...


class Spec(FactoryModel):
    id: str
    description: str = Field(description="Whole in itself: the worker does not see this conversation.")
    expected_behavior: tuple[str, ...] = ()
    depends_on: tuple[str, ...] | None = Field(None, description="[] runs at once. Absent: after the one before it.")
    skill_name: str | None = None
    kind: Kind | None = Field(None, description="feature needs a test that fails without the change.")
    may_change_tests: tuple[str, ...] = Field((), description="Paths of existing tests that it may change.")
    project: str | None = Field(None, description="With the skill refactor-run: its refactoring project's folder.")


def _reworded(old: Feature | None, new: Spec) -> dict[str, Any]:
    """Only the fields that the agent is offered change, so a guard such as `acceptance` stays as the user set it."""
    kept = old.model_dump(mode="json", exclude={"status", "depends_on"}) if old else {}
    return kept | new.model_dump(mode="json", include=set(Spec.model_fields), exclude_unset=True)


def resume_if_waiting(missions: Missions, mission: Mission) -> Mission:
    """Resume a mission in the background after a change to it, unless a process runs it already."""
    with suppress(ConflictError):
        return missions.resume(mission.id, wait=False) if mission.status == "waiting" else mission
    return missions.mission(mission.id)


def mission_tools(missions: Missions, writer: ChatWriter, stop: Event) -> list[Callable[..., Any]]:
    def own(id: str) -> str:
        """Another mission may run in a repository or a sandbox that this chat's user has no right to."""
        if id not in writer.state.missions:
            raise FleetError("This chat did not start that mission, so only the user can change it.")
        return id

    @tool_fn
    def start_mission(features: list[Spec]) -> str:
        """Have workers build features on a new branch, in the background. They see no edits that have not landed."""
        state, chat = writer.state, writer.chat
        with as_tool_error(FleetError):
            started = missions.run(
                [spec.model_dump(mode="json", exclude_unset=True) for spec in features],
                repo=chat.url or str(chat.repo),
                ref=state.start,
                context_paths=chat.context_paths,
                batch_concurrency=chat.batch_concurrency,
                wait=False,
            )
        writer.write(missions=(*state.missions, started.id))
        return prompts.mission(started)

    @tool_fn
    def steer_mission(id: str, text: str, feature: str | None = None) -> str:
        """Pass the user's message on to the workers of a mission that you started: to all, or to one feature's."""
        with as_tool_error(FleetError):
            return prompts.mission(missions.steer(own(id), prompts.passed_on(text), feature=feature))

    @tool_fn
    def amend_mission(id: str, features: list[Spec]) -> str:
        """Add features to a mission that you started, even an ended one. A known id rewords an unlanded feature."""
        with as_tool_error(FleetError):
            known = missions.overview(own(id)).specs
            specs = [_reworded(known.get(spec.id), spec) for spec in features]
            return prompts.mission(resume_if_waiting(missions, missions.amend(id, specs)))

    @tool_fn
    def follow_mission(id: str, wait: float = 0) -> str:
        """A mission's state, after up to `wait` seconds for it to end or to ask something."""
        deadline = time.monotonic() + (min(wait, MAX_WAIT) if wait > 0 else 0)
        with as_tool_error(FleetError):
            while (mission := missions.mission(id)).status == "running" and not mission.questions:
                if time.monotonic() >= deadline or writer.state.unread:
                    break
                if stop.wait(0.25):
                    raise Interrupted
        return prompts.mission(mission)

    return [start_mission, follow_mission, steer_mission, amend_mission]


class DeclaredTool(AgentTool):
    """A tool that the client has declared, and runs itself."""

    parameters: dict[str, Any] = Field(default_factory=dict)

    def __init__(self, tool: ClientTool) -> None:
        super().__init__(ask_client, tool.name, tool.description, {}, extra=True)
        self.parameters = tool.parameters

    def as_function_tool(self) -> FunctionTool:
        parameters = {"type": "object", "properties": {}} | self.parameters
        return FunctionTool(name=self.name or "", description=self.desc, parameters=parameters)

    def invoke(self, args: dict[str, Any], context: object) -> Any:
        if missing := [name for name in self.parameters.get("required", ()) if name not in args]:
            return f"Error: bad arguments: {', '.join(missing)} must be given."
        return ask_client(self.name or "")


def checked(declared: Sequence[ClientTool | Mapping[str, Any]], taken: Iterable[str]) -> tuple[ClientTool, ...]:
    """Return a client's tools. Raises `FleetError` for a bad one, or for one with a name that is taken."""
    try:
        tools = tuple(ClientTool.model_validate(encodable(tool)) for tool in declared)
    except ValidationError as error:
        raise FleetError(f"Bad tool: {explain(error)}. Correct it.") from None
    if len(tools) > MAX_CLIENT_TOOLS:
        raise FleetError(f"There are {len(tools)} tools and the limit is {MAX_CLIENT_TOOLS}. Declare fewer.")
    names = {*taken, *MISSION_TOOLS, "submit"}
    for tool in tools:
        schema, required = tool.parameters, tool.parameters.get("required", [])
        if tool.name in names:
            raise FleetError(f"There is already a tool named {tool.name}. Rename yours.")
        names.add(tool.name)
        is_object = schema.get("type", "object") == "object" and isinstance(schema.get("properties", {}), dict)
        if not (is_object and isinstance(required, list) and all(isinstance(name, str) for name in required)):
            raise FleetError(f"The parameters of {tool.name} are no JSON Schema of type object. Correct them.")
        try:
            size = len(json.dumps(schema, allow_nan=False))
        except (TypeError, ValueError):
            raise FleetError(f"The parameters of {tool.name} hold what JSON cannot. Correct them.") from None
        if size > MAX_SCHEMA:
            raise FleetError(f"The parameters of {tool.name} are over {MAX_SCHEMA:,} characters. Shorten them.")
    return tools
