"""A process's hold on a feature. Every write under it checks it first, in the same transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import Superseded
from fleet_rlm.domain.progress import Track
from fleet_rlm.domain.store import Ledger, Store
from fleet_rlm.orchestrator import schedule


@dataclass(frozen=True)
class Claim:
    mission: str
    feature: str
    number: int
    """Of the attempt."""
    turn: int

    def holds(self, track: Track) -> bool:
        return (track.id, track.phase, track.turn) == (self.feature, "held", self.turn)

    @contextmanager
    def edit(self, store: Store) -> Iterator[tuple[Ledger, Track]]:
        with store.edit(self.mission) as ledger:
            if not self.holds(track := ledger.track(self.feature)):
                raise Superseded(f"{self.feature} is no longer this process's to work on.")
            yield ledger, track


def take(ledger: Ledger, process: str, machine: str | None) -> Claim | None:
    """The next feature's unfinished attempt, or a new one on the branch as it is now."""
    for track in ledger.due("queued", 1):
        attempt = ledger.attempt(track.id, track.state.attempts)
        if not attempt or attempt.outcome:
            number = track.state.attempts + 1
            attempt = Attempt(mission=ledger.mission, feature=track.id, number=number, start=ledger.standing.tip)
            ledger.checkpoint(attempt)
        held = track.but(phase="held", holder=process, turn=track.turn + 1)
        schedule.show(ledger, held, "running", machine=machine, attempts=attempt.number)
        return Claim(ledger.mission, track.id, attempt.number, held.turn)
    return None


def release(ledger: Ledger, track: Track, reason: str | None = None) -> None:
    """Any worker may go on from the attempt's last checkpoint."""
    schedule.show(ledger, track.but(phase="queued", holder=None), "pending", reason)
