"""`watch`: polls a forge, starts a mission for each labelled issue, and keeps those missions going."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import ConflictError, FleetError, NotFoundError
from fleet_rlm.domain.events import Notify
from fleet_rlm.domain.mission import Mission
from fleet_rlm.domain.store import Store
from fleet_rlm.integrations import folders
from fleet_rlm.integrations.forges.addresses import IssueAddress, RepoAddress
from fleet_rlm.integrations.forges.connection import connect
from fleet_rlm.integrations.forges.forge import Forge
from fleet_rlm.integrations.forges.http import RateLimitError
from fleet_rlm.orchestrator import controls
from fleet_rlm.orchestrator.background import MAX_MISSIONS, can_go_on
from fleet_rlm.orchestrator.missions import MissionService
from fleet_rlm.orchestrator.start.request import MissionRequest
from fleet_rlm.orchestrator.views import status
from fleet_rlm.pull_requests.intake import Intake
from fleet_rlm.pull_requests.watched_mission import WatchedMission
from fleet_rlm.runtime.model import resolve
from fleet_rlm.workspace.repository import is_url

RETRY_SECONDS = 900
"""How long a mission rests after a run that got nowhere."""
_BUDGETS = ("max_cost", "max_tokens", "max_total_steps", "max_minutes")


@dataclass(frozen=True)
class WatchOptions:
    template: MissionRequest
    """What each mission is started with, beside its plan."""
    label: str
    interval: float
    max_missions: int
    once: bool
    notify: Notify

    def check(self) -> None:
        if not (self.template.limits.max_cost or self.template.limits.max_tokens):
            raise FleetError("watch needs a budget for each issue. Give --max-cost or --max-tokens.")
        if not (self.label.strip() and self.label.isprintable()) or "," in self.label:
            raise FleetError("--label must name one label, with no comma in it.")
        if not 1 <= self.interval <= 86_400:
            raise FleetError("--interval must be 1 to 86,400 seconds.")
        if not 1 <= self.max_missions <= MAX_MISSIONS:
            raise FleetError(f"--max-missions must be 1 to {MAX_MISSIONS}.")


def watch(
    app: AppContext, store: Store, missions: MissionService, options: WatchOptions, stop: threading.Event
) -> list[Mission]:
    options.check()
    url = str(options.template.repo)
    if not (is_url(url) and (address := RepoAddress.parse(url, app.forge_access.own_forge))):
        raise FleetError("--repo must be the URL of a repository, such as https://github.com/OWNER/NAME.")
    with _watcher_lock(app, address, options.label), connect(address, app.forge_access) as forge:
        if forge.info.permissions and not forge.info.permissions.push and forge.account:
            raise FleetError(f"The token's account, {forge.account}, may not push to {address.url}. Give it access.")
        forge.check_permissions_are_visible()
        clone, _, _ = app.locate(url, options.template.ref, with_token=True)
        if not clone.branch_named(f"refs/remotes/origin/{options.template.ref}"):
            raise FleetError("--ref must name a branch, since the pull requests are opened against it.")
        resolve.budgeted(
            app.settings, app.rate_limiter, options.template.limits, stop, lambda _: None
        )  # It checks the model.
        watcher = Watcher(app, store, missions, forge, options)
        options.notify(
            f"Watching {address.url} for issues with the label {options.label}, as {forge.account or 'an app'}."
        )
        try:
            watcher.run(stop)
        finally:
            missions.background.stop(watcher.seen)
    return [missions.get(id_) for id_ in store.ids() if id_ in watcher.seen]


def _watcher_lock(app: AppContext, address: RepoAddress, label: str) -> AbstractContextManager[None]:
    folder = app.home / "watches" / hashlib.sha256(f"{address.url} {label}".casefold().encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    busy = ConflictError(f"Another process is watching {address.url} for that label. Stop it first.")
    return folders.locked_unless_busy(folder, busy)


class Watcher:
    def __init__(
        self, app: AppContext, store: Store, missions: MissionService, forge: Forge, options: WatchOptions
    ) -> None:
        self._app, self._store, self._missions, self._forge, self._options = app, store, missions, forge, options
        self._intake = Intake(forge, options.label, options.template, options.notify)
        self.seen: set[str] = set()
        """The missions that it has looked after."""
        self._ignored: set[str] = set()
        self._expected: set[str] = set()
        """The missions that were running when this poll began, or that it has set going."""
        self._last_runs: dict[str, tuple[object, float]] = {}
        self._problems: dict[str, str] = {}

    def run(self, stop: threading.Event) -> None:
        """Poll the forge after each interval, and whenever a mission stops running."""
        while not stop.is_set():
            self._expected, earlier, self._problems = self._running(), self._problems, {}
            try:
                self._poll()
            except RateLimitError as limit:
                self._options.notify(str(limit))
                stop.wait(limit.seconds)
                continue
            if self._options.once and not self._expected:
                if self._problems:
                    raise FleetError("\n".join(f"{subject}: {text}" for subject, text in self._problems.items()))
                return
            for subject, text in self._problems.items() - earlier.items():
                self._options.notify(f"{subject}: {text}")
            due = time.monotonic() + self._options.interval
            while not stop.wait(0.2) and time.monotonic() < due and self._expected <= self._running():
                pass

    def _poll(self) -> None:
        self._forge.forget_permissions()
        with self._noting_problems(self._forge.address.url):
            for mission in self._watched():
                with self._noting_problems(mission):
                    self._poll_mission(mission)
            taken = set(self._watched().values())
            for issue in self._forge.labelled_issues(self._options.label):
                if issue.number not in taken:
                    with self._noting_problems(IssueAddress(self._forge.address, issue.number).url):
                        self._take_up(issue.number)

    def _take_up(self, number: int) -> None:
        if not (self._has_room() and (start := self._intake.consider(number))) or start.mission in self._store.ids():
            return
        self.seen.add(start.mission)
        self._missions.start(start.mission, start.request, wait=False)
        self._expected.add(start.mission)
        self._options.notify(f"{start.mission}: Started, for {start.request.issue}.")
        self._poll_mission(start.mission)

    def _poll_mission(self, mission: str) -> None:
        self.seen.add(mission)
        self._raise_budget(mission)
        watched = WatchedMission(
            self._app, self._store, self._forge, mission, lambda text: self._options.notify(f"{mission}: {text}")
        )
        with self._noting_problems(mission):  # The work goes on while the forge is down.
            watched.poll()
        with self._store.read(mission) as tx:
            if tx.state.watch.ended or status.is_running(tx):
                return
            is_ready, state = can_go_on(tx), tx.state
            progress = (
                state.steps,
                state.tip,
                state.decisions,
                [row.phase == "closed" for row in tx.rows()],
                tx.config.limits,
            )
        before, when = self._last_runs.get(mission, (None, 0))
        if not is_ready or (progress == before and time.monotonic() < when + RETRY_SECONDS):
            watched.report_pause()
        elif self._has_room():
            self._last_runs[mission] = progress, time.monotonic()
            self._missions.resume(mission, {}, push=False, new_model=False, wait=False)
            self._expected.add(mission)

    def _raise_budget(self, mission: str) -> None:
        """A mission that began under a lower budget gets the present one."""
        with self._store.read(mission) as tx:
            old, new = dict(tx.config.limits), dict(self._options.template.limits)
        if higher := {name: new[name] for name in _BUDGETS if old[name] and new[name] and new[name] > old[name]}:
            with self._store.edit(mission) as tx:
                if not status.is_running(tx):
                    controls.raise_limits(tx, tx.config.limits.with_changes(higher))

    def _watched(self) -> dict[str, int]:
        """Map this home's missions for the repository and the label to their issues' numbers, oldest first."""
        found = {}
        for id_ in (id_ for id_ in reversed(self._store.ids()) if id_ not in self._ignored):
            with suppress(NotFoundError), self._store.read(id_) as tx:
                origin, issue = tx.config.watch, tx.config.issue and IssueAddress.parse(tx.config.issue)
                is_here = (
                    issue and self._forge.address.is_same(issue.repo) and tx.config.repo.is_relative_to(self._app.home)
                )
                has_label = origin and origin.label.casefold() == self._options.label.casefold()
                if issue and is_here and has_label and not tx.state.watch.ended:
                    found[id_] = issue.number
                else:
                    self._ignored.add(id_)
        return found

    def _running(self) -> set[str]:
        return self.seen & set(self._missions.background.running())

    def _has_room(self) -> bool:
        return len(self._running()) < self._options.max_missions

    @contextmanager
    def _noting_problems(self, subject: str) -> Iterator[None]:
        """A fault with one issue holds up no other, and the next poll tries again."""
        try:
            yield
        except RateLimitError:
            raise
        except (FleetError, OSError) as error:
            self._problems[subject] = str(error)
