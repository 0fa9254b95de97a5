"""The workers that one process has on one mission, a thread each."""

import threading
from concurrent.futures import Future, wait
from contextlib import suppress

from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Superseded
from fleet_rlm.domain.progress import Standing, Track
from fleet_rlm.domain.threads import in_background
from fleet_rlm.orchestrator import budget, claims
from fleet_rlm.orchestrator.attempt import Shift
from fleet_rlm.orchestrator.site import Site


class Crew:
    def __init__(self, site: Site, standing: Standing, wake: threading.Event, machine: str | None = None) -> None:
        """`wake` is set whenever a worker ends. `machine` names a process that does not coordinate the mission."""
        self._site, self._wake, self._machine = site, wake, machine
        self._budget = budget.Budget(site.order.limits, standing)
        self._shifts: dict[Shift, Future[None]] = {}

    def __len__(self) -> int:
        return len(self._shifts)

    def has(self, track: Track) -> bool:
        return any(shift.claim.holds(track) for shift in self._shifts)

    def hire(self) -> bool:
        """Start a worker on the next feature, if there is one that this process may take."""
        site = self._site
        with site.store.edit(site.mission) as ledger:
            standing = ledger.standing
            if standing.status != "running" or ledger.order != site.order or budget.spent(site.order.limits, standing):
                return False
            if not site.mirror.has(standing.tip) or not (claim := claims.take(ledger, site.process, self._machine)):
                return False
        shift = Shift(site, claim, self._budget)
        self._shifts[shift] = in_background(lambda: self._work(shift))
        self._shifts[shift].add_done_callback(lambda _: self._wake.set())
        return True

    def reap(self) -> None:
        """Raises what ended a worker, unless that concerns no other."""
        for shift in [it for it, future in self._shifts.items() if future.done()]:
            with suppress(Interrupted, Superseded, BudgetSpent):
                self._shifts.pop(shift).result()

    def check(self, standing: Standing, held: list[Track], now: float) -> None:
        """Stop the workers that have lost their claim or their time, and share any hold that the provider asks for."""
        self._budget.observe(standing)
        for shift in self._shifts:
            if shift.is_overdue or not any(map(shift.claim.holds, held)):
                shift.stop.set()
        pace, theirs = self._site.models.pace, standing.hold_until - now
        if theirs > pace.held_for + 0.5:
            pace.hold(theirs)
        elif pace.held_for > max(theirs, 0) + 0.5:
            with self._site.store.edit(self._site.mission) as ledger:
                ledger.update(hold_until=ledger.now + pace.held_for)

    def close(self) -> None:
        for shift in self._shifts:
            shift.stop.set()
        wait(self._shifts.values())
        self._shifts.clear()

    def _work(self, shift: Shift) -> None:
        try:
            shift.work()
        except BaseException:
            # Should the database be what failed, the claim ends with this process's presence.
            with suppress(FleetError, Superseded), shift.claim.edit(self._site.store) as (ledger, track):
                claims.release(ledger, track)
            raise
        finally:
            self._budget.release(shift.claim.feature)
