""".factory/services.yaml: a repository's commands and services."""

import re
from collections.abc import Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from pydantic import ValidationError

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.gate import Service
from fleet_rlm.formats.quoting import parse_shell_yaml
from fleet_rlm.formats.source import place, squeezed

MANIFEST = ".factory/services.yaml"
MAX_MANIFEST_CHARACTERS = 200_000
NO_START = "true"
"""The start of a service that is only checked, since something else runs it."""

_KEYS = ("commands", "services", "junit", "env")
_FIELDS = {
    "commands": ("command", "cmd", "run", "junit"),
    "services": ("start", "command", "stop", "healthcheck", "port", "dependson", "timeout"),
}
_REMARKS = ("name", "description", "note", "notes", "url")
_SECONDS = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|s|m)?")


def parse_commands(text: str, name: str = MANIFEST) -> dict[str, str]:
    """Reads the `commands` map. A value is a command, a list of them, or `{command: ...}`; an empty one is left out."""
    manifest = _Manifest(text, name)
    found = {key: manifest.command(value, "commands", key) for key, value in manifest.section("commands").items()}
    return {key: command for key, command in found.items() if command}


def parse_junit_path(text: str, name: str = MANIFEST) -> str | None:
    """Reads where the test command writes JUnit XML: `commands.test.junit`, else `junit` at the top."""
    manifest = _Manifest(text, name)
    test = manifest.section("commands").get("test")
    path = (test.get("junit") if isinstance(test, dict) else None) or manifest.data.get("junit")
    if path is not None and not isinstance(path, str):
        raise FleetError(f"{name}: junit is not a path. Write it as one string, such as build/reports/*.xml.")
    return path


def parse_env(text: str, name: str = MANIFEST) -> dict[str, str]:
    """Reads the `env` map, or a list of `NAME=VALUE`. Values are plain: nothing in them is expanded."""
    manifest = _Manifest(text, name)
    entries = manifest.data.get("env") or {}
    if isinstance(entries, list) and all(isinstance(entry, str) and "=" in entry for entry in entries):
        entries = dict(entry.split("=", 1) for entry in entries)
    if not isinstance(entries, dict):
        raise manifest.error("should be a map such as `env: {DEBUG: '1'}`. Correct it", "env")
    for key, value in entries.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(key)):
            raise manifest.error("is no name of a variable. Use letters, digits and underscores", "env", str(key))
        if isinstance(value, dict | list) or "\0" in str(value):
            raise manifest.error("is not a plain value. Write it as one string, in quotes", "env", str(key))
    return {str(key): "" if value is None else str(value) for key, value in entries.items()}


def parse_known_failures(text: str, name: str = MANIFEST) -> tuple[str, ...]:
    """Reads `knownFailures`: paths, globs or `file::test` names of tests that the user knows cannot run here."""
    manifest = _Manifest(text, name)
    entries = next((value for key, value in manifest.data.items() if squeezed(key) == "knownfailures"), None) or []
    entries = [entries] if isinstance(entries, str) else entries
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise manifest.error("should be a list of paths, globs or `file::test` names. Correct it", "knownFailures")
    return tuple(entry.strip() for entry in entries if entry.strip())


def parse_services(text: str, name: str = MANIFEST) -> dict[str, Service]:
    """Reads the `services` map, and puts each after those that it depends on."""
    manifest = _Manifest(text, name)
    services = {key: manifest.service(key, value) for key, value in manifest.section("services").items() if value}
    for key, service in services.items():
        if unknown := [need for need in service.depends_on if need not in services]:
            cause = f"names {unknown[0]!r}, which is no service. Correct it"
            raise manifest.error(cause, "services", key, "depends_on")
    try:
        order = TopologicalSorter({key: service.depends_on for key, service in services.items()}).static_order()
        return {key: services[key] for key in order}
    except CycleError as error:
        cycle = error.args[1]
        cause = f"is in a cycle: {' -> '.join(cycle[:20])}. Correct their depends_on"
        raise manifest.error(cause, "services", cycle[0]) from None


