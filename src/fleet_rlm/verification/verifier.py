"""Runs the base's gates on both sides of a change, each side in a clean sandbox."""

import shlex
from contextlib import closing
from dataclasses import dataclass, field, replace

from fleet_rlm.domain.events import Checking, Report
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.sandbox import Result, Sandbox
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.verification import rules
from fleet_rlm.verification.evidence import Evidence, GateRun
from fleet_rlm.verification.gates import TEST, Gate
from fleet_rlm.verification.junit import parse_junit
from fleet_rlm.workspace.environments import Environments, InstallError
from fleet_rlm.workspace.tree import SUBMODULE

_NOT_FOUND = 127


@dataclass
class Verifier:
    environments: Environments
    gates: list[Gate]
    timeout: float
    _baselines: dict[str, dict[str, GateRun]] = field(default_factory=dict)

    def verify(self, base: str, head: str, feature: Feature, report: Report) -> Verdict:
        before, after = (self.environments.mirror.tree(commit).entries for commit in (base, head))
        changed = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
        nested = [path for path in changed if path in after and after[path].mode == SUBMODULE]
        evidence = Evidence(feature, tuple(encodable(changed)), tuple(encodable(nested)))
        if any(rules.before_running(evidence)):
            return rules.judge(evidence)
        baseline = self.baseline(base, report)
        try:
            sandbox = self.environments.open(head)
        except InstallError as error:
            return rules.judge(replace(evidence, install_failure=error.output))
        with closing(sandbox):
            runs = {
                name: self._run(sandbox, run.gate, "the change", report)
                for name, run in baseline.items()
                if not run.absent
            }
            acceptance = {command: self._shell(sandbox, command) for command in feature.acceptance}
        return rules.judge(replace(evidence, base=baseline, head=runs, acceptance=acceptance))

    def baseline(self, commit: str, report: Report) -> dict[str, GateRun]:
        if commit not in self._baselines:
            with closing(self.environments.open(commit)) as sandbox:
                self._baselines[commit] = {gate.name: self._try(sandbox, gate, report) for gate in self.gates}
        return self._baselines[commit]

    def _try(self, sandbox: Sandbox, gate: Gate, report: Report) -> GateRun:
        if not gate.is_installed_in(sandbox):
            return GateRun(gate, Result(_NOT_FOUND, ""), absent=True)
        run = self._run(sandbox, gate, "the base", report)
        missing = run.result.exit_code == _NOT_FOUND or f"] Error {_NOT_FOUND}" in run.result.output
        return replace(run, absent=True) if gate.probe and missing and not run.cases else run

    def _run(self, sandbox: Sandbox, gate: Gate, side: str, report: Report) -> GateRun:
        report(Checking(what=f"{gate.name} on {side}", command=gate.command))
        if gate.name != TEST:
            return GateRun(gate, self._shell(sandbox, gate.command))
        path = f"{sandbox.scratch}/junit.xml"
        options = shlex.join([f"--junitxml={path}", "--continue-on-collection-errors"])
        result = self._shell(sandbox, gate.command, PYTEST_ADDOPTS=options)
        try:
            return GateRun(gate, result, parse_junit(sandbox.read(path)))
        except OSError:
            return GateRun(gate, result)

    def _shell(self, sandbox: Sandbox, command: str, **env: str) -> Result:
        return sandbox.run(command, timeout=self.timeout, env=env, stop=self.environments.stop)
