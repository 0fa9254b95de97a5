"""Chooses the MCP servers that a command or a mission uses.

Only the user names them, in the config file or with `--mcp-config`. No repository, model or client of a server does.
"""

import hashlib
import shlex
from dataclasses import dataclass
from pathlib import Path

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mcp import McpChoice, McpServer
from fleet_rlm.domain.mission import MissionConfig
from fleet_rlm.formats.mcp_config import ServerEntry, parse_servers
from fleet_rlm.formats.source import read_text
from fleet_rlm.runtime import grants
from fleet_rlm.runtime.mcp.entries import prepare
from fleet_rlm.runtime.settings import Settings, config_file


@dataclass(frozen=True)
class Listed:
    """The servers that the user has listed, each with the file that lists it."""

    settings: Settings
    entries: dict[str, tuple[ServerEntry, Path]]
    choice: McpChoice
    """It names those that are not disabled."""

    @staticmethod
    def read(settings: Settings, earlier: McpChoice | None = None) -> "Listed":
        """Read the settings' servers. If they name no file, the file of `earlier` counts, unless it has changed."""
        entries = {name: (entry, config_file()) for name, entry in settings.mcp_servers.items()}
        file, text = settings.mcp_config, ""
        if file:
            text = read_text(file)
        elif earlier and (file := earlier.file):
            text = read_text(file) if file.is_file() else ""
            if _digest(text) != earlier.digest:
                raise FleetError(
                    f"{file}, which lists the mission's MCP servers, has changed or is gone. If you trust it as it is "
                    f"now, add `--mcp-config {shlex.quote(str(file))}`, or else name another file."
                )
        if file:
            entries |= {name: (entry, file) for name, entry in parse_servers(text, str(file)).items()}
        names = tuple(name for name, (entry, _) in entries.items() if not entry.disabled)
        return Listed(settings, entries, McpChoice(servers=names, file=file, digest=_digest(text) if file else ""))

    def server(self, name: str, model: str | None = None) -> McpServer:
        return prepare(name, *self.entries[name], grants.own_keys(self.settings, model))


def configured(settings: Settings) -> list[McpServer]:
    """Return the servers for work outside a mission. Raises `FleetError` for one that cannot work as it is written."""
    listed = Listed.read(settings)
    return [listed.server(name) for name in listed.choice.servers]


def pin(config: MissionConfig, settings: Settings, *, served: bool) -> MissionConfig:
    """Store the names of the servers that a mission now gets. Raises `FleetError` if one that it had is missing.

    A server of ours never reads a mission's own file, or its clients would reach tools that it was not given.
    """
    if config.mcp is None:
        return config
    listed = Listed.read(settings, None if served else config.mcp)
    if missing := [name for name in config.mcp.servers if name not in listed.entries]:
        raise FleetError(f'{_lacks(missing)} To go on without one, list it with "disabled": true.')
    for name in listed.choice.servers if config.limits.workers else ():
        listed.server(name, config.model)
    return config.replace(mcp=listed.choice)


def for_mission(config: MissionConfig, settings: Settings, *, is_owner: bool) -> list[McpServer]:
    """Return a mission's servers as this machine lists them. Only the process that pinned them reads its file."""
    if not (config.mcp and config.mcp.servers):
        return []
    listed = Listed.read(settings, config.mcp if is_owner else None)
    if missing := [name for name in config.mcp.servers if name not in listed.choice.servers]:
        raise FleetError(_lacks(missing))
    return [listed.server(name, config.model) for name in config.mcp.servers]


def _lacks(names: list[str]) -> str:
    return (
        f"The mission uses MCP servers that are not listed here: {', '.join(names)}. Name their file with "
        f"--mcp-config, or add them under `mcp_servers` in {config_file()}."
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