def manifest_warnings(text: str, name: str = MANIFEST) -> Iterator[str]:
    """Yields a warning for whatever is read in another way than its author may have meant."""
    manifest = _Manifest(text, name)
    for key in (key for key in manifest.data if key not in _KEYS and squeezed(key) != "knownfailures"):
        yield f"{name}: {key!r} has no effect. Only commands, services, env and knownFailures do."
    for section, known in _FIELDS.items():
        for key, entry in manifest.section(section).items():
            fields = entry if isinstance(entry, dict) else ()
            for field in (field for field in fields if squeezed(field) not in known + _REMARKS):
                fix = "Correct its name, or say it in the command, as in `cd web && PORT=1 npm start`"
                yield f"{name}: {section}.{key}.{field} has no effect. {fix}."
            if isinstance(entry, list) and len(entry) > 1 and not any(" " in str(part) for part in entry):
                command = manifest.command(entry, section, key)
                yield f"{name}: {section}.{key} runs as `{command}`. If it is one command, write it as one string."


@lru_cache(8)
def _parsed(text: str, name: str) -> tuple[Any, str]:
    """Each of the readers above is given the same text, and none changes the data."""
    return parse_shell_yaml(text, name)


class _Manifest:
    def __init__(self, text: str, name: str) -> None:
        if len(text) > MAX_MANIFEST_CHARACTERS:
            raise FleetError(f"{name} is over {MAX_MANIFEST_CHARACTERS:,} characters. Move long commands to scripts.")
        data, self._text = _parsed(text, name)
        if data and not isinstance(data, dict):
            raise FleetError(f"{name} should hold a map such as `commands: {{test: pytest}}`. Correct it.")
        self._name = name
        self.data: dict[str, Any] = {str(key): value for key, value in (data or {}).items()}

    def error(self, cause: str, *path: str) -> FleetError:
        return FleetError(f"{place(self._text, self._name, *path)}: {'.'.join(path)} {cause}.")

    def section(self, key: str) -> dict[str, Any]:
        entries = self.data.get(key) or {}
        if isinstance(entries, list) and all(isinstance(entry, dict) and entry.get("name") for entry in entries):
            named = {str(entry["name"]): entry for entry in entries}
            entries = named if len(named) == len(entries) else entries
        if not isinstance(entries, dict):
            raise self.error("should be a map with one entry for each name. Correct it", key)
        return {str(name).strip(): value for name, value in entries.items()}

    def command(self, value: object, *path: str) -> str | None:
        if isinstance(value, dict):
            value = next((value[key] for key in ("command", "cmd", "run") if key in value), value or None)
        if isinstance(value, list) and all(isinstance(part, str) for part in value):
            if any(part.startswith("-") or part in ("CMD", "CMD-SHELL") for part in value):
                raise self.error("is a list of words, not of commands. Write it as one string", *path)
            value = " && ".join(filter(None, map(str.strip, value)))
        if value is not None and not isinstance(value, str):
            raise self.error("is not a shell command. Write it as one string, in quotes", *path)
        return (value or "").strip() or None

    def service(self, key: str, entry: object) -> Service:
        if not isinstance(entry, dict):
            entry = {"start": entry}
        given = {squeezed(field): value for field, value in entry.items() if value}
        given.setdefault("start", given.get("command"))
        steps = ("start", "stop", "healthcheck")
        fields: dict[str, Any] = {step: self.command(given.get(step), "services", key, step) for step in steps}
        if not fields["start"] and (fields["healthcheck"] or "port" in given):
            fields["start"] = NO_START
        if not fields["start"]:
            raise self.error("has no start command. Add one", "services", key)
        needs: Any = given.get("dependson", ())
        fields["depends_on"] = needs.replace(",", " ").split() if isinstance(needs, str) else list(needs)
        port = str(given.get("port", "")).strip()
        if port.lower() not in ("", "0", "none", "n/a", "false"):
            if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
                raise self.error("is not a port. Write one number up to 65535", "services", key, "port")
            fields["port"] = int(port)
        if fields["start"] == NO_START and not needs:
            fields["timeout"] = 2  # Nothing in the sandbox is about to start it.
        if "timeout" in given:
            match = _SECONDS.fullmatch(str(given["timeout"]).strip())
            if not match or not float(match[1]):
                raise self.error("is not a time. Write seconds, such as 60", "services", key, "timeout")
            fields["timeout"] = float(match[1]) * {"ms": 0.001, "m": 60}.get(match[2], 1)
        try:
            return Service(**fields)
        except ValidationError as error:
            raise self.error(f"is not a service: {explain(error)}. Correct it", "services", key) from None
