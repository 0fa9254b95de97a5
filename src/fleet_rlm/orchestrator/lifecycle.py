"""One process's turn at a mission: opening it, driving it, and leaving it in a state that `resume` can take up."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from typing import TypeVar

from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Outage
from fleet_rlm.domain.events import Event, Happening, MissionChanged, Replied, Report
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import MissionStatus, Order, branch_of
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import count, encodable, one_line
from fleet_rlm.domain.threads import in_background
from fleet_rlm.runtime.skills import BASE_SKILL, Skills
from fleet_rlm.verification.change import matcher
from fleet_rlm.verification.gates import TEST, find_gates
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Tree

T = TypeVar("T")
Listener = Callable[[Event], None]


def preflight(repository: Repository, mission: str, order: Order, features: Sequence[Feature]) -> list[str]:
    """Refuses what could not work, before anything is stored. Returns what the user should know."""
    branch, tree = branch_of(mission), Tree(repository.git, order.base)
    if clash := repository.git("for-each-ref", "--count=1", "--format=%(refname:short)", f"refs/heads/{branch}"):
        raise FleetError(f"The id {mission} is in use: the branch {clash} exists. Choose another --id.")
    if repository.find("refs/heads/fleet"):
        raise FleetError(f"A branch named fleet is in the way of {branch}. Rename it: `git branch -m fleet NAME`.")
    repository.identity()
    for feature in features:
        matcher([*feature.off_limits, *feature.may_change_tests])
    skills = Skills(tree)
    names = {BASE_SKILL, *(it.skill_name or order.skill for it in features if not it.closed_as)}
    notes = [warning for name in sorted(names) for warning in skills.get(name).warnings]
    if not any(gate.name == TEST for gate in find_gates(tree)):
        notes.append("No test command was found, so each change will wait for your review. See `fleet-rlm init`.")
    if paths := repository.uncommitted():
        some = one_line(", ".join(paths[:5]), 120) + (", …" if len(paths) > 5 else "")
        notes.append(f"The mission does not see your uncommitted changes to {count(len(paths), 'path')}: {some}")
    if order.replay:
        notes.append(
            "The model's replies are a recording, and no model is called. "
            "The sandbox, tools, tests, verifier and commits are real."
        )
    if order.sandbox == "none":
        notes.append("There is no sandbox: the worker's commands run as you, with your files and your network.")
    return list(encodable(notes))


class Journal:
    """Writes a mission's events, and passes each to the listener."""

    def __init__(self, store: Store, mission: str, listener: Listener | None) -> None:
        self.store, self.mission, self.listener = store, mission, listener
        self.has_replies = False

    def reporter(self, feature: str | None) -> Report:
        def report(happening: Happening) -> None:
            event = self.store.append(self.mission, feature, happening)
            self.has_replies |= isinstance(happening, Replied)
            if self.listener:
                self.listener(event)

        return report

    def set_status(self, status: MissionStatus, reason: str | None = None) -> None:
        self.store.set_status(self.mission, status, reason)
        self.reporter(None)(MissionChanged(status=status, reason=reason, usage=self.store.usage(self.mission)))

    def supervise(self, drive: Callable[[], MissionStatus], stop: threading.Event) -> None:
        """Raises `KeyboardInterrupt` or `FleetError`, with the mission left waiting."""
        self.set_status("running")
        try:
            status = interruptibly(drive, stop)
        except BudgetSpent as pause:
            self.set_status("waiting", str(pause))
        except Interrupted as pause:
            self.set_status("waiting", str(pause))
            raise KeyboardInterrupt from None
        except (Outage, FleetError, OSError) as error:
            reason = encodable(str(error))
            with suppress(FleetError):  # The database may be what failed.
                self.store.set_status(self.mission, "waiting", reason)
                self.store.append(self.mission, None, MissionChanged(status="waiting", reason=reason))
            raise FleetError(reason) from None
        else:
            self.set_status(status, "A change waits for your review." if status == "waiting" else None)


def interruptibly(function: Callable[[], T], stop: threading.Event) -> T:
    """Ctrl-C sets `stop` and lets the function reach a safe point. A second Ctrl-C does not wait."""
    future = in_background(function)
    try:
        wait([future])
    except KeyboardInterrupt:
        stop.set()
        wait([future])
    return future.result()
