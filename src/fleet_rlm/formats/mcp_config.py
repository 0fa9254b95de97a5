"""Reads a list of MCP servers in the form of `.mcp.json`."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from fleet_rlm.domain.base import Frozen, Lines, explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import one_line
from fleet_rlm.formats.source import parse_data, place, squeezed

_LISTS = ("mcpServers", "servers", "mcp_servers")
"""VS Code writes the second."""
_SPELLINGS = {
    "tools": ("tools", "allowedtools", "includetools", "enabledtools"),
    "excludeTools": ("excludetools", "excludedtools", "disabledtools", "disallowedtools"),
}
"""Each program has its own names for these lists. To pass over one would give agents a tool that the user withheld."""
_EXAMPLE = '{"mcpServers": {"NAME": {"command": "PROGRAM", "args": []}}}'


def _as_text(value: object) -> object:
    """Take a number or a boolean as it was typed, since a process gets only text."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a zero byte")
    return text


def _pop_switch(given: dict[str, object], key: str, *, default: bool) -> bool:
    try:
        return TypeAdapter(bool).validate_python(given.pop(key, default))
    except ValidationError:
        raise ValueError(f"`{key}` must be true or false") from None


Text = Annotated[str, BeforeValidator(_as_text), AfterValidator(_without_nul)]


class ServerEntry(Frozen):
    """A server as the user wrote it, with `${VAR}` not yet expanded. It may hold secrets, so it is never stored."""

    model_config = ConfigDict(extra="allow")

    type: str | None = None
    command: Text = ""
    args: tuple[Text, ...] = Field((), repr=False)
    env: dict[Text, Text] = Field(default_factory=dict, repr=False)
    cwd: Text = ""
    url: Text = Field("", repr=False)
    headers: dict[str, Text] = Field(default_factory=dict, repr=False)
    tools: Lines = ("*",)
    """Names or globs of the tools that agents get."""
    excluded: Lines = Field((), validation_alias="excludeTools")
    """Those that they never get."""
    startup_seconds: float = Field(60, gt=0, le=3600, validation_alias="startupSeconds")
    timeout_seconds: float = Field(120, gt=0, le=3600, validation_alias="timeoutSeconds")
    disabled: bool = False

    @model_validator(mode="before")
    @classmethod
    def _in_our_words(cls, value: object) -> object:
        if not isinstance(value, dict):
            raise ValueError("it must be an object with a `command` or a `url`")
        given = {key: item for key, item in value.items() if item is not None}
        if _pop_switch(given, "disabled", default=False) or not _pop_switch(given, "enabled", default=True):
            return {"disabled": True}  # The rest may be in a form that only another program reads.
        for ours, spellings in _SPELLINGS.items():
            keys = [key for key in given if squeezed(str(key)) in spellings]
            if len(keys) > 1:
                raise ValueError(f"`{keys[0]}` and `{keys[1]}` mean the same, so keep one")
            if keys:
                given[ours] = given.pop(keys[0])
        return given

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if self.disabled:
            return self
        if bool(self.command) == bool(self.url):
            raise ValueError("it needs either a `command` or a `url`")
        fitting = ("stdio", "local") if self.command else ("http", "streamablehttp", "remote")
        if self.type and squeezed(self.type.strip()) not in fitting:
            raise ValueError(
                f"the type is {one_line(self.type, 30)!r}, and only stdio with a `command` or http with a `url` works"
            )
        if not all(re.fullmatch(r"[^=]+", name) for name in self.env):
            raise ValueError("a name under `env` is empty or holds an equals sign")
        return self


def parse_servers(text: str, name: str) -> dict[str, ServerEntry]:
    """Return the servers by their names. Raises `FleetError`, which never shows a value."""
    data = parse_data(text, name)
    key = next((key for key in _LISTS if key in data), None) if isinstance(data, dict) else None
    if key is None or not isinstance(data[key], dict):
        raise FleetError(f"{name} lists no MCP servers. Write it like {_EXAMPLE}.")
    entries = {}
    for server, entry in data[key].items():
        try:
            entries[str(server)] = ServerEntry.model_validate(entry)
        except ValidationError as error:
            where = f"{place(text, name, key, server)}, the server {one_line(str(server), 80)}"
            raise FleetError(f'{where}: {explain(error)}. Correct it, or add "disabled": true.') from None
    return entries
