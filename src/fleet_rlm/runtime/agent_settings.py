"""A table under `[agents]` in the user's config file: how to start an ACP agent. docs/agents.md has each field."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from fleet_rlm.domain.base import Lines

ApiName = Literal["chat", "responses", "messages", "gemini"]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
InHome = Annotated[str, StringConstraints(pattern=r"^(\.?[\w*-][\w.*-]*/)*\.?[\w*-][\w.*-]*$")]
"""A path that starts in the home folder and stays there."""
Host = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9.-]+(:\d{1,5})?$")]


class AgentSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    command: Lines = ()
    install: str = ""
    folders: Lines = ()
    timeout: float = Field(1800, gt=0, allow_inf_nan=False)
    env: dict[Variable, str] = Field(default_factory=dict)
    files: dict[InHome, str] = Field(default_factory=dict)
    sessions: tuple[InHome, ...] = ()
    ignore: Lines = ()
    tool_names: dict[str, Variable] = Field(default_factory=dict)

    # These hold while the agent calls the user's model through our proxy.
    apis: tuple[ApiName, ...] = ("chat",)
    model_env: dict[Variable, str] = Field(default_factory=dict)
    model_files: dict[InHome, str] = Field(default_factory=dict)

    # These hold while it signs in to its vendor instead.
    sign_in: bool = False
    sign_in_files: tuple[InHome, ...] = ()
    sign_in_env: tuple[Variable, ...] = ()
    hosts: tuple[Host, ...] = ()

    def with_changes(self, changes: "AgentSettings") -> "AgentSettings":
        """Return a copy with the fields that `changes` sets. Its tables add to ours."""
        given = changes.model_dump(exclude_unset=True)
        joined = {name: getattr(self, name) | value for name, value in given.items() if isinstance(value, dict)}
        return self.model_validate(self.model_dump() | given | joined)
