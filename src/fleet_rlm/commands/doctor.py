"""`doctor`: tries each thing that a mission needs, and runs each of a repository's gates."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from fleet_rlm.app_context import AppContext
from fleet_rlm.commands.mcp_check import try_servers
from fleet_rlm.commands.model_check import try_model
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.feature import DEFAULT_AGENT
from fleet_rlm.domain.gate import PRE_COMMIT, PRE_COMMIT_CONFIG, TEST, Gate
from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import clip, count, printable
from fleet_rlm.formats.manifest import MANIFEST
from fleet_rlm.orchestrator.start import preflight
from fleet_rlm.runtime.model.protocol import TooLongError
from fleet_rlm.verification import precommit
from fleet_rlm.verification.evidence import PreCommit
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.rules.gates import pre_commit
from fleet_rlm.verification.unrunnable import causes, obstacles
from fleet_rlm.verification.unrunnable.obstacles import known_matcher
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace import home_manifest, missing_files, signing
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository

_NO_TESTS = (
    "No test command was found, so each change waits for review. Run `fleet-rlm init --explore`, or name one under "
    f"`commands.test` in {MANIFEST} and commit it."
)


def run(app: AppContext, repo: str, get_store: Callable[[], Store]) -> Iterator[Check]:
    """Yield the result of each check as it ends."""
    return home_manifest.with_manifest_path(_checks(app, repo, get_store), app.settings.home, repo)


def _checks(app: AppContext, repo: str, get_store: Callable[[], Store]) -> Iterator[Check]:
    with app.work_folder() as folder:
        kind = app.settings.sandbox
        yield _check("git", preflight.git)
        if app.settings.database_url:
            yield _check("database", lambda: _database(get_store()))
        if app.settings.model or not app.settings.signs_in(app.settings.agent):
            yield _check("model", partial(try_model, app.settings))
        yield (box := _check("sandbox", partial(_sandbox, app, folder)))
        if app.settings.agent != DEFAULT_AGENT and box.status == "ok":
            from fleet_rlm.commands.agent_check import try_agent

            yield _check("agent", partial(try_agent, app, folder))
        yield from try_servers(app.settings)
        yield (found := _check("repository", partial(_repository, repo)))
        if box.status == found.status == "ok":
            checkout = Repository.at(repo)
            head = checkout.resolve("HEAD")
            if problem := signing.problem(checkout):
                yield Check(name="signing", status="failed", message=problem)
            yield from (
                Check(name="files", status="warning", message=note) for note in missing_files.notes(checkout, head)
            )
            try:
                yield from _gates(app.verifier(Mirror.create(folder / "mirror.git", checkout, head), head, kind))
            except (FleetError, Outage) as error:
                yield Check(name="gates", status="failed", message=str(error))


def _check(name: str, action: Callable[[], str]) -> Check:
    try:
        return Check(name=name, status="ok", message=action())
    except (FleetError, Outage, TooLongError) as error:
        return Check(name=name, status="failed", message=str(error))


def _database(store: Store) -> str:
    workers = "with" if store.has_workers() else "with no"
    return f"PostgreSQL holds {count(len(store.ids()), 'mission')}, {workers} other machines waiting for work"


def _sandbox(app: AppContext, folder: Path) -> str:
    """Check the sandbox on an empty repository, so that a project's faults are not taken for its own."""
    kind = app.settings.sandbox
    with closing(app.sandboxes(folder, kind).open(app.source(folder), Environment())) as box:
        if not (result := box.run("git status", timeout=30)).ok:
            raise FleetError(f"git does not run in the sandbox: {result.output.strip()}. Install it system-wide.")
    works = "none: commands run as you, with no isolation" if kind == "none" else f"{kind} starts and runs commands"
    if kind != "daytona" and os.environ.get("DAYTONA_API_KEY"):
        return f"{works}. You have a Daytona key: FLEET_RLM_SANDBOX=daytona would run them there"
    return works


def _repository(path: str) -> str:
    found = Repository.at(path)
    commit, identity = found.resolve("HEAD"), found.identity()
    return f"{found.root} at {commit[:7]}, committing as {identity['GIT_AUTHOR_NAME']}"


