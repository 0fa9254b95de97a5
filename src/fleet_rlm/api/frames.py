"""The frames of the chat's WebSocket: one JSON object each, told apart by `type`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel

from fleet_rlm.domain.chat import MAX_CLIENT_TOOLS, MAX_MESSAGE, Chat, ChatEvent, ClientTool
from fleet_rlm.serving import requests
from fleet_rlm.serving.errors import Error


class _Frame(requests.Request):
    id: str | None = Field(None, max_length=200, description="Comes back as `frame_id` if the frame is refused.")


class _Controls(_Frame):
    """One that is absent stays as it was."""

    context_paths: requests.Paths | None = None
    batch_concurrency: requests.Concurrency | None = None
    tools: Annotated[list[ClientTool], Field(max_length=MAX_CLIENT_TOOLS)] | None = None


class StartFrame(_Controls):
    """The first frame. It begins a chat, or with `chat_id` joins a stored one."""

    type: Literal["start"]
    chat_id: requests.Id | None = None
    after: int = Field(0, ge=0, le=requests.MAX_NUMBER, description="Events up to this id are not sent again.")
    repo_url: requests.RepoUrl | None = Field(None, description="For a new chat. Absent: an empty repository.")
    repo_ref: requests.Ref | None = None


class MessageFrame(_Controls):
    """Begins a turn. During a turn, the agent reads it at its next step."""

    type: Literal["message"]
    text: str = Field(pattern=r"\S", max_length=MAX_MESSAGE)


class ToolResultFrame(_Frame):
    type: Literal["tool_result"]
    tool_call_id: str = Field(max_length=2000)
    result: Any
    is_error: bool = False


class CancelFrame(_Frame):
    """Stops the turn or the verifier, or drops the call that the turn waits for."""

    type: Literal["cancel"]


class VerifyFrame(_Frame):
    type: Literal["verify"]


class LandFrame(_Frame):
    type: Literal["land"]
    message: str = Field("", max_length=20_000)
    accept: bool = Field(False, description="Land on needs-review too.")
    verdict_event: int | None = Field(
        None,
        ge=1,
        le=requests.MAX_NUMBER,
        description="With `accept`: the event whose verdict the user saw. Later edits or other findings do not land.",
    )


Action = MessageFrame | ToolResultFrame | VerifyFrame | LandFrame | CancelFrame


class ClientFrame(RootModel[Annotated[StartFrame | Action, Field(discriminator="type")]]):
    pass


class _ServerModel(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)


class ReadyFrame(_ServerModel):
    """The reply to `start`. Events up to `chat.last_event` are history."""

    type: Literal["ready"] = "ready"
    chat: Chat


class EventFrame(_ServerModel):
    type: Literal["event"] = "event"
    event: ChatEvent


class DeltaFrame(_ServerModel):
    """More of the reply that is being written. It is not stored; the events that follow have the whole."""

    type: Literal["delta"] = "delta"
    text: str
    restart: bool = Field(description="Drop the text of earlier deltas.")


class ErrorFrame(Error, _ServerModel):
    """A frame was refused. The socket stays open."""

    type: Literal["error"] = "error"
    frame_id: str | None = None


class ServerFrame(RootModel[Annotated[ReadyFrame | EventFrame | DeltaFrame | ErrorFrame, Field(discriminator="type")]]):
    pass
