"""A mission: what was asked for, and how far it has come."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.feature import DEFAULT_SKILL
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.domain.step import Usage, Window
from fleet_rlm.domain.verdict import Verdict

MissionStatus = Literal["running", "waiting", "completed", "failed", "cancelled"]
FeatureStatus = Literal["pending", "running", "waiting", "completed", "failed", "blocked", "cancelled"]


class Limits(Frozen):
    attempts: int = Field(2, ge=1)
    """For each feature."""
    max_steps: int = Field(100, ge=1)
    """For each attempt."""
    max_tokens: int | None = Field(None, ge=1)
    max_cost: float | None = Field(None, gt=0, allow_inf_nan=False)


class Order(Frozen):
    """What the user chose at the start. It holds no secret, since it is stored."""

    repo: Path
    base: str
    sandbox: str
    model: str | None = None
    api_base: str | None = None
    """Left out if it could hold a password."""
    skill: str = DEFAULT_SKILL
    limits: Limits = Limits()
    brief: str = ""
    """The text of mission.md."""
    record: Path | None = None
    replay: Path | None = None


class Question(Frozen):
    id: str
    feature: str
    text: str


class FeatureState(Frozen):
    id: str
    status: FeatureStatus = "pending"
    attempts: int = 0
    commit: str | None = None
    handoff: Handoff | None = None
    verdict: Verdict | None = None
    reason: str | None = None
    """Why it has not landed."""
    unlanded: str | None = None
    """A ref in the user's repository that holds its last change, if that did not land."""


class Mission(Frozen):
    id: str
    status: MissionStatus
    reason: str | None = None
    """Why it is waiting."""
    branch: str
    repo: Path
    base: str
    created_at: datetime
    features: tuple[FeatureState, ...]
    questions: tuple[Question, ...]
    usage: Usage


class Snapshot(Frozen):
    """A worker's files at one moment."""

    tree: str
    pack: bytes = Field(b"", exclude=True)
    """A git pack of what the tree adds to the commit that the worker started from."""
    message: str = ""
    """The worker's last commit message."""
    left_out: str = ""
    """What git said of files that it could not record."""


class LoggedCommand(Frozen):
    """A command that a worker ran."""

    command: str
    """Its `key`."""
    exit_code: int
    tree: str | None = None
    """The worker's files just after it, where that is known."""

    @staticmethod
    def plain(command: str) -> str:
        return " ".join(command.split())

    @classmethod
    def key(cls, command: str) -> str:
        return hashlib.sha256(cls.plain(command).encode(errors="replace")).hexdigest()[:16]


class Outcome(Frozen):
    """How an attempt ended."""

    result: Literal["accepted", "needs-review", "failed", "returned"]
    """After `failed` a fresh attempt may do better; `returned` needs a person."""
    reason: str = ""
    handoff: Handoff | None = None
    verdict: Verdict | None = None


class Attempt(Frozen):
    """All that is needed, beside its steps, to carry on with an attempt in another process."""

    mission: str
    feature: str
    number: int
    start: str
    """The commit that the worker began on."""
    snapshot: Snapshot | None = None
    environment: Environment | None = None
    """Set once the worker has had dependencies of its own installed."""
    window: Window = Window()
    log: tuple[LoggedCommand, ...] = ()
    """The last run of each command."""
    sent_back: int = 0
    verdict: Verdict | None = None
    """On the latest handoff."""
    outcome: Outcome | None = None


def branch_of(mission: str) -> str:
    return f"fleet/{mission}"
