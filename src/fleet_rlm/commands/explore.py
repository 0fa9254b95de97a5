"""`init --explore`: a worker with the network writes the manifest, and a program proves it."""

import hashlib
import threading
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import dspy

from fleet_rlm.app_context import AppContext
from fleet_rlm.commands import init
from fleet_rlm.commands.manifest_check import ManifestChecker
from fleet_rlm.domain.check import Exploration, Proof
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Pause
from fleet_rlm.domain.events import Checking, Note, Report
from fleet_rlm.domain.gate import PRE_COMMIT
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.sandbox import Environment, Mounts, WaitContext
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.formats.manifest import MANIFEST, MAX_MANIFEST_CHARACTERS, parse_known_failures
from fleet_rlm.formats.source import checked_text, read_text
from fleet_rlm.integrations import folders
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter, Stopped
from fleet_rlm.runtime.agent_rules import read_rules
from fleet_rlm.runtime.model import resolve
from fleet_rlm.runtime.model.budget import BudgetedModel
from fleet_rlm.runtime.prompts import notes, setup
from fleet_rlm.runtime.session.agent import AgentSession
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import MAX_SEND_BACKS, SendBack, Task
from fleet_rlm.runtime.skills import SETUP_SKILL, Skills
from fleet_rlm.runtime.tools import discover_tools, shell
from fleet_rlm.runtime.tools.context import ToolError
from fleet_rlm.workspace.environments import Environments, InstallError
from fleet_rlm.workspace.home_manifest import HomeManifest, check_manifest
from fleet_rlm.workspace.install_inputs import inferred_install
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.setup import plan
from fleet_rlm.workspace.setup.choice import Setup
from fleet_rlm.workspace.tree import Overlaid
from fleet_rlm.workspace.working_copy import SnapshotError

_TOOLS = ("bash", "read_file_slice", "search", "write_file", "edit_file")


def explore(app: AppContext, repo: str, limits: Limits, report: Report) -> Exploration:
    """Have a manifest written and proven, as a draft in the home."""
    if not app.settings.setup:
        raise FleetError("--explore installs with the network, and FLEET_RLM_SETUP is off. Turn it on.")
    repository, base, _ = app.locate(repo, "HEAD")
    lent, kept, stop = app.lent(repository, base), HomeManifest.of(app.home, repository), threading.Event()
    model = resolve.budgeted(app.settings, app.rate_limiter, limits, stop, report)
    with app.work_folder() as folder:
        mirror = Mirror.create(folder / "mirror.git", repository, base)
        present = read_text(kept.file) if kept.file.exists() else mirror.tree(base).text(MANIFEST)
        sandboxes = app.sandboxes(folder, app.settings.sandbox, online=True)
        environments = Environments(sandboxes, mirror, base, report, stop, lent=lent)
        explorer = _Explorer(ManifestChecker(app, mirror, base, lent, report, stop), environments, present, kept.draft)
        try:
            return interruptibly(lambda: explorer.run(model, limits.max_steps), stop)
        except (KeyboardInterrupt, Pause, FleetError) as error:
            if explorer.manifest:
                report(Note(text=f"The worker's last manifest is in {kept.draft}. It is not in use."))
            if isinstance(error, Pause):
                raise FleetError(str(error)) from None
            raise


