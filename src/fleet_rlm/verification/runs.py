"""Runs a gate on a commit, each time in a clean sandbox, unless the cache has that run."""

import hashlib
import shlex
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.events import Checking, Report
from fleet_rlm.domain.gate import PRE_COMMIT, TEST, Gate
from fleet_rlm.domain.sandbox import Environment, Result, Sandbox
from fleet_rlm.verification.cache import RunCache
from fleet_rlm.verification.results import GateRun, unit_of
from fleet_rlm.verification.run_limiter import RunLimiter
from fleet_rlm.verification.runners import instrument
from fleet_rlm.verification.runners.rewrites import Rewrites
from fleet_rlm.verification.sources.languages import language_of
from fleet_rlm.verification.unrunnable import causes
from fleet_rlm.workspace import missing_files
from fleet_rlm.workspace.environments import Environments
from fleet_rlm.workspace.inference.folder import is_within
from fleet_rlm.workspace.services import ServiceSupervisor
from fleet_rlm.workspace.tree import Edits, Tree

T = TypeVar("T")
_MAX_DOUBTFUL = 64
MAX_GATE_OUTPUT = 8 * 2**20


def _retry_if_lost(run: Callable[[], T]) -> T:
    """Try up to three times. A sandbox that vanishes says nothing about the change, unless it keeps happening."""
    for _ in range(2):
        with suppress(SandboxLostError):
            return run()
    return run()


def _with_service_problems(result: Result, services: ServiceSupervisor | None) -> Result:
    """Add the services' problems to a failure's output, since a service that is down is its likeliest cause."""
    is_relevant = services and services.problems and not result.ok
    return replace(result, output=f"{result.output}\nServices:\n{services}") if is_relevant else result


def _may_hold(part: Gate, test: str, tree: Tree) -> bool:
    """Return whether a test may belong to one project's part of a gate. Go and Cargo do not name tests by file."""
    if unit_of(test) not in tree:
        return part.language not in ("python", "javascript") or not language_of(unit_of(test))
    return is_within(unit_of(test), part.folder) and part.language in ("", language_of(unit_of(test)) or part.language)


@dataclass(frozen=True)
class Side:
    """Files to run a gate on, and the dependencies to run it with."""

    label: str
    tree: Tree
    environment: Environment

    def edited(self, label: str, edits: Edits) -> "Side":
        return Side(label, self.tree.edited(edits), self.environment)