def _gates(verifier: Verifier) -> Iterator[Check]:
    environments = verifier.environments
    runs = verifier.runs(environments.report)
    base = runs.side("the base", environments.base)
    failed_installs = environments.install_failures(base.environment)
    for (folder, language), output in failed_installs.items():
        message = f"The {language} project in {folder or 'the root'} did not install:\n{_tail(output)}"
        yield Check(name="install", status="warning", message=f"{message}\n{causes.INSTALL.fix}")
    for gate, run in verifier.baseline(environments.base, environments.report).items():
        if gate.name == TEST:
            yield _tests(gate, run, obstacles.unrunnable(gate, run, base.tree, failed_installs), verifier)
        else:
            yield _by_exit_code(gate, run)
    if verifier.test_gate is None:
        yield Check(name=TEST, status="warning", message=_NO_TESTS)
    if PRE_COMMIT_CONFIG in base.tree:
        hooks = precommit.Hooks(runs, base.tree)
        run = hooks.run(base, None)
        yield _hooks(PreCommit(run.result, run.result, hooks.problem, hooks.left_out, tuple(run.rewritten)))


def _tests(gate: Gate, run: GateRun, unrunnable: list[obstacles.Unrunnable], verifier: Verifier) -> Check:
    what, is_known = _described(gate), known_matcher(verifier.environments.known_failures)
    passed = len(run.named("passed"))
    tally = f"{passed:,} of {count(obstacles.total(run, unrunnable), 'test')} passed"
    if found := obstacles.grouped(entry for entry in unrunnable if not is_known(entry)):
        details = "\n".join(f"{obstacle.message}\n{_tail(obstacle.evidence)}" for obstacle in found)
        advice = f"To go on without these tests, list them under `knownFailures` in {MANIFEST}."
        return Check(name=TEST, status="failed", message=f"{what}: {tally}.\n{details}\n{advice}")
    if not run.runners and run.result.ok:
        return Check(name=TEST, status="ok", message=f"{what} passes, and can be judged by its exit code alone")
    if not passed:
        message = f"{what} runs no test that passes, so each change waits for review:\n{_tail(run.result.output)}"
        return Check(name=TEST, status="failed", message=message)
    if failed := run.named("failed"):
        message = f"{what}: {tally}. Those that fail, such as {failed[0]}, are not held against a worker."
        return Check(name=TEST, status="warning", message=message)
    if not run.result.ok:
        message = f"{what}: {tally}, but the command {run.result.ending}:\n{_tail(run.result.output)}"
        return Check(name=TEST, status="warning", message=message)
    return Check(name=TEST, status="ok", message=f"{what}: {tally}")


def _by_exit_code(gate: Gate, run: GateRun) -> Check:
    name, what = gate.name, _described(gate)
    if run.lacks_tool_of(gate):
        fix = f"Install it in the project's .venv, or set `commands.install` in {MANIFEST}."
        return Check(name=name, status="warning", message=f"{what} is skipped: its tool is not installed. {fix}")
    if run.result.ok:
        return Check(name=name, status="ok", message=f"{what} passes")
    fix = f"It must work with no network and no ignored file. Mend it, or correct `commands.{name}` in {MANIFEST}."
    message = f"{what} fails in the sandbox:\n{_tail(run.result.output)}\n{fix}"
    return Check(name=name, status="failed", message=message)


def _hooks(seen: PreCommit) -> Check:
    """Report on the hooks. A failure is only a warning, since they judge only the files that a change touches."""
    findings = list(pre_commit(seen))
    if not findings:
        return Check(name=PRE_COMMIT, status="ok", message=f"The hooks in {PRE_COMMIT_CONFIG} pass on all files")
    evidence = dict.fromkeys(_tail(finding.evidence) for finding in findings)
    fix = "Run `pre-commit run --all-files` to see the same. Hooks run offline, once the set-up phase has fetched them."
    message = "\n".join([*(finding.message for finding in findings), *evidence, fix])
    return Check(name=PRE_COMMIT, status="warning", message=message)


def _described(gate: Gate) -> str:
    return f"`{gate.shown_command}` from {gate.origin}"


def _tail(output: str) -> str:
    lines = printable(output).strip().splitlines()[-12:]
    return "\n".join(f"  {clip(line, 300)}" for line in lines if line.strip())
