"""Builds from a manifest in clean sandboxes, runs its gates, and says what came of it. No model takes part."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, cast

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.check import Check, Proof
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Checking, Report
from fleet_rlm.domain.gate import PRE_COMMIT, PRE_COMMIT_CONFIG, TEST, Gate, find_test_gate
from fleet_rlm.domain.sandbox import Environment, Result, SandboxProvider, Source
from fleet_rlm.domain.text import clip, count, printable
from fleet_rlm.formats.manifest import MANIFEST, manifest_warnings, parse_services
from fleet_rlm.verification import precommit
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.unrunnable import obstacles
from fleet_rlm.verification.unrunnable.obstacles import known_matcher
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.environments import Environments, InstallError
from fleet_rlm.workspace.home_manifest import check_manifest
from fleet_rlm.workspace.lending import Lent
from fleet_rlm.workspace.mirror import Mirror


@dataclass(frozen=True)
class ManifestChecker:
    app: AppContext
    mirror: Mirror
    base: str
    lent: Lent
    report: Report
    stop: Event

    def verifier(self, manifest: str) -> Verifier:
        """Return a verifier for a manifest. An empty one leaves all to inference. A broken one raises `FleetError`."""
        check_manifest(manifest, MANIFEST)
        settings, files = self.app.settings, {MANIFEST: manifest.encode()}
        verifier = self.app.verifier(self.mirror, self.base, settings.sandbox, factory_files=files, lent=self.lent)
        sandboxes = cast(
            "SandboxProvider", _CleanSandboxes(verifier.environments.sandboxes, settings.setup_credentials)
        )
        verifier = replace(verifier, environments=replace(verifier.environments, sandboxes=sandboxes))
        return verifier.stopped_by(self.stop, self.report)

    def run(self, manifest: str, command: str, timeout: float) -> tuple[Result, str]:
        """Run a command where a gate would run. Returns its result, and how the services fared."""
        environments = self.verifier(manifest).environments
        with closing(environments.open(self.base)) as sandbox:
            services = environments.start_services(sandbox)
            return sandbox.run(command, timeout=timeout, stop=self.stop), str(services)

    def prove(self, manifest: str) -> Proof:
        """Install from a manifest, start its services, run its gates, and report on each."""
        tree = self.mirror.tree(self.base)
        files = obstacles.test_files(tree)
        nothing = Proof(checks=(), test_files=len(files), unheard_files=tuple(files))
        try:
            verifier = self.verifier(manifest)
        except FleetError as error:
            return nothing.replace(checks=(_failed("manifest", str(error)),))
        environments = verifier.environments
        checks = [_failed("manifest", warning) for warning in manifest_warnings(manifest)]
        try:
            environment = environments.for_commit(self.base)
        except InstallError as error:
            return nothing.replace(checks=(*checks, _failed("install", f"It failed:\n{error.output}")))
        checks += _installs(environments, environment)
        checks += self._services(environments, manifest)
        runs = verifier.baseline(self.base, self.report)
        checks += [_other_gate(gate, run) for gate, run in runs.items() if gate.name != TEST]
        checks += self._hooks(verifier)
        gate = find_test_gate(runs)
        if gate is None:
            return nothing.replace(checks=(*checks, _failed(TEST, "There is no test command.")))
        run = runs[gate]
        unrunnable = obstacles.unrunnable(gate, run, tree, environments.install_failures(environment))
        is_known = known_matcher(verifier.environments.known_failures)
        blocked = obstacles.grouped(entry for entry in unrunnable if not is_known(entry))
        tests = [case for name, case in run.cases.items() if "::" in name and case.stage != "load"]
        heard = {case.file for case in tests}
        proof = nothing.replace(
            tests_passed=sum(case.outcome == "passed" for case in tests),
            tests_heard=len(tests),
            unheard_files=tuple(file for file in files if file not in heard),
        )
        checks += [_failed(TEST, f"{obstacle.message}\n{printable(obstacle.evidence)}") for obstacle in blocked]
        return proof.replace(checks=(*checks, _test_gate(gate, run, proof, is_explained=bool(blocked))))

    def _hooks(self, verifier: Verifier) -> Iterator[Check]:
        """Check the hooks. They judge only the files that a change touches, so a failure on all files is a warning."""
        runs = verifier.runs(self.report)
        base = runs.side("the base", self.base)
        if PRE_COMMIT_CONFIG not in base.tree:
            return
        hooks = precommit.Hooks(runs, base.tree)
        if hooks.problem:
            names = ", ".join(hooks.left_out) or "Some hooks"
            message = f"{names} could not be installed:\n{_shown(hooks.problem)}"
            yield Check(name="hooks", status="warning", message=message)
        if (result := hooks.run(base, None).result).ok:
            yield Check(name=PRE_COMMIT, status="ok", message="The hooks that ran pass on all files")
        else:
            output = _shown(result.output.partition(precommit.SECOND_RUN)[0].partition("\ndiff --git")[0])
            yield Check(name=PRE_COMMIT, status="warning", message=f"It {result.ending} on all files:\n{output}")

    def _services(self, environments: Environments, manifest: str) -> Iterator[Check]:
        if not environments.services:
            if parse_services(manifest):
                message = "They are not started, since these sandboxes share this machine's ports."
                yield Check(name="services", status="warning", message=message)
            return
        self.report(Checking(what="services", command=", ".join(environments.services)))
        with closing(environments.open(self.base)) as sandbox:
            problems = environments.start_services(sandbox).problems
        for name in environments.services:
            if name in problems:
                yield _failed("service", f"{name} did not start. {problems[name]}")
            else:
                yield Check(name="service", status="ok", message=f"{name} starts")


class _CleanSandboxes:
    """A back end that never counts on the checkout's own environment, so that the install has to work.

    A model wrote the install command and reads its output, so it gets index credentials only with the user's consent.
    """

    def __init__(self, sandboxes: SandboxProvider, share_credentials: bool) -> None:
        self._sandboxes, self._share_credentials = sandboxes, share_credentials

    def has(self, source: Source, environment: Environment) -> bool:
        return bool(environment.key) and self._sandboxes.has(source, environment)

    def install(self, *arguments: Any, **options: Any) -> Result:
        options["credentials"] = self._share_credentials
        return self._sandboxes.install(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sandboxes, name)


def _installs(environments: Environments, environment: Environment) -> Iterator[Check]:
    failures = environments.install_failures(environment)
    for (folder, language), output in failures.items():
        yield _failed("install", f"It failed for {language} in {folder or 'the root'}:\n{_shown(output)}")
    if environment.key and not failures:
        yield Check(name="install", status="ok", message="works in a clean sandbox")


def _other_gate(gate: Gate, run: GateRun) -> Check:
    if run.result.ok:
        return Check(name=gate.name, status="ok", message=f"`{gate.shown_command}` passes")
    message = f"`{gate.shown_command}` {run.result.ending}, so it guards nothing:"
    return _failed(gate.name, f"{message}\n{_shown(run.result.output)}")


def _test_gate(gate: Gate, run: GateRun, proof: Proof, *, is_explained: bool) -> Check:
    """Sum up the test gate. `is_explained` says that other checks already show the errors."""
    message = f"`{gate.shown_command}` passes {proof.tests_passed:,} of {count(proof.tests_heard, 'test')}"
    output = "" if is_explained else f"\n{_shown(run.result.output)}"
    if not proof.tests_heard:
        return _failed(TEST, f"`{gate.shown_command}` {run.result.ending}, and no test was heard.{output}")
    if is_explained or not proof.tests_passed:
        return _failed(TEST, message + output)
    if failing := run.named("failed"):
        return Check(name=TEST, status="warning", message=f"{message}. Those that fail include {failing[0]}.")
    if not run.result.ok:
        return _failed(TEST, f"{message}, and then {run.result.ending}.{output}")
    return Check(name=TEST, status="ok", message=message)


def _failed(name: str, message: str) -> Check:
    return Check(name=name, status="failed", message=message.strip())


def _shown(output: str) -> str:
    return clip(printable(output).strip(), 2000)
