"""The page of settings, skills and the checks of `doctor`. No secret is ever put on a page."""

import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import urlsplit

from fastapi import Request, Response
from pydantic import Field

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.chat import Chat
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.mission import Limits, Mission
from fleet_rlm.domain.threads import in_background
from fleet_rlm.runtime.model.providers import PROVIDERS, default_model, provider_of
from fleet_rlm.runtime.model.resolve import storable
from fleet_rlm.runtime.settings import Settings, config_file, config_folder, config_text
from fleet_rlm.serving import requests
from fleet_rlm.web.rendering import page

routes = router("pages")
_Number = int | float | None


class Changes(requests.Request):
    """Changes to the settings. Null removes one from the config file. A page cannot turn the sandbox off."""

    model: str | None = Field(None, max_length=200)
    api_base: str | None = Field(None, max_length=2000)
    api_key: str | None = Field(None, max_length=4000)
    review: str | None = None
    review_model: str | None = Field(None, max_length=200)
    reasoning: str | None = None
    context_tokens: _Number = None
    input_price: _Number = None
    output_price: _Number = None
    sandbox: Literal["local", "daytona"] | None = None
    network: bool | None = None
    memory_mb: _Number = None
    processes: _Number = None
    gate_timeout: _Number = None
    daytona_image: str | None = Field(None, max_length=500)
    volume: str | None = Field(None, max_length=200)
    workers: _Number = None
    attempts: _Number = None
    max_steps: _Number = None
    max_tokens: _Number = None
    max_cost: _Number = None
    batch_concurrency: _Number = None

    def given(self) -> dict[str, Any]:
        values = self.model_dump(exclude_unset=True)
        return {name: value.strip() or None if isinstance(value, str) else value for name, value in values.items()}


class RunDoctor(requests.Request):
    repo_url: requests.RepoUrl = "."
    unsaved: Changes = Changes.model_construct()


@dataclass
class CheckRun:
    repo: str
    unsaved: tuple[str, ...]
    """The settings that it tried although they were not saved."""
    checks: tuple[Check, ...] = ()
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    config: str = field(default_factory=config_text, repr=False)
    """The config file as it was at the start."""


class Doctor:
    """Runs the checks in the background, one run at a time."""

    def __init__(self) -> None:
        self._run: CheckRun | None = None
        self._work: Future[None] | None = None
        self._lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        return bool(self._work and not self._work.done())

    def last_run(self) -> CheckRun | None:
        """Return the last run, which may be under way, unless the settings have changed since it began."""
        return self._run if self._run and self._run.config == config_text() else None

    def start(self, run: CheckRun, checks: Iterator[Check]) -> None:
        def work() -> None:
            try:
                for check in checks:
                    run.checks += (check,)
            except (FleetError, OSError) as error:
                run.checks += (Check(name="doctor", status="failed", message=str(error)),)

        with self._lock:
            if self.is_busy:
                raise ConflictError("The checks are running. Wait for them to end.")
            self._run, self._work = run, in_background(work)


@routes.get("/settings")
def settings(server: ServerDep, request: Request, repo: str = "") -> Response:
    server.fleet.save_settings()  # The file may have been edited by hand.
    values, doctor, repositories = server.fleet.settings(), request.app.state.doctor, server.checkouts()
    repo, model = repo or next(iter(repositories), ""), model_of(values)
    provider = PROVIDERS.get(provider_of(model or ""))
    try:
        skills, problem = server.fleet.skills(server.repo(repo) if repo in repositories else None), None
    except FleetError as error:
        skills, problem = server.fleet.skills(), str(error)
    return page(
        "settings",
        values=values,
        defaults={name: field.default for name, field in Settings.model_fields.items()} | dict(Limits()),
        fixed=server.fleet.fixed_settings(),
        file=config_file(),
        model=model,
        key_variable=next(filter(os.environ.get, provider.keys if provider else ()), None),
        has_daytona_key=bool(os.environ.get("DAYTONA_API_KEY")),
        is_busy=doctor.is_busy,
        run=doctor.last_run(),
        repo=repo,
        repositories=repositories,
        skills=skills,
        skills_problem=problem,
        skills_folder=config_folder() / "skills",
    )


@routes.post("/do/settings")
def save_settings(body: Changes, server: ServerDep) -> None:
    server.fleet.save_settings(**body.given())


@routes.post("/do/doctor")
def run_doctor(body: RunDoctor, server: ServerDep, request: Request) -> None:
    server.fleet.save_settings()
    checks = server.fleet.doctor(server.path(body.repo_url), **(unsaved := body.unsaved.given()))
    request.app.state.doctor.start(CheckRun(body.repo_url, tuple(unsaved)), checks)


def model_of(values: Mapping[str, Any]) -> str | None:
    try:
        return values["model"] or default_model(values["api_base"])
    except FleetError:
        return None


def other_model(work: Mission | Chat, values: Mapping[str, Any]) -> str | None:
    """Name the model of the settings, if a mission or a chat has called another one, or another server."""
    model, base = model_of(values), storable(values["api_base"])
    if not (model and work.model) or (model, base) == (work.model, work.api_base):
        return None
    return f"{model} at {urlsplit(base).netloc}" if base else model
