"""Turns a feature's or a chat's events into the steps and handoffs that its page lists."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fleet_rlm.domain.chat import ChatEventData, TurnEnded
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import EventData, FeatureChanged, Judged, Replied, ToolCalled, ToolReturned
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.domain.views import Dossier
from fleet_rlm.formats.handoffs import parse_handoff
from fleet_rlm.verification.claim_status import ClaimStatus, claim_statuses


@dataclass
class Entry:
    id: int
    data: EventData | ChatEventData
    output: str | None = None
    """What a call returned."""


@dataclass
class Submission:
    attempt: int
    handoff: Handoff
    verdict: Verdict | None = None

    @property
    def claims(self) -> list[ClaimStatus]:
        return claim_statuses(self.handoff, self.verdict)


def entries(events: Sequence[tuple[int, EventData | ChatEventData]]) -> list[Entry]:
    """List the steps. Each result joins its call, and an answer that is stored twice is shown once."""
    steps: list[Entry] = []
    call: Entry | None = None
    for id_, data in events:
        match data:
            case ToolReturned():
                if call:
                    call.output, call = data.output, None
                continue
            case Replied(text=""):
                continue
            case TurnEnded() if steps and isinstance(last := steps[-1].data, Replied) and last.text == data.response:
                steps.pop()
        steps.append(Entry(id_, data))
        call = steps[-1] if isinstance(data, ToolCalled) else call
    return steps


def submissions(dossier: Dossier) -> list[Submission]:
    """List the handoffs, newest first. Those that the verifier sent back are found only in the events."""
    found: list[Submission] = []
    attempt, unjudged = 1, None
    for data in (event.data for event in dossier.events):
        match data:
            case FeatureChanged():
                attempt, unjudged = data.attempt, None
            case ToolCalled(tool="submit", args={"handoff": given}):
                unjudged = None
                with suppress(FleetError):  # The worker was told so, and that shows among its steps.
                    found.append(unjudged := Submission(attempt, parse_handoff(given, "The handoff")))
            case Judged() if unjudged:
                unjudged.verdict, unjudged = data.verdict, None
    state = dossier.state
    if state.handoff and not any(submission.verdict == state.verdict for submission in found):
        found.append(Submission(state.attempts, state.handoff, state.verdict))
    return found[::-1]
