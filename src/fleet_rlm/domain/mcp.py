"""The user's MCP servers, which give tools to agents."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fleet_rlm.domain.base import Frozen


class McpChoice(Frozen):
    """What a mission stores of its MCP servers. It has no command, address or secret."""

    servers: tuple[str, ...] = ()
    file: Path | None = None
    """The file that the user named."""
    digest: str = ""
    """Of that file's text. Once the text differs, the user has to name the file again."""


@dataclass(frozen=True)
class Program:
    """A server that runs as a child of this process, and speaks over stdio."""

    command: str
    folder: Path
    args: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class HttpEndpoint:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class McpServer:
    """A server that is ready to connect to."""

    name: str
    transport: Program | HttpEndpoint
    place: str
    """Says to the user where it runs, as the end of a sentence that begins with its name."""
    tools: tuple[str, ...]
    startup_seconds: float
    timeout_seconds: float
    """For each call."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    warnings: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    """Names or globs of the tools that agents never get, even if `tools` has them."""

    def masked(self, text: str) -> str:
        """Hide its secrets in something that it said, since that is stored and sent to the model."""
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text
