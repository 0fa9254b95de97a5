"""Runs a gate on a commit, each time in a clean sandbox, unless the cache has that run."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.events import Checking, Report
from fleet_rlm.domain.sandbox import Environment, Result
from fleet_rlm.verification.cache import RunCache
from fleet_rlm.verification.gates import TEST, Gate
from fleet_rlm.verification.results import Run
from fleet_rlm.verification.runners import instrument
from fleet_rlm.verification.turns import Turns
from fleet_rlm.workspace.environments import Environments
from fleet_rlm.workspace.services import Services
from fleet_rlm.workspace.tree import Tree

T = TypeVar("T")


def _despite_losses(run: Callable[[], T]) -> T:
    """A sandbox that vanishes says nothing about the change, unless it keeps happening."""
    for _ in range(2):
        with suppress(SandboxLostError):
            return run()
    return run()


def _with_news(result: Result, services: Services | None) -> Result:
    """A service that is down is the likeliest cause of a failure."""
    is_news = services and services.problems and not result.ok
    return replace(result, output=f"{result.output}\nServices:\n{services}") if is_news else result


@dataclass(frozen=True)
class Side:
    """Files to run a gate on, and the dependencies to run it with."""

    label: str
    tree: Tree
    environment: Environment

    def but(self, label: str, tree: Tree) -> "Side":
        return Side(label, tree, self.environment)


@dataclass
class Runs:
    environments: Environments
    cache: RunCache
    timeout: float
    report: Report
    turns: Turns

    def side(self, label: str, commit: str) -> Side:
        """Raises `InstallError`."""
        return Side(label, self.environments.mirror.tree(commit), self.environments.for_commit(commit))

    def run(
        self, side: Side, gate: Gate, only: Sequence[str] = (), *, again: int = 0, trace: Sequence[str] = ()
    ) -> Run:
        """`again` numbers a rerun, which must not be answered with the run before it."""
        source = self.environments.mirror.source(side.tree.commit)
        installed = self.environments.sandboxes.fingerprint(source, side.environment)
        given = (self.environments.services, self.environments.lent.digest)
        key = (self._own_version, side.tree.id, installed, gate, sorted(only), again, trace, given)
        if run := self.cache.get(key):
            return run
        with self.turns.take(key, self.environments.stop):
            if not (run := self.cache.get(key)):
                run, is_repeatable = _despite_losses(lambda: self._run(side, gate, only, again, trace))
                # A command that did not get as far as any test may work once the machine is mended.
                if is_repeatable and not run.result.killed_for and (run.result.ok or run.runners or gate.name != TEST):
                    self.cache.put(key, run)
        return run

    def _run(self, side: Side, gate: Gate, only: Sequence[str], again: int, trace: Sequence[str]) -> tuple[Run, bool]:
        self.report(
            Checking(what=f"{gate.name} on {side.label}" + ", again" * bool(again), command=gate.shown or gate.command)
        )
        with closing(self.environments.open(side.tree.commit, side.environment)) as sandbox:
            services = self.environments.start_services(sandbox) if gate.name == TEST else None
            script = instrument.prepare(sandbox, side.tree, gate, only, trace) if gate.name == TEST else gate.command
            if not gate.is_installed_in(sandbox):
                run = Run(Result(127, f"The tool for `{gate.command}` is not installed."))
            else:
                run = Run(sandbox.run(script, timeout=self.timeout, stop=self.environments.stop))
            if gate.name == TEST:
                result = (
                    replace(run.result, output=instrument.last_words(sandbox)) if run.result.killed_for else run.result
                )
                run = instrument.collect(sandbox, side.tree, gate).run(_with_news(result, services))
        return run, not (services and services.timed_out)

    def commands(self, side: Side, commands: Sequence[str], timeout: float | None = None) -> dict[str, Result]:
        """One after another in one sandbox, since a command may use what the one before it built."""
        if not commands:
            return {}
        stop = self.environments.stop

        def run_all() -> dict[str, Result]:
            with closing(self.environments.open(side.tree.commit, side.environment)) as sandbox:
                services, seconds = self.environments.start_services(sandbox), timeout or self.timeout
                return {it: _with_news(sandbox.run(it, timeout=seconds, stop=stop), services) for it in commands}

        with self.turns.take(object(), stop):
            return _despite_losses(run_all)

    @cached_property
    def _own_version(self) -> str:
        """A cached run is good only for the code that made and read it."""
        files = [*instrument.PROBES.glob("*.*"), *instrument.PROBES.with_name("runners").glob("*.py")]
        return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
