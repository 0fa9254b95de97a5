"""Holds a mission's limits across machines: each model call is reserved in the database before it is made."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Outage, Superseded
from fleet_rlm.domain.mission import MissionConfig
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.orchestrator.attempt.leases import AttemptRef
from fleet_rlm.runtime.model import budget

_POLL = 0.5


def are_needed(config: MissionConfig) -> bool:
    limits = config.limits
    return config.portable and bool(limits.max_total_steps or limits.max_tokens or limits.max_cost)


class SharedBudget(budget.Budget):
    """One attempt's view of the budget. A reservation lasts until `count_call` has stored the call's usage."""

    def __init__(self, store: Store, ref: AttemptRef, config: MissionConfig) -> None:
        super().__init__(config.limits)
        self._store, self._ref = store, ref

    @contextmanager
    def reserved(self, stop: threading.Event) -> Iterator[None]:
        try:
            while not self._reserve():
                if stop.wait(_POLL):
                    raise Interrupted
        except FleetError as error:
            raise Outage.of(error) from None
        try:
            yield
        except Interrupted:  # The call was made, so it is counted when its lease is found to have ended.
            raise
        except BaseException:
            with suppress(FleetError, Superseded), self._ref.edit(self._store) as (tx, _):
                _release(tx, self._ref)
            raise

    def _reserve(self) -> bool:
        with self._ref.edit(self._store) as (tx, _):
            if not budget.has_room(self.limits, tx.state, len(tx.state.reserved)):
                count_lost_calls(tx)
            if has_room := budget.has_room(self.limits, tx.state, len(tx.state.reserved)):
                tx.update(reserved=(*tx.state.reserved, self._ref.lease))
        if not has_room and (reason := budget.spent(self.limits, tx.state)):
            raise BudgetSpent(reason)
        return has_room


def count_call(tx: MissionTransaction, ref: AttemptRef, usage: Usage) -> None:
    """Add a call to the mission's totals. One that was taken for lost has been counted as a step already."""
    tx.state = budget.with_call(tx.state, usage)
    if are_needed(tx.config) and not _release(tx, ref):
        tx.update(steps=tx.state.steps - 1)


def count_lost_calls(tx: MissionTransaction) -> None:
    """Count as steps the calls whose leases have ended. Their usage is unknown, unless their machine comes back."""
    held = {(row.id, row.fencing_token, row.delivery) for row in tx.due("held") if row.owner}
    if len(live := [lease for lease in tx.state.reserved if lease in held]) < len(tx.state.reserved):
        tx.update(reserved=live, steps=tx.state.steps + len(tx.state.reserved) - len(live))


def _release(tx: MissionTransaction, ref: AttemptRef) -> bool:
    if found := ref.lease in (reserved := list(tx.state.reserved)):
        reserved.remove(ref.lease)
        tx.update(reserved=reserved)
    return found
