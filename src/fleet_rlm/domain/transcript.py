"""All that each worker was told, did and handed off."""

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.review import Opinion
from fleet_rlm.domain.step import ToolCall, Usage
from fleet_rlm.domain.verdict import Verdict


class HandoffRecord(Frozen):
    feature: str
    attempt: int
    result: str
    handoff: Handoff
    verdict: Verdict | None


class StepRecord(Frozen):
    text: str
    calls: tuple[ToolCall, ...]
    fault: str | None
    usage: Usage
    results: tuple[str, ...]
    note: str


class AttemptRecord(Frozen):
    number: int
    start: str
    usage: Usage
    seconds: float
    instructions: str
    assignment: str
    steps: tuple[StepRecord, ...]
    result: str | None = None
    reason: str | None = None
    handoff: Handoff | None = None
    verdict: Verdict | None = None
    opinion: Opinion | None = None


class FeatureRecord(Frozen):
    id: str
    attempts: tuple[AttemptRecord, ...]


class Transcript(Frozen):
    mission: str
    features: tuple[FeatureRecord, ...]
