"""Turns an entry that the user wrote into a server to connect to: expands its variables, and checks what results."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mcp import HttpEndpoint, McpServer, Program
from fleet_rlm.domain.text import one_line
from fleet_rlm.formats.mcp_config import ServerEntry
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.runtime.grants import SHORTEST_KEY
from fleet_rlm.runtime.model.providers import is_http_url

_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_VARIABLE = re.compile(r"(?s)(?:env:)?([A-Za-z_]\w*)(?::-(.*))?")
_SECRET_NAME = re.compile(r"(?i)key|token|secret|pass|auth(?!or(?!iz))|credential|cookie|(?<![a-z])pat(?![a-z])")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_ASSIGNMENT = re.compile(r"([\w-]+)=([^&\s]+)")
_SHORTEST_SECRET = 8
"""Masking a shorter value would spoil ordinary text."""


def prepare(name: str, entry: ServerEntry, file: Path, own_keys: Mapping[str, str]) -> McpServer:
    """`file` is the one that lists it. Raises `FleetError`, which shows no argument, header or variable's value."""
    expand = _Expander(f"The MCP server {one_line(name, 80)} in {file}", own_keys)
    transport: Program | HttpEndpoint
    if entry.command:
        transport = _program(entry, file.parent if file.parent.is_dir() else Path.home(), expand)
        place = f"runs `{one_line(entry.command, 200)}` on this machine, outside the sandbox, in {transport.folder}"
    else:
        transport = _endpoint(entry, expand)
        address = urlsplit(transport.url)
        place = f"is called from this machine at {address.scheme}://{address.netloc.rpartition('@')[2]}"
    unknown = sorted((entry.model_extra or {}).keys() - {"description"})
    warnings = (f"These keys have no effect: {one_line(', '.join(unknown), 200)}.",) if unknown else ()
    secrets = {secret for secret in _secrets(transport, expand.used) if len(secret) >= _SHORTEST_SECRET}
    seconds = entry.startup_seconds, entry.timeout_seconds
    return McpServer(name, transport, place, entry.tools, *seconds, tuple(secrets), warnings, entry.excluded)


@dataclass
class _Expander:
    """Expands `${VAR}` and `${VAR:-DEFAULT}`, and refuses fleet-rlm's own keys."""

    subject: str
    own_keys: Mapping[str, str]
    used: dict[str, str] = field(default_factory=dict)

    def __call__(self, text: str) -> str:
        result = _REFERENCE.sub(self._value, text)
        for name, key in self.own_keys.items():
            if len(key) >= SHORTEST_KEY and key in result:
                raise self._own(name)
        return result

    def error(self, fault: str) -> FleetError:
        return FleetError(f"{self.subject} {fault}")

    def _value(self, reference: re.Match[str]) -> str:
        if not (variable := _VARIABLE.fullmatch(reference[1])):
            raise self.error("has a `${…}` that names no variable. Write `${NAME}` or `${NAME:-DEFAULT}`.")
        name, default = variable.groups()
        if name in self.own_keys or name.upper().startswith("FLEET_RLM_"):
            raise self._own(name)
        value = os.environ.get(name) if default is None else os.environ.get(name) or default
        if value is None:
            raise self.error(f"needs the variable {name}, which is not set. Export it.")
        self.used[name] = value
        return value

    def _own(self, name: str) -> FleetError:
        return self.error(f"would get fleet-rlm's own {name}, which no server does. Give it a value of its own.")


def _program(entry: ServerEntry, start: Path, expand: _Expander) -> Program:
    folder, env = start / expanded(expand(entry.cwd)), {name: expand(value) for name, value in entry.env.items()}
    if not os.path.isdir(folder):  # noqa: PTH112  It takes any length.
        raise expand.error(f"has the `cwd` {one_line(entry.cwd, 200)}, which is no folder. Correct it.")
    command = expand(entry.command)
    found = shutil.which(str(folder / expanded(command)) if "/" in command else command, path=env.get("PATH"))
    if not found:
        program, *rest = entry.command.split() or [""]
        fix = "Give only the program there, and the rest in `args`." if rest else "Install it, or give its full path."
        raise expand.error(f"has a `command` that cannot be run: {one_line(program, 200)}{' …' * bool(rest)}. {fix}")
    return Program(str(Path(found).absolute()), folder.resolve(), tuple(map(expand, entry.args)), env)


def _endpoint(entry: ServerEntry, expand: _Expander) -> HttpEndpoint:
    url, headers = expand(entry.url).strip(), {name: expand(value).strip() for name, value in entry.headers.items()}
    if not is_http_url(url):
        raise expand.error("has a `url` that is no HTTP address. Write it like http://localhost:8000/mcp.")
    for name, value in headers.items():
        if not (re.fullmatch(r"[A-Za-z0-9_.-]+", name) and value.isascii() and value.isprintable()):
            raise expand.error("has a header with a character that no header can hold. Correct it.")
    return HttpEndpoint(url, headers)


def _secrets(transport: Program | HttpEndpoint, variables: Mapping[str, str]) -> Iterator[str]:
    """Yield each password in a URL, and each value of a variable, header or option that is named as secrets are."""
    if isinstance(transport, Program):
        named = [*transport.env.items(), *_options(transport.args)]
        texts = [*transport.args, *transport.env.values()]
    else:
        named, texts = [*transport.headers.items(), *_ASSIGNMENT.findall(transport.url)], [transport.url]
    for name, value in (*variables.items(), *named):
        if _SECRET_NAME.search(name):
            yield from (value, value.rpartition(" ")[2])  # The second is the token of `Bearer TOKEN`.
    for text in texts:
        yield from _URL_PASSWORD.findall(text)


def _options(args: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield the name and the value of each `--name value` and `name=value`."""
    for word, following in zip(args, (*args[1:], ""), strict=False):
        yield from _ASSIGNMENT.findall(word)
        if word.startswith("-") and "=" not in word and not following.startswith("-"):
            yield word, following