class _Explorer:
    def __init__(self, checker: ManifestChecker, environments: Environments, present: str, draft: Path) -> None:
        """`environments` opens the worker's own sandbox. `present` is the manifest that is in use, if any."""
        self._checker, self._environments, self._present, self._draft = checker, environments, present, draft
        self._report, self._has_seen_hooks_fail = checker.report, False
        self._proofs: dict[str, Proof] = {}
        self.manifest = ""
        """The worker's last manifest that could be read. The draft holds it."""

    def run(self, model: BudgetedModel, max_steps: int) -> Exploration:
        skill = Skills().get(SETUP_SKILL)  # The repository may not instruct a worker that has the network.
        tools = [tool for tool in discover_tools() if tool.__name__ in _TOOLS]
        tools.append(dspy.Tool(self._run_offline, name="run_offline", desc=setup.RUN_OFFLINE))
        task = Task(setup.instructions(skill), self._assignment(), tools, max_steps, {"handoff": Handoff}, self._check)
        ending, summary, undone = "The worker gave up.", "", ""
        with closing(self._session):
            if self._present:
                self._session.copy.sandbox.write(MANIFEST, self._present.encode())
            try:
                handoff = AgentSession(task, self._session, ReActAdapter(model, self._report)).run()
                summary, undone = handoff.salient_summary, handoff.what_was_left_undone
            except Interrupted:
                raise
            except (Stopped, Pause) as error:
                spent = "The budget was spent. Explore again with a higher --max-tokens or --max-cost."
                ending = spent if isinstance(error, BudgetSpent) else str(error)
                with suppress(ToolError):  # Proving what it has written costs no model call.
                    self._read_manifest()
                if self.manifest:
                    self._report(Note(text=ending))
        if not self.manifest:
            raise FleetError(f"There is no manifest. {ending} {summary} {undone}".strip())
        proof, usage = self._prove(self.manifest), model.budget.usage
        return Exploration(
            manifest=self.manifest, draft=self._draft, proof=proof, summary=summary, left_undone=undone, usage=usage
        )

    @cached_property
    def _session(self) -> SandboxSession:
        """The worker's sandbox. It opens after the first proof, which under a quota needs the room."""
        return SandboxSession(self._environments, self._environments.base, Mounts(), environment=self._tools_alone())

    def _assignment(self) -> str:
        environments = self._environments
        self._report(Checking(what="as it is", command="the present manifest" if self._present else "what is inferred"))
        tree = environments.mirror.tree(environments.base)
        for warning in read_rules(tree).warnings:
            self._report(Note(text=warning))
        start = self._present or init.inferred_manifest(tree)
        sandboxes = self._checker.verifier("").environments.sandboxes
        return setup.assignment(
            tree,
            start,
            self._prove(self._present),
            [*environments.lent.files, *environments.lent.variables],
            is_inferred=not self._present,
            has_services=sandboxes.has_own_ports,
        )

    def _tools_alone(self) -> Environment:
        """Install the interpreters and package managers that any install would get, and no dependency.

        With no install at all, the worker's sandbox would get the checkout's own .venv, read-only.
        """
        environments = self._environments
        tree, source = environments.mirror.tree(environments.base), environments.mirror.source(environments.base)
        without_manifest = Overlaid(tree.git, tree.commit, {MANIFEST: b""})
        task = Setup(tree, without_manifest, lambda _: False).task_for("true", inferred_install(tree) or "")
        script = plan.command([task], tree.id)
        tools = Environment(hashlib.sha256(repr((source.checkout, script)).encode()).hexdigest()[:24])
        result = environments.sandboxes.install(
            source, tools, script, credentials=False, wait_context=WaitContext(environments.stop)
        )
        if not result.ok:
            raise InstallError(result)
        return tools

    def _read_manifest(self) -> str:
        """Read the worker's manifest, and save it as the draft. Raises `ToolError` for one that cannot be used."""
        try:
            data = self._session.run_tool("read", lambda tool: tool.sandbox.read(MANIFEST, 4 * MAX_MANIFEST_CHARACTERS))
        except OSError as error:
            raise ToolError(setup.unreadable(error.strerror or "")) from None
        if not isinstance(data, bytes):
            raise ToolError(notes.SANDBOX_LOST)
        try:
            check_manifest(text := checked_text(data, MANIFEST), MANIFEST)
        except FleetError as error:
            raise ToolError(str(error)) from None
        if not text.strip():
            raise ToolError(setup.unreadable("It is empty"))
        if set(parse_known_failures(text)) - self._known_failures():
            raise ToolError(setup.NO_KNOWN_FAILURES)
        folders.replace(self._draft, text.encode())
        self.manifest = text
        return text

    def _known_failures(self) -> set[str]:
        with suppress(FleetError):
            return set(parse_known_failures(self._present))
        return set()

    def _release(self) -> None:
        with suppress(SnapshotError):
            self._session.snapshot()
        self._session.release()

    def _prove(self, manifest: str) -> Proof:
        if manifest not in self._proofs:
            self._proofs[manifest] = self._checker.prove(manifest)
        return self._proofs[manifest]

    def _run_offline(self, command: str, timeout: float = 300) -> str:
        manifest = self._read_manifest()
        self._release()
        try:
            result, services = self._checker.run(manifest, command, min(max(timeout, 1), shell.MAX_TIMEOUT))
        except InstallError as error:
            return self._session.with_notices(setup.install_failed(error.output))
        return self._session.with_notices(setup.ran(result, services))

    def _check(self, outputs: dict[str, Any], sent_back: int) -> Handoff:
        handoff: Handoff = outputs["handoff"]
        try:
            manifest = self._read_manifest()
            self._release()
            feedback = self._feedback(self._prove(manifest), handoff)
        except ToolError as error:
            feedback = setup.not_submitted(str(error))
        if feedback is None or handoff.success_state == "failure" or handoff.return_to_orchestrator:
            return handoff
        failure = f"The manifest went back to the worker {MAX_SEND_BACKS} times, and is still not right."
        raise SendBack(feedback, failure=failure)

    def _feedback(self, proof: Proof, handoff: Handoff) -> str | None:
        """Return what the worker must mend, if anything.

        A failed proof always goes back, test files that never ran do until they are explained, and failing hooks once.
        """
        hooks_fail = any(check.name == PRE_COMMIT and check.status != "ok" for check in proof.checks)
        advice = [] if proof.ok else [setup.MEND]
        if hooks_fail and not self._has_seen_hooks_fail:
            self._has_seen_hooks_fail = True
            advice.append(setup.HOOKS_FAIL)
        if proof.unheard_files and not handoff.what_was_left_undone.strip():
            advice.append(setup.FILES_UNHEARD)
        return setup.not_proven(proof, advice) if advice else None
