"""Pending plans: made, edited and started from the page. They are in the database, so every server sees them."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from fleet_rlm.commands import plan_checkpoints
from fleet_rlm.domain.errors import ConflictError, FleetError, NotFoundError
from fleet_rlm.domain.events import EventData, Report
from fleet_rlm.domain.feature import dependencies
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.plan import PendingPlan
from fleet_rlm.domain.store import PlanTransaction
from fleet_rlm.formats.model import Plan
from fleet_rlm.orchestrator.start import ids
from fleet_rlm.serving import requests
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.jobs import Job
from fleet_rlm.web import plan_edits, plan_files


class PendingPlans:
    def __init__(self, server: ServerContext) -> None:
        self._server, self._plans = server, server.store.plans
        self.jobs: dict[str, Job] = {}
        """The planners that this server has started, by the plan's id."""

    def new(self, title: str, repo: str, ref: str, context: list[str], concurrency: int | None) -> PendingPlan:
        """Check what a form asks for, and return it as a plan that is not yet stored."""
        if re.match(r"(?i)https?://[^/]*@|\w+://[^/]*:[^/]*@", repo):
            raise FleetError("A plan is stored, so its URL may hold no password. Use a git credential helper.")
        paths = tuple(map(str, self._server.paths(context) or ()))
        where = {"repo": self._server.repo(repo), "ref": ref, "context_paths": paths, "batch_concurrency": concurrency}
        taken = {plan.id for plan in self._plans.all()}
        id_ = next(candidate for candidate in iter(ids.new_id, None) if candidate not in taken)
        return PendingPlan(id=id_, created_at=datetime.now(UTC), title=title, **where)

    def add(self, pending: PendingPlan, plan: Plan | None) -> None:
        """Store a plan that is ready, or without one, have the planner make it from the goal."""
        self._server.fleet.skills(pending.repo, pending.ref)  # A wrong URL or ref fails while the form is still there.
        if plan:
            dependencies(plan.features)
            self._plans.create(pending.replace(is_ready=True, problems=plan.warnings), plan_files.from_plan(plan))
        else:
            self._plans.create(pending, {})
            self.run_planner(pending.id)

    def run_planner(self, id: str) -> None:
        """Start the planner in the background. It goes on from its last checkpoint, if this home has one."""
        with ExitStack() as stack:
            pending = stack.enter_context(self._claim(id, _check_unplanned))
            self.jobs[id] = job = self._server.jobs.start(partial(self._plan, pending))
            claim = stack.pop_all()
        job.future.add_done_callback(lambda _: claim.close())

    def resume_interrupted(self) -> None:
        """Go on with the planning that a server left unfinished, if its repository is under this server's root."""
        for plan in self.waiting():
            if not (plan.is_ready or plan.error):
                with suppress(FleetError):  # Its page then offers to plan again.
                    self._server.repo(plan.repo)
                    self.run_planner(plan.id)

    def get(self, id: str) -> tuple[PendingPlan, plan_files.Files]:
        with self._plans.read(ids.checked(id)) as tx:
            return tx.plan, tx.files()

    def is_planning(self, id: str) -> bool:
        """Whether a planner is at work on it, on any server."""
        with suppress(NotFoundError), self._plans.read(ids.checked(id)) as tx:
            return not tx.plan.is_ready and tx.is_held
        return False

    def waiting(self) -> list[PendingPlan]:
        """List the plans that have not become missions, newest first."""
        unstarted = [plan for plan in self._plans.all() if not plan.mission]
        return sorted(unstarted, key=lambda plan: plan.created_at, reverse=True)

    def answer(self, id: str, question: str, text: str) -> None:
        with self._plans.edit(ids.checked(id)) as tx:
            if not (tx.is_held and tx.plan.question and tx.plan.question.id == question):
                raise ConflictError("That question is no longer open. Reload the page.")
            tx.update(question=None, answer=text)

    def edit(self, id: str, texts: Mapping[str, str], seen: str) -> None:
        """Replace the named files. `seen` is the digest of what the page showed."""
        with self._plans.read(ids.checked(id)) as tx:
            _check_unchanged(seen, tx)
            files = tx.files() | {name: text.encode(errors="replace") for name, text in texts.items()}
        self._store_edit(id, files, seen)

    def change(self, id: str, change: Callable[[Plan], Plan]) -> None:
        """Write the plan's files anew, from what a function makes of the plan."""
        with self._plans.read(ids.checked(id)) as tx:
            _check_unchanged(seen := plan_files.digest(files := tx.files()), tx)
        self._store_edit(id, plan_files.from_plan(change(plan_files.parse(files))), seen)

    def revise(self, id: str, change: str, seen: str) -> None:
        """Have the planner change a plan. If it fails, the plan stays as it was."""
        with self._plans.edit(ids.checked(id)) as tx:
            _check_unchanged(seen, tx)
            tx.update(is_ready=False, change=change)
        try:
            self.run_planner(id)
        except FleetError:
            self.keep(id)
            raise

    def keep(self, id: str) -> None:
        """Give up a revision, and keep the plan as it was."""
        self._stop_planner(ids.checked(id))
        with self._plans.edit(id) as tx:
            if tx.plan.change:
                tx.update(is_ready=True, error=None, owner=None, question=None)

    def start(self, id: str, seen: str, name: str | None, limits: requests.LimitChanges) -> str:
        """Run the plan as a mission, and return the mission's id."""
        server = self._server
        with (
            self._claim(id, partial(_check_unchanged, seen)) as pending,
            plan_files.temporary_folder(self.get(id)[1]) as folder,
        ):
            # `run` would return the mission of an equal request. Only one with the plan's id can be this plan's own.
            if name and name != id and server.store.is_in_use(name):
                raise ConflictError(f"The name {name} is in use by another mission. Choose another name.")
            mission = server.fleet.run(
                folder,
                repo=server.repo(pending.repo),
                ref=pending.ref,
                id=name or id,
                context_paths=server.paths(pending.context_paths) or (),
                batch_concurrency=pending.batch_concurrency,
                wait=False,
                **limits.model_dump(),
            )
            self._save(id, {}, mission=mission.id)
        return mission.id

    def discard(self, id: str) -> None:
        """Delete a plan and its checkpoint. A planner on another server stops at its next step."""
        pending, _ = self.get(id)
        self._stop_planner(id)
        self._plans.delete(id)
        if pending.change or not pending.is_ready:
            plan_checkpoints.discard(self._server.home, pending.repo, pending.change or pending.title)

    def _stop_planner(self, id: str) -> None:
        if job := self.jobs.pop(id, None):
            job.stop.set()
            job.future.exception()

    def _store_edit(self, id: str, files: plan_files.Files, seen: str) -> None:
        dependencies((plan := plan_files.parse(files)).features)
        with self._plans.edit(id) as tx:
            _check_unchanged(seen, tx)
            tx.set_files(files)
            tx.update(problems=plan_edits.remaining_problems(tx.plan.problems, plan), error=None)

    @contextmanager
    def _claim(self, id: str, check: Callable[[PlanTransaction], None]) -> Iterator[PendingPlan]:
        """Own a plan until the block or this process ends, unless `check` raises."""
        with self._server.store.process_lease() as process:
            with self._plans.edit(ids.checked(id)) as tx:
                check(tx)
                tx.update(owner=process, error=None, question=None)
            yield tx.plan

    def _save(self, id: str, files: plan_files.Files, **changes: object) -> PendingPlan:
        """Store the result of the owner's work, and give up the plan."""
        with self._plans.edit(id) as tx:
            tx.update(owner=None, question=None, answer=None, **changes)
            tx.set_files(files)
        return tx.plan

    def _plan(self, pending: PendingPlan, report: Report, stop: threading.Event) -> PendingPlan:
        def on_progress(data: EventData) -> None:
            report(data)
            if not self.is_planning(pending.id):
                stop.set()

        server, goal, earlier = self._server, pending.change or pending.title, self.get(pending.id)[1]
        try:
            with plan_files.temporary_folder({}) as folder, plan_files.temporary_folder(earlier) as given:
                draft = server.fleet.plan(
                    goal,
                    features=given if pending.change else None,
                    repo=server.repo(pending.repo),
                    ref=pending.ref,
                    context_paths=server.paths(pending.context_paths) or (),
                    folder=folder,
                    on_progress=on_progress,
                    on_question=partial(self._ask, pending.id),
                    stop=stop,
                )
                files = plan_files.from_folder(folder)
        except (FleetError, OSError) as error:
            if pending.id not in {plan.id for plan in self._plans.all()}:  # Another server has discarded it.
                plan_checkpoints.discard(server.home, pending.repo, goal)
            if pending.change and self.get(pending.id)[0].owner != pending.owner:  # Another server has kept the plan.
                return pending
            if server.closing.is_set():
                return self._save(pending.id, earlier)
            return self._save(pending.id, earlier, error=str(error), is_ready=bool(pending.change))
        usage = pending.usage + draft.usage
        return self._save(pending.id, files, is_ready=True, change="", problems=draft.problems, usage=usage)

    def _ask(self, id: str, question: Question, is_open: Callable[[], bool]) -> str | None:
        """Store the planner's question, and wait until a page of any server has answered it."""
        with suppress(NotFoundError):  # The plan has been discarded.
            with self._plans.edit(id) as tx:
                tx.update(question=question, answer=None)
            while is_open():
                time.sleep(0.2)
                if (answer := self.get(id)[0].answer) is not None:
                    return answer
        return None


def _check_unplanned(tx: PlanTransaction) -> None:
    if tx.plan.is_ready or tx.is_held:
        raise ConflictError("This plan is made, or is being made. Reload the page.")


def _check_unchanged(seen: str, tx: PlanTransaction) -> None:
    if tx.plan.mission:
        raise ConflictError(f"This plan has become the mission {tx.plan.mission}. Reload the page.")
    if tx.is_held or not tx.plan.is_ready:
        raise ConflictError("This plan is being made or started. Reload the page.")
    if plan_files.digest(tx.files()) != seen:
        raise ConflictError("The plan has changed since this page showed it. Copy any edit of yours, and reload.")