@dataclass
class Runs:
    environments: Environments
    cache: RunCache
    timeout: float
    report: Report
    limiter: RunLimiter
    doubtful: dict[str, GateRun]
    """Runs in which tests could not run. They serve one mission or verdict, as the machine may be mended after it."""

    def side(self, label: str, commit: str) -> Side:
        """Return a commit's files with their dependencies installed. Raises `InstallError`."""
        return Side(label, self.environments.mirror.tree(commit), self.environments.for_commit(commit))

    def run(
        self,
        side: Side,
        gate: Gate,
        only: Sequence[str] = (),
        *,
        again: int = 0,
        stop_unless: Sequence[str] | None = None,
    ) -> GateRun:
        """Run a gate, or `only` some of its tests or files, though more may run.

        `again` numbers a rerun, so that no earlier run answers for it. With `stop_unless`, the runner may stop soon
        after a test fails that is not in that list.
        """
        if gate.parts:
            wanted = [[name for name in only if _may_hold(part, name, side.tree)] for part in gate.parts]
            run_part = partial(self.run, side, again=again, stop_unless=stop_unless)
            return GateRun.joined([
                run_part(part, names) if names or not any(wanted) else GateRun(Result(0, ""))
                for part, names in zip(gate.parts, wanted, strict=True)
            ])  # fmt: skip
        source = self.environments.mirror.source(side.tree.commit)
        installed = self.environments.sandboxes.fingerprint(source, side.environment)
        files = missing_files.fingerprint(self.environments.mirror, side.tree.commit)
        given = (self.environments.services, self.environments.lent.digest, files)
        key = repr((self._own_version, side.tree.id, installed, gate, sorted(only), again, given))
        if run := self.doubtful.get(key) or self.cache.get(key):
            return run
        with self.limiter.take(key, self.environments.stop):
            if not (run := self.doubtful.get(key) or self.cache.get(key)):
                run, is_repeatable = _retry_if_lost(lambda: self._run(side, gate, only, again, stop_unless))
                is_repeatable &= run.finished or stop_unless is None
                if is_repeatable and not run.result.killed_for and not causes.is_machine_failure(run):
                    self._keep(key, gate, run)
        return run

    def _keep(self, key: str, gate: Gate, run: GateRun) -> None:
        failures = (run.cases[name] for name in run.named("failed"))
        if run.result.ok and not run.named("failed"):
            self.cache.put(key, run)
        elif gate.name == TEST and not run.runners:
            return  # A command that did not get as far as any test may work once the machine is mended.
        elif any(map(causes.cause_of, failures)) or not run.finished or causes.cause_in(run.result.output):
            self.doubtful[key] = run
            for oldest in list(self.doubtful)[:-_MAX_DOUBTFUL]:
                self.doubtful.pop(oldest, None)
        else:
            self.cache.put(key, run)

    def _run(
        self, side: Side, gate: Gate, only: Sequence[str], again: int, stop_unless: Sequence[str] | None
    ) -> tuple[GateRun, bool]:
        """Return the run, and whether it may be cached: it may not if a service was too slow to start."""
        where = f" in {gate.folder}" if gate.folder else ""
        what = f"{gate.name}{where} on {side.label}{', again' if again else ''}"
        self.report(Checking(what=what, command=gate.shown_command))
        with closing(self.environments.open(side.tree.commit, side.environment)) as sandbox:
            if not gate.is_installed_in(sandbox):
                return GateRun(Result(127, f"The tool for `{gate.shown_command}` is not installed.")), True
            if gate.name != TEST:
                rewrites = Rewrites(sandbox) if gate.name == PRE_COMMIT else None
                result = self._with_whole_output(sandbox, gate.command)
                return GateRun(result, rewritten=rewrites.since() if rewrites and not result.ok else {}), True
            services = self.environments.start_services(sandbox)
            script = instrument.prepare(sandbox, side.tree, gate, only, stop_unless)
            result = sandbox.run(script, timeout=self.timeout, stop=self.environments.stop)
            if result.killed_for:
                result = replace(result, output=instrument.output_tail(sandbox))
            run = instrument.collect(sandbox, side.tree, gate, _with_service_problems(result, services))
        return run, not services.timed_out

    def _with_whole_output(self, sandbox: Sandbox, command: str) -> Result:
        """Run a linter or a type checker. Its errors are compared one by one, so more is kept than a sandbox keeps."""
        file = f"{sandbox.scratch}/gate-output"
        script = "bash -c {0} > {1} 2>&1; code=$?; cat {1}; exit $code".format(*map(shlex.quote, (command, file)))
        result = sandbox.run(script, timeout=self.timeout, stop=self.environments.stop)
        with suppress(OSError):
            if not result.ok:
                return replace(result, output=sandbox.read(file, MAX_GATE_OUTPUT).decode(errors="replace"))
        return result

    def commands(self, side: Side, commands: Sequence[str], timeout: float | None = None) -> dict[str, Result]:
        """Run commands one after another in one sandbox, since each may use what the one before it built."""
        if not commands:
            return {}
        stop = self.environments.stop

        def run_all() -> dict[str, Result]:
            with closing(self.environments.open(side.tree.commit, side.environment)) as sandbox:
                services = self.environments.start_services(sandbox)
                run = partial(sandbox.run, timeout=timeout or self.timeout, stop=stop)
                return {command: _with_service_problems(run(command), services) for command in commands}

        with self.limiter.take(object(), stop):
            return _retry_if_lost(run_all)

    @cached_property
    def _own_version(self) -> str:
        """Hash the probes and the readers, since a cached run is good only for the code that made and read it."""
        files = [*instrument.PROBES.glob("*.*"), *instrument.PROBES.with_name("runners").glob("*.py")]
        return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
