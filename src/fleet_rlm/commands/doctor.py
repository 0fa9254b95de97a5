"""Tries each thing that a mission needs."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from fleet_rlm.app_context import AppContext
from fleet_rlm.commands import doctor_gates
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import count
from fleet_rlm.orchestrator.start import preflight
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.live import LiveModel
from fleet_rlm.runtime.model.protocol import Prompt, TooLongError
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.prompts import probe
from fleet_rlm.runtime.settings import Settings
from fleet_rlm.workspace import absences, home_manifest, signing
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository


def run(app: AppContext, repo: str, get_store: Callable[[], Store]) -> Iterator[Check]:
    """Yield the result of each check as it ends."""
    return home_manifest.with_manifest_path(_checks(app, repo, get_store), app.settings.home, repo)


def _checks(app: AppContext, repo: str, get_store: Callable[[], Store]) -> Iterator[Check]:
    with app.work_folder() as folder:
        kind = app.settings.sandbox
        yield _check("git", preflight.git)
        if app.settings.database_url:
            yield _check("database", lambda: database(get_store()))
        yield _check("model", partial(model, app.settings))
        yield (box := _check("sandbox", partial(sandbox, app, folder)))
        yield (found := _check("repository", partial(repository, repo)))
        if box.status == found.status == "ok":
            checkout = Repository.at(repo)
            head = checkout.resolve("HEAD")
            if problem := signing.problem(checkout):
                yield Check(name="signing", status="failed", message=problem)
            yield from (Check(name="files", status="warning", message=note) for note in absences.notes(checkout, head))
            yield from doctor_gates.check(
                lambda: app.verifier(Mirror.create(folder / "mirror.git", checkout, head), head, kind)
            )


def _check(name: str, action: Callable[[], str]) -> Check:
    try:
        return Check(name=name, status="ok", message=action())
    except (FleetError, Outage, TooLongError) as error:
        return Check(name=name, status="failed", message=str(error))


def database(store: Store) -> str:
    workers = "with" if store.has_workers() else "with no"
    return f"PostgreSQL holds {count(len(store.ids()), 'mission')}, {workers} other machines waiting for work"


def model(settings: Settings) -> str:
    """Check that the model answers with a tool call. It costs one short call."""
    endpoint = Endpoint.of(settings.replace(model_patience=5))
    live = LiveModel(endpoint, RateLimiter())
    if not live.complete(Prompt(probe.SYSTEM, probe.REQUEST, (), (probe.tool(),))).calls:
        raise FleetError(
            f"{endpoint.where} answers, but called no tool. Try FLEET_RLM_TOOL_CALLS=text, or another model."
        )
    price = "" if endpoint.priced else "; its price is unknown"
    return f"{endpoint.where} answers, with tool calls {'native' if live.native else 'as text'}{price}"


def sandbox(app: AppContext, folder: Path) -> str:
    """Check the sandbox on an empty repository, so that a project's faults are not taken for its own."""
    kind = app.settings.sandbox
    with closing(app.sandboxes(folder, kind).open(app.source(folder), Environment())) as box:
        if not (result := box.run("git status", timeout=30)).ok:
            raise FleetError(f"git does not run in the sandbox: {result.output.strip()}. Install it system-wide.")
    works = "none: commands run as you, with no isolation" if kind == "none" else f"{kind} starts and runs commands"
    if kind != "daytona" and os.environ.get("DAYTONA_API_KEY"):
        return f"{works}. You have a Daytona key: FLEET_RLM_SANDBOX=daytona would run them there"
    return works


def repository(path: Path | str) -> str:
    found = Repository.at(path)
    commit, identity = found.resolve("HEAD"), found.identity()
    return f"{found.root} at {commit[:7]}, committing as {identity['GIT_AUTHOR_NAME']}"
