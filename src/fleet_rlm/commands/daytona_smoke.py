"""The `daytona-smoke` command: it tries each thing that a mission needs of Daytona, one at a time."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dspy.primitives.code_interpreter import CodeInterpreterError

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.sandbox import Environment, Mounts, Sandbox, SandboxProvider, Source, WaitContext
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.runtime.rlm.interpreter import SandboxInterpreter
from fleet_rlm.workspace.volumes import Volume

VOLUME = "fleet-rlm-smoke"
_IMAGE = "FLEET_RLM_DAYTONA_IMAGE needs bash, git, tar and Python 3.9 or later."
_FIXES = {
    "key": "",
    "create": "Check the account's quota, FLEET_RLM_DAYTONA_IMAGE and the size that the settings ask for.",
    "clone": "",
    "run": _IMAGE,
    "interpreter": _IMAGE,
    "volume": "A mission has to create and mount volumes.",
    "delete": "The key needs permission to delete sandboxes. They end by themselves within 30 minutes.",
}


def steps(app: AppContext, repo: str, ref: str) -> Iterator[Check]:
    with app.work_folder() as folder, ExitStack() as stack:
        test = _SmokeTest(app, folder, stack, repo, ref)
        for name, fix in _FIXES.items():
            try:
                yield Check(name=name, status="ok", message=getattr(test, name)())
            except (FleetError, Outage, OSError, CodeInterpreterError) as error:
                yield Check(name=name, status="failed", message=f"{error} {fix}".strip())
                return


def _fail_on_wait(text: str) -> None:
    raise FleetError(text.replace("Waiting for room", "There is no room"))


@dataclass
class _SmokeTest:
    """Each public method is a step. They use one sandbox at a time, so that the smallest quota will do."""

    app: AppContext
    folder: Path
    stack: ExitStack
    repo: str
    ref: str
    _sandbox: Sandbox = field(init=False)

    @cached_property
    def _sandboxes(self) -> SandboxProvider:
        return self.app.sandboxes(self.folder, "daytona")

    @cached_property
    def _empty(self) -> Source:
        return self.app.source(self.folder)

    def _open(self, source: Source, volume: str | None = None) -> Sandbox:
        self.stack.close()
        sandbox = self._sandboxes.open(source, Environment(), Mounts(volume), WaitContext(tell=_fail_on_wait))
        return self.stack.enter_context(closing(sandbox))

    def key(self) -> str:
        return f"Daytona takes it; the project has {count(len(self._sandboxes.volumes()), 'volume')}"

    def create(self) -> str:
        self._open(self._empty)
        return f"a sandbox starts from {self.app.settings.daytona_image}"

    def clone(self) -> str:
        repository, commit, _ = self.app.locate(self.repo, self.ref)
        self._sandbox = self._open(self.app.source(self.folder, repository, commit))
        _expect(self._sandbox.run("git rev-parse HEAD", timeout=60).output.strip(), commit)
        return f"{commit[:7]} went in from this machine, with no token"

    def run(self) -> str:
        result = self._sandbox.run("echo started; sleep 60", timeout=2)
        _expect((result.output, result.killed_for), ("started\n", "time"))
        return "a command runs, and is killed at its timeout"

    def interpreter(self) -> str:
        interpreter = SandboxInterpreter(lambda: self._sandbox, timeout=60)
        interpreter.tools["double"] = lambda number: 2 * number
        interpreter.execute("kept = 21")
        _expect(interpreter.execute("print(double(kept))"), "42\n")
        return "Python keeps its state, and calls back to this machine"

    def volume(self) -> str:
        mark = secrets.token_hex(8).encode()
        Volume(self._open(self._empty, VOLUME)).write("meta/smoke.txt", mark)
        _expect(Volume(self._open(self._empty, VOLUME)).read("meta/smoke.txt", 100), mark)
        return f"a file in {VOLUME} outlives its sandbox"

    def delete(self) -> str:
        self.stack.close()
        if left := self._sandboxes.leftovers():
            raise FleetError(f"These could not be deleted: {', '.join(left)}.")
        return "no sandbox is left"


def _expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise FleetError(f"Expected {wanted!r}, and got {one_line(repr(found), 300)}.")
