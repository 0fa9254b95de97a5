"""One worker's try at one feature."""

import hashlib
from typing import Literal

from pydantic import Field

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.review import Opinion
from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.domain.step import Reply, Usage, Window
from fleet_rlm.domain.verdict import Verdict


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
    """The command's `key`, a hash of its words."""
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

    result: Literal["accepted", "needs-review", "failed", "returned", "asked", "conflict", "reported", "superseded"]
    """`returned` needs a person's decision and `asked` an answer. `conflict` is what the merge queue makes of
    `accepted`. `superseded` means that the user has since changed what is wanted."""
    reason: str = ""
    handoff: Handoff | None = None
    verdict: Verdict | None = None
    opinion: Opinion | None = None
    """The result of a review, whose outcome is `reported`."""
    limit: str | None = None
    """The field of `Limits` that ended it."""
    is_final: bool = False
    """Whether a failure ends the feature, though it has attempts left."""
    passes_on_files: bool = False
    """Whether the next attempt starts with this one's change."""
    tests: dict[str, int] = Field(default_factory=dict)
    """How many tests of each name the change adds, or takes away."""

    @property
    def failed_in_the_queue(self) -> bool:
        """Whether the merge queue may have sent it back for what its gates showed, and not only for its text."""
        return self.result == "conflict" and self.verdict is not None and self.verdict.verdict != "accepted"


class Attempt(Frozen):
    """All that is needed, beside its steps, to resume an attempt in another process."""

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
    pending: Reply | None = None
    """A reply whose calls have not finished. The snapshot is from before them."""
    replayed: int = 0
    """The last step that was run again because the sandbox went before its files were saved."""
    answers: dict[str, str] = Field(default_factory=dict)
    """A person's answers to the questions of the pending reply."""
    usage: Usage = Usage()
    seconds: float = 0
    sent_back: int = 0
    verdict: Verdict | None = None
    """The verdict on the latest handoff."""
    outcome: Outcome | None = None
