"""A conversation with the agent, and all that happens in it."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from fleet_rlm.domain.attempt import Snapshot
from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.events import Checking, Judged, Note, Replied, ToolCalled, ToolReturned
from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.domain.step import Reply, ToolCall, Usage, Window
from fleet_rlm.domain.verdict import Verdict

MAX_MESSAGE = 100_000
MAX_CLIENT_TOOLS = 64


class ClientTool(Frozen):
    """A tool that the client runs. A call to it ends the turn until its result arrives."""

    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")
    description: str = Field("", max_length=4000)
    parameters: dict[str, Any] = Field(default_factory=dict, description="A JSON Schema of type object.")


class UserSaid(Frozen):
    kind: Literal["message"] = "message"
    text: str


class TurnEnded(Frozen):
    kind: Literal["turn_ended"] = "turn_ended"
    status: Literal["completed", "waiting", "interrupted", "failed"]
    response: str = ""
    """The answer, or as much of it as was written when the turn was cut short."""
    pending_tool_call_id: str | None = None
    pending_tool_call: ToolCall | None = None
    """A client's tool, or `ask_user`."""
    reason: str | None = None
    usage: Usage = Usage()
    """Of the whole chat."""


class Landing(Frozen):
    kind: Literal["landing"] = "landing"
    verdict: Verdict
    branch: str
    commit: str | None = None
    """None if the verdict kept it from landing."""


ChatEventData = UserSaid | TurnEnded | Landing | Note | Replied | ToolCalled | ToolReturned | Checking | Judged


class ChatEvent(Frozen):
    id: int
    time: datetime
    chat: str
    data: Annotated[ChatEventData, Field(discriminator="kind")]


class OfferedTool(Frozen):
    name: str
    description: str
    parameters: dict[str, Any]


class Sent(Frozen):
    role: str
    content: str


class Exchange(Frozen):
    """One model call."""

    step: int
    model: str
    instructions: str
    tools: tuple[OfferedTool, ...]
    sent: tuple[Sent, ...]
    """What the prompt held after the model's previous reply."""
    steps_shown: int
    """How many earlier steps the prompt held."""
    reply: Reply | None = None
    error: str | None = None
    seconds: float


class Chat(Frozen):
    id: str
    title: str = ""
    """The start of the first message."""
    status: Literal["idle", "running", "waiting"] = "idle"
    repo: Path
    url: str | None = None
    base: str
    branch: str
    """Where its edits land."""
    sandbox: str
    model: str | None = None
    api_base: str | None = None
    context_paths: tuple[Path, ...] = ()
    batch_concurrency: int | None = None
    tools: tuple[ClientTool, ...] = ()
    pending_tool_call_id: str | None = None
    pending_tool_call: ToolCall | None = None
    usage: Usage = Usage()
    created_at: datetime
    last_event: int = 0


class ChatState(Frozen):
    """All that is needed, beside its steps, to resume a chat in another process."""

    chat: Chat
    holder: str | None = None
    """The process that has it open."""
    volume: str | None = None
    start: str
    """The base, or the last commit that landed."""
    opening: str = ""
    snapshot: Snapshot | None = None
    environment: Environment | None = None
    window: Window = Window()
    pending: Reply | None = None
    """A reply whose calls have not all been made."""
    results: tuple[str, ...] = ()
    """The results of the calls that have been made."""
    notices: tuple[str, ...] = Field(default=(), alias="news")
    """What the model is to be told with the next message."""
    unread: tuple[str, ...] = ()
    """The messages that came during a turn, and that no step holds yet."""
    missions: tuple[str, ...] = ()
    """The missions that the agent has started."""
    skills: tuple[str, ...] = ()
    last_edit: int | None = None
    """How many steps there were when the files last changed."""
    model_since: int = 0
    """Earlier steps are another model's, whose signed reasoning this one would refuse."""
