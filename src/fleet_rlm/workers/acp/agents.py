"""Finds an agent by its name, and works out what its sandbox needs: its program, its settings and any sign-in."""

import os
import re
import shlex
import shutil
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import Template

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import DEFAULT_AGENT
from fleet_rlm.domain.text import one_line
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.runtime.agent_settings import AgentSettings
from fleet_rlm.runtime.model import apis
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.settings import Settings, config_file

_AI_SDK = {"chat": "openai-compatible", "responses": "openai", "messages": "anthropic", "gemini": "google"}
_CONTEXT_TOKENS, _REPLY_TOKENS = 128_000, 16_000
"""What an agent is told of a model whose limits are unknown."""


def definition(settings: Settings, name: str) -> AgentSettings:
    """Return a preset with the user's changes, or the user's own agent. Raises `FleetError`."""
    presets = tomllib.loads(Path(__file__).with_name("presets.toml").read_text())
    if name not in (known := sorted({*presets, *settings.agents})):
        raise FleetError(
            f"There is no agent {one_line(name, 100)!r}. Use one of {', '.join([DEFAULT_AGENT, *known])}, or add its "
            f"command under [agents] in {config_file()}."
        )
    found = AgentSettings(**presets.get(name, {})).with_changes(settings.agents.get(name, AgentSettings()))
    if not any(found.command[:1]):
        raise FleetError(f"The agent {name} has no command. Add one under [agents.{name}] in {config_file()}.")
    return found


@dataclass(frozen=True)
class Program:
    command: tuple[str, ...]
    paths: tuple[Path, ...] = ()
    """The files and folders of this machine that it needs."""


@dataclass(frozen=True)
class Agent:
    name: str
    own: AgentSettings
    settings: Settings
    """They name the model."""
    is_remote: bool
    """Whether its sandbox is on another machine, whose image must have the program."""

    def check(self) -> None:
        """Raise `FleetError` if the agent could not start, or could not call the model."""
        _ = self.program, self.sign_in if self.own.sign_in else self.api

    @cached_property
    def program(self) -> Program:
        name, *args = self.own.command
        if self.is_remote:
            return Program((name, *args))
        if not (found := shutil.which(expanded(name) if "/" in name else name)):
            raise FleetError(self.missing())
        program = _executable(Path(found).absolute())
        files = [*_interpreter(program), program]
        args = [str(expanded(arg)) if arg.startswith("~/") else arg for arg in args]
        scripts = [Path(arg) for arg in args if os.path.isabs(arg) and os.path.isfile(arg)]  # noqa: PTH113, PTH117
        paths = (*map(_installation, [*files, *scripts]), *(expanded(folder).absolute() for folder in self.own.folders))
        return Program((*map(str, files), *args), paths)

    def missing(self) -> str:
        """Say that the program is not there, and how to get it."""
        program, how = self.own.command[0], f" with `{self.own.install}`" if self.own.install else ""
        where = "in the Daytona sandbox" if self.is_remote else "on the PATH"
        image = ", in an image that you name in FLEET_RLM_DAYTONA_IMAGE" if self.is_remote else ""
        hint = " A command with arguments is written as a list." if " " in program else ""
        return f"The agent {self.name} needs {program}, which is not {where}. Install it{how}{image}.{hint}"

    @cached_property
    def endpoint(self) -> Endpoint:
        return Endpoint.of(self.settings)

    @cached_property
    def api(self) -> apis.Api:
        api, model = apis.of(self.endpoint), self.endpoint.model
        if api.name not in self.own.apis:
            wanted = " or ".join(f"{apis.APIS[name].title} ({apis.APIS[name].example})" for name in self.own.apis)
            raise FleetError(
                f"The agent {self.name} cannot call {model}, which takes {api.title}. Give it a model with {wanted}."
            )
        if not re.fullmatch(r"[\w.:/@+=\[\] -]+", self.endpoint.name):  # It goes into the agent's own config file.
            raise FleetError(f"The name {model!r} cannot be given to an agent. Serve the model under a plainer one.")
        return api

    @cached_property
    def sign_in(self) -> tuple[dict[str, str], dict[str, bytes]]:
        """The variables, and the files of the user's home, that hold the sign-in."""
        own, table = self.own, f"[agents.{self.name}] in {config_file()}"
        if not own.hosts:
            raise FleetError(f"The agent {self.name} signs in, and may reach no host. List `hosts` under {table}.")
        variables = {name: os.environ[name] for name in own.sign_in_env if os.environ.get(name)}
        try:
            present = [name for name in own.sign_in_files if (Path.home() / name).exists()]
            files = {name: (Path.home() / name).read_bytes() for name in present}
        except OSError as error:
            raise FleetError(f"Cannot read {error.filename}: {error.strerror}. Sign in to {self.name} again.") from None
        if not (variables or files):
            places = " or ".join([*(f"~/{name}" for name in own.sign_in_files), *own.sign_in_env]) or "any place"
            raise FleetError(
                f"No sign-in for {self.name} is in {places}. Sign in with its own program, or see {table}."
            )
        return variables, files

    def set_up(self, origin: str, token: str) -> tuple[dict[str, str], dict[str, bytes]]:
        """Return the variables and the files in the home with which it finds our proxy at `origin`."""
        own, files = self.own, {name: text.encode() for name, text in self.own.files.items()}
        if own.sign_in:
            variables, lent = self.sign_in
            proxy = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), origin) | {"NO_PROXY": "localhost,127.0.0.1"}
            return own.env | proxy | variables, files | lent
        settings, catalogue = self.endpoint.settings, self.endpoint.catalogue
        values = {
            "origin": origin,
            "base_url": f"{origin}{self.api.prefix}",
            "api_key": token,
            "model": self.endpoint.name,
            "ai_sdk": _AI_SDK[self.api.name],
            "context_tokens": (
                context := settings.context_tokens or catalogue.get("max_input_tokens") or _CONTEXT_TOKENS
            ),
            "reply_tokens": settings.max_reply_tokens or min(_REPLY_TOKENS, context // 4),
        }
        variables = {name: Template(text).safe_substitute(values) for name, text in own.model_env.items()}
        files |= {name: Template(text).safe_substitute(values).encode() for name, text in own.model_files.items()}
        return own.env | variables, files


def _executable(path: Path) -> Path:
    """Follow links, except out of a virtual environment, whose Python finds its packages by its own path."""
    return path if _is_in_a_venv(path) else path.resolve()


def _is_in_a_venv(path: Path) -> bool:
    return (path.parent.parent / "pyvenv.cfg").is_file()


def _interpreter(program: Path) -> list[Path]:
    """Return this machine's Node for a script that asks for one. A sandbox's first Node is the project's own."""
    try:
        with program.open("rb") as file:
            first = file.readline(200)
    except OSError as error:
        raise FleetError(f"Cannot read {program}: {error.strerror}. Install it again.") from None
    if not re.match(rb"#! */usr/bin/env (-S )?node\b", first):
        return []
    if not (node := shutil.which("node")):
        raise FleetError(f"{shlex.quote(str(program))} needs Node, which is not on the PATH. Install it.")
    return [Path(node).absolute()]


def _installation(file: Path) -> Path:
    """Return the folder of the packages that a program is part of, or else the file alone."""
    if _is_in_a_venv(file):
        return file.parent.parent
    return next((folder for folder in reversed(file.parents) if folder.name == "node_modules"), file)
