"""The `daytona-smoke` command: it tries each thing that a mission needs of Daytona, one at a time."""

import secrets
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

from dspy.primitives.code_interpreter import CodeInterpreterError

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.sandbox import Environment, Mounts, Sandbox, Source, WaitContext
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
    with app.work_folder() as folder, closing(_run_steps(app, folder, repo, ref)) as results:
        for name, fix in _FIXES.items():
            try:
                yield Check(name=name, status="ok", message=next(results))
            except (FleetError, Outage, OSError, CodeInterpreterError) as error:
                yield Check(name=name, status="failed", message=f"{error} {fix}".strip())
                return


def _run_steps(app: AppContext, folder: Path, repo: str, ref: str) -> Generator[str, None, None]:
    """Yield what each step of `_FIXES` has shown. They use one sandbox at a time, so the smallest quota will do."""
    sandboxes = app.sandboxes(folder, "daytona")
    yield f"Daytona takes it; the project has {count(len(sandboxes.volumes()), 'volume')}"

    def open_sandbox(source: Source, volume: str | None = None) -> closing[Sandbox]:
        return closing(sandboxes.open(source, Environment(), Mounts(volume), WaitContext(tell=_fail_on_wait)))

    empty = app.source(folder)
    with open_sandbox(empty):
        yield f"a sandbox starts from {app.settings.daytona_image}"

    repository, commit, _ = app.locate(repo, ref)
    with open_sandbox(app.source(folder, repository, commit)) as sandbox:
        _expect(sandbox.run("git rev-parse HEAD", timeout=60).output.strip(), commit)
        yield f"{commit[:7]} went in from this machine, with no token"

        result = sandbox.run("echo started; sleep 60", timeout=2)
        _expect((result.output, result.killed_for), ("started\n", "time"))
        yield "a command runs, and is killed at its timeout"

        interpreter = SandboxInterpreter(lambda: sandbox, timeout=60)
        interpreter.tools["double"] = lambda number: 2 * number
        interpreter.execute("kept = 21")
        _expect(interpreter.execute("print(double(kept))"), "42\n")
        yield "Python keeps its state, and calls back to this machine"

    mark = secrets.token_hex(8).encode()
    with open_sandbox(empty, VOLUME) as writer:
        Volume(writer).write("meta/smoke.txt", mark)
    with open_sandbox(empty, VOLUME) as reader:
        _expect(Volume(reader).read("meta/smoke.txt", 100), mark)
        yield f"a file in {VOLUME} outlives its sandbox"

    if left := sandboxes.leftovers():
        raise FleetError(f"These could not be deleted: {', '.join(left)}.")
    yield "no sandbox is left"


def _fail_on_wait(text: str) -> None:
    raise FleetError(text.replace("Waiting for room", "There is no room"))


def _expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise FleetError(f"Expected {wanted!r}, and got {one_line(repr(found), 300)}.")
