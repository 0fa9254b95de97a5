""".factory/services.yaml: a repository's commands."""

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.formats.source import parse_yaml

MANIFEST = ".factory/services.yaml"


def parse_commands(text: str, name: str = MANIFEST) -> dict[str, str]:
    """The `commands` map. A value is a command, a list of them, or `{command: ...}`; an empty one is left out."""
    data = parse_yaml(text, name) or {}
    entries = (data.get("commands") or {}) if isinstance(data, dict) else None
    if not isinstance(entries, dict):
        raise FleetError(f"{name} should hold a map such as `commands: {{test: pytest}}`. Correct it.")
    commands = {}
    for key, value in entries.items():
        command = value.get("command", value) if isinstance(value, dict) else value
        if isinstance(command, list) and all(isinstance(part, str) for part in command):
            command = " && ".join(command)
        if command is not None and not isinstance(command, str):
            raise FleetError(f"{name}: commands.{key} is not a shell command. Write it as one string, in quotes.")
        if command and command.strip():
            commands[str(key)] = command.strip()
    return commands


def parse_junit_path(text: str, name: str = MANIFEST) -> str | None:
    """Where the test command writes JUnit XML: `commands.test.junit`, else `junit` at the top."""
    data = parse_yaml(text, name) or {}
    test = (data.get("commands") or {}).get("test")
    path = (test.get("junit") if isinstance(test, dict) else None) or data.get("junit")
    if path is not None and not isinstance(path, str):
        raise FleetError(f"{name}: junit is not a path. Write it as one string, such as build/reports/*.xml.")
    return path
