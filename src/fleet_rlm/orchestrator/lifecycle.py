"""One process's turn at a mission: taking it, running it, and leaving it in a state that `resume` can take up."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

from fleet_rlm.domain.errors import BudgetSpent, ConflictError, FleetError, Interrupted, Outage, Superseded
from fleet_rlm.domain.events import Event, Note
from fleet_rlm.domain.feature import ROUND_SKILL
from fleet_rlm.domain.mission import FINISHED, Order, Question, branch_of
from fleet_rlm.domain.papers import Papers
from fleet_rlm.domain.progress import Standing
from fleet_rlm.domain.store import Ledger, Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.formats.features import Plan
from fleet_rlm.orchestrator import landing, models, people, preflight, reviews, schedule, status
from fleet_rlm.orchestrator.coordinator import Coordinator
from fleet_rlm.orchestrator.machine import Machine
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.remote import Remote
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.signing import SigningError

KEPT = "\nThe work so far is kept:"
Listener = Callable[[Event], None]
Asker = Callable[[Question, Callable[[], bool]], str | None]
"""Takes a question and a test of whether it is still open. Gives the answer, or None to leave it for later."""


@dataclass
class Turn:
    machine: Machine
    store: Store
    mission: str
    listener: Listener | None
    asker: Asker | None
    served: bool = False
    begun: Future[None] | None = None
    """For a turn in the background. It is done once the mission is stored as ours, and then nothing is discarded."""
    gate: Callable[[Model], Model] = lambda model: model
    """Stands before every call of the model."""
    stop: threading.Event = field(default_factory=threading.Event)
    _seen: int = 0
    _put_off: set[str] = field(default_factory=set)

    def start(self, order: Order, plan: Plan, remote: Remote | None) -> None:
        """Raises `KeyboardInterrupt` or `FleetError`, with the mission left waiting."""
        store, mission, repository = self.store, self.mission, Repository(order.repo)
        if mission in store.ids():
            raise ConflictError(
                f"The id {mission} is in use. Choose another --id, or see `fleet-rlm status {mission}`."
            )
        notes = [
            *plan.warnings,
            *preflight.check(repository, mission, order, plan, network=self.machine.settings.network),
        ]
        for feature in (
            it for it in plan.features if (it.skill_name or order.skill) == ROUND_SKILL and not it.closed_as
        ):
            self.machine.rounds().check(feature, repository)
            order = order.but(has_rounds=True)
        order, settings = models.pin(order, self.machine.settings, overridden=True)
        source = models.Models(settings, order := self._staffed(order), self.machine.pace, self.gate)
        source.check()
        with store.presence() as process:
            store.create(
                mission,
                order,
                Standing(tip=order.base, runner=process),
                schedule.lay_out(plan.features),
                Papers(contract=plan.contract, kit=dict(plan.kit)),
            )
            try:
                self._run(process, source, notes)
            except FleetError as error:
                if self.begun or not self._discard(repository):
                    raise self._resumable(error) from None
                raise
        self._publish(remote)

    def resume(self, limits: Mapping[str, float | None], *, push: bool, new_model: bool) -> None:
        with self.store.presence() as process:
            with self.store.edit(self.mission) as ledger:
                if status.is_running(ledger):
                    raise ConflictError(
                        f"Another process is running mission {self.mission}. Watch it with `fleet-rlm log "
                        f"{self.mission} --follow`, or stop it with Ctrl-C."
                    )
                if push and not ledger.order.url:
                    raise FleetError(f"--push is for a mission on a URL. The branch is already in {ledger.order.repo}.")
                self._seen, ledger.order = ledger.last_event, ledger.order.but(push=ledger.order.push or push)
                people.follow_up(ledger)
                if ledger.standing.status != "cancelled":
                    people.raise_limits(ledger, ledger.order.limits.with_changes(limits))
                if ledger.standing.status in FINISHED:
                    landing.restore_branch(Repository(ledger.order.repo), ledger)
                source = None if ledger.standing.status in FINISHED else self._take(ledger, process, new_model)
            try:
                if source:
                    self._run(process, source)
            except FleetError as error:
                raise self._resumable(error) from None
        if source or push:
            self._publish(None)

    def _take(self, ledger: Ledger, process: str, new_model: bool) -> models.Models:
        Repository.at(ledger.order.repo)
        order, settings = models.pin(ledger.order, self.machine.settings, overridden=new_model)
        ledger.order = self._staffed(order)
        if order.review == "off":
            reviews.call_off(ledger)
        source = models.Models(settings, ledger.order, self.machine.pace, self.gate)
        if new_model or ledger.due("queued", 1):
            source.check()
        ledger.update(status="running", reason=None, runner=process)
        return source

    def _staffed(self, order: Order) -> Order:
        portable = self.store.is_shared and not (
            order.replay or order.context or order.loans or order.has_rounds or self.machine.tools
        )
        if not order.limits.workers and not portable:
            raise FleetError(
                "--workers 0 leaves all work to other machines, which need FLEET_RLM_DATABASE_URL and can use no "
                "recording, --context, --copy, --env, refactoring project or tools of a program's own. Give at least 1."
            )
        return order.but(portable=portable, served=self.served)

    def _run(self, process: str, source: models.Models, notes: Sequence[str] = ()) -> None:
        """Ctrl-C lets the workers reach a safe point. A second one does not wait."""
        if self.begun:
            self.begun.set_result(None)
        future = in_background(lambda: self._coordinate(process, source, notes))
        try:
            self._attend(future)
        finally:
            self.stop.set()
            wait([future])
            with suppress(FleetError) if future.exception() else nullcontext():  # The database may be what failed.
                self._tell()
                with self.store.edit(self.mission) as ledger:
                    people.follow_up(ledger)
                with self.store.read(self.mission) as ledger:
                    models.record(ledger)
        future.result()

    def _coordinate(self, process: str, source: models.Models, notes: Sequence[str]) -> None:
        try:
            if not source.order.limits.workers and not self.store.has_workers():
                notes = [*notes, f"No work starts until a `fleet-rlm worker` with {source.order.model} joins."]
            with self.machine.work_folder() as folder:
                with self.store.edit(self.mission) as ledger:
                    if ledger.standing.runner != process:
                        raise Superseded
                    order, repository = ledger.order, Repository(ledger.order.repo)
                    status.change(ledger, "running", runner=process)
                    for note in notes:
                        ledger.log(None, Note(text=note))
                    landing.open_branch(repository, ledger)
                mirror = Mirror.create(folder / "mirror.git", repository, order.base, ledger.standing.tip)
                site = self.machine.site(self.store, ledger, process, mirror, source, order.sandbox)
                Coordinator(site, self.stop, lambda it: bool(self.asker) and it.id not in self._put_off).run()
        except Superseded:
            pass
        except (BudgetSpent, Interrupted) as pause:
            self._leave(process, str(pause))
        except SigningError as error:
            kept = f"The verified changes are kept, and `fleet-rlm resume {self.mission}` lands them."
            self._leave(process, encodable(f"{error} {kept}"), halted=True)
        except (Outage, FleetError, OSError) as error:
            with suppress(FleetError):
                self._leave(process, encodable(str(error)), halted=True)
            raise FleetError(encodable(str(error))) from None

    def _leave(self, process: str, reason: str, *, halted: bool = False) -> None:
        with self.store.edit(self.mission) as ledger:
            if ledger.standing.runner == process:
                status.change(ledger, "waiting", reason)
                ledger.update(halted=halted)

    def _attend(self, future: Future[None]) -> None:
        """The listener and the asker are called in the caller's own thread, and never hold up a worker."""
        while not wait([future], 0.1).done:
            with suppress(FleetError):  # A lost database stops the coordinator too, which reports it.
                self._tell()
                if self.asker:
                    self._ask(self.asker, future)

    def _tell(self) -> None:
        for event in status.events(self.store, self.mission, self._seen) if self.listener else ():
            self._seen = event.id
            assert self.listener
            self.listener(event)

    def _ask(self, asker: Asker, future: Future[None]) -> None:
        def open_questions() -> list[Question]:
            with self.store.read(self.mission) as ledger:
                return [it.question for it in ledger.due("asking") if it.question]

        if not (waiting := [it for it in open_questions() if it.id not in self._put_off]):
            return
        question = min(waiting, key=lambda it: int(it.id))
        self._tell()
        text = asker(question, lambda: not future.done() and question in open_questions())
        if text and text.strip():
            with self.store.edit(self.mission) as ledger:
                try:
                    people.answer(ledger, text, question.id)
                except FleetError as refusal:  # It is then asked again.
                    ledger.log(question.feature, Note(text=encodable(str(refusal))))
        else:
            self._put_off.add(question.id)

    def _discard(self, repository: Repository) -> bool:
        """If nothing was spent, the same command should work once the cause is mended.

        A mission whose branch the user has committed on, or has checked out, is kept.
        """
        with suppress(FleetError):
            with self.store.read(self.mission) as ledger:
                if ledger.standing.steps or ledger.standing.tip != ledger.order.base:
                    return False
            if not landing.remove_unused_branch(repository, self.mission, ledger.order.base):
                return False
            self.store.delete(self.mission)
            return True
        return False

    def _publish(self, remote: Remote | None) -> None:
        with self.store.read(self.mission) as ledger:
            order, standing = ledger.order, ledger.standing
        if not (order.url and order.push) or standing.tip == order.base or standing.status == "cancelled":
            return
        try:
            (remote or Remote.at(order.url)).push(Repository(order.repo), branch_of(self.mission))
        except FleetError as error:
            again = f"fleet-rlm resume {self.mission} --push"
            raise FleetError(f"{error}\nThe branch is safe in {order.repo}, and `{again}` tries again.") from None
        with self.store.edit(self.mission) as ledger:
            ledger.log(None, Note(text=f"Pushed {branch_of(self.mission)} to {order.url}."))
        self._tell()

    def _resumable(self, error: FleetError) -> FleetError:
        return FleetError(f"{error}{KEPT} `fleet-rlm resume {self.mission}` goes on.")
