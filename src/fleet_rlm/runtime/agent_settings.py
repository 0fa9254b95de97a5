"""A table under `[agents]` in the user's config file: how to start an ACP agent. docs/agents.md has each field."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fleet_rlm.domain.base import Lines
from fleet_rlm.formats.mcp_config import Text


def _like(pattern: str, wanted: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"it must be {wanted}")
        return text

    return AfterValidator(check)


ApiName = Literal["chat", "responses", "messages", "gemini"]
Variable = Annotated[str, _like(r"[A-Za-z_][A-Za-z0-9_]*", "a name of letters, digits and underscores")]
InHome = Annotated[
    str,
    AfterValidator(lambda path: path.removeprefix("~/").removesuffix("/")),
    _like(r"(\.?[\w*-][\w.*-]*/)*\.?[\w*-][\w.*-]*", "a path in the home folder with no spaces, such as .agent/state"),
]
Host = Annotated[str, _like(r"[A-Za-z0-9.-]+(:\d{1,5})?", "HOST or HOST:PORT, with no https:// and no wildcard")]


class AgentSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    command: Lines = ()
    install: str = ""
    folders: Lines = ()
    timeout: float = Field(1800, gt=0, allow_inf_nan=False)
    env: dict[Variable, Text] = Field(default_factory=dict)
    files: dict[InHome, str] = Field(default_factory=dict)
    sessions: tuple[InHome, ...] = ()
    ignore: Lines = ()
    tool_names: dict[str, Variable] = Field(default_factory=dict)

    # These hold while the agent calls the user's model through our proxy.
    apis: tuple[ApiName, ...] = ("chat",)
    model_env: dict[Variable, Text] = Field(default_factory=dict)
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
