"""The files of a refactoring project. People edit them, so unknown fields are kept."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.verdict import Finding

FORMAT = 1
Ruling = Literal["PASS", "FAIL", "PARTIAL"]
Classification = Literal["dead", "support", "core", "unknown"]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
Number = Annotated[float, Field(allow_inf_nan=False)]
Metrics = dict[str, Number | None]
"""None is a value that was no finite number."""


def _known(version: int) -> int:
    if version > FORMAT:
        raise ValueError("is that of a later fleet-rlm; upgrade")
    return version


class Record(Frozen):
    model_config = ConfigDict(extra="allow")


class File(Record):
    format: Annotated[int, AfterValidator(_known)] = FORMAT


class Tolerance(Record):
    """A value passes if it is within either."""

    percent: Number = Field(0, ge=0)
    absolute: Number = Field(0, ge=0)


class Config(File):
    benchmark: str = Field(pattern=r"\S")
    mini: str | None = None
    smoke: str | None = None
    train: str | None = None
    train_steps: int | None = Field(None, ge=1)
    full_train_steps: int | None = Field(None, ge=1)
    context: tuple[str, ...] = ()
    tolerance: Tolerance = Tolerance(percent=0.5, absolute=0.3)
    train_tolerance: Tolerance = Tolerance(percent=1)
    metric_tolerances: dict[str, Tolerance] = Field(default_factory=dict)
    tensor_tolerance: Number = Field(1e-5, ge=0)
    slowdown_percent: Number = Field(10, ge=0)
    quick_seconds: Number = Field(300, ge=0)
    """A benchmark that took no longer runs after every round."""
    timeout: Number = Field(86_400, gt=0, le=2_000_000)
    model_files: tuple[str, ...] = ()
    """Patterns for files that define a model, beside those that are recognised."""


class Module(Record):
    classification: Classification
    reason: str = ""
    phase: Literal[1, 2] = 1
    priority: int = 3
    status: Literal["pending", "deleted", "refactored", "failed", "kept"] = "pending"
    lines: int = 0
    findings: tuple[str, ...] = ()
    discovered_after_round: int | None = None


class Size(Record):
    files: int
    lines: int


class Origin(Record):
    path: str
    commit: Commit


class Paper(Record):
    benchmarks: dict[str, Number] = Field(min_length=1)
    source: Literal["user", "measured"] = "user"
    seconds: Number | None = None


class Analysis(Record):
    entry_points: tuple[str, ...] = Field(min_length=1)
    train_entry_points: tuple[str, ...] = ()
    loaded: tuple[str, ...] = ()
    """What the benchmark imported on the original code, though no import statement leads to it."""
    vouched: tuple[str, ...] = ()
    """Files whose computed imports, the user says, load nothing of the project."""
    total_files: int
    total_lines: int
    duplicate_groups: tuple[tuple[str, ...], ...] = ()
    unused_definitions: tuple[str, ...] = ()
    cycles: tuple[tuple[str, ...], ...] = ()
    dangling: tuple[str, ...] = ()


class RoundEntry(Record):
    round: int
    run_id: str
    targets: tuple[str, ...]
    status: Literal["pending", "pass", "failed"]


class RefactorPlan(File):
    repo: Origin
    paper: Paper
    analysis: Analysis
    phases: dict[Literal["1", "2"], Literal["pending", "active", "completed"]]
    modules: dict[str, Module] = Field(min_length=1)
    rounds: tuple[RoundEntry, ...] = ()


class Frame(Record):
    run_id: str
    step: str


class History(File):
    stack: tuple[Frame, ...] = ()
    history: tuple[dict[str, Any], ...] = ()


class ProjectFile(File):
    name: str = ""
    stages: dict[str, dict[str, Any]] = Field(default_factory=dict)


class Forward(Frozen):
    """One call of a PyTorch model."""

    graph: tuple[str, ...]
    parameters: tuple[str, ...]
    tensors: tuple[tuple[Number | None, ...], ...]
    seconds: Number | None = None


class Launch(File):
    """One command on one commit. Its folder has the patch from the original, and its output."""

    commit: Commit
    command: str
    probe: Literal["", "imports", "forwards"] = ""
    exit_code: int | None = None
    """None until it has ended."""
    problem: str = ""
    seconds: Number = 0
    metrics: Metrics = Field(default_factory=dict)
    loaded: tuple[str, ...] = ()
    forwards: tuple[Forward, ...] = ()


class Delta(Record):
    name: str
    value: Number | None
    target: Number | None
    allowed: Number
    ok: bool


class Tier(Record):
    tier: int
    result: Ruling | Literal["skipped"]
    notes: tuple[str, ...] = ()
    launches: tuple[str, ...] = ()
    """The folders of its launches, relative to the stage's."""
    deltas: tuple[Delta, ...] = ()


class Planned(Record):
    kind: Classification | Literal["manual"]
    phase: Literal[1, 2]
    targets: tuple[str, ...]
    consented: tuple[str, ...] = ()
    before: Commit


class Edited(Record):
    summary: str
    commit: Commit | None = None
    gave_up: bool = False
    files_changed: tuple[str, ...] = ()
    files_deleted: tuple[str, ...] = ()
    files_added: tuple[str, ...] = ()
    auto_cleanup: tuple[str, ...] = ()


class Verified(Record):
    commit: Commit
    verdict: Ruling
    tiers: tuple[Tier, ...] = ()


class Compared(Record):
    passed: bool = Field(alias="pass")
    phase: int
    deltas: tuple[Delta, ...]
    training_steps: int | None = None
    baseline_run_id: str | None = None


class Settled(Record):
    action: Literal["commit", "accept", "revert", "none"]
    commit_hash: Commit


class Steps(Record):
    """Each is None until it is done."""

    plan_round: Planned
    refactor: Edited | None = None
    verify: Verified | None = None
    compare: Compared | None = None
    commit_or_revert: Settled | None = None
    finalize: Size | None = None
    ad_hoc: tuple[Verified, ...] = ()
    """Earlier verifications, after which a person investigated."""


class Run(File):
    run_id: str = Field(pattern=r"^round-\d+$")
    round: int
    status: Literal["pending", "running", "completed", "failed"] = "pending"
    steps: Steps
    metrics: Metrics = Field(default_factory=dict)
    error: str | None = None
    started: Number
    duration: Number | None = None
    origin: tuple[str, str, int] | None = None
    """The mission, the feature and the attempt that it is."""

    @property
    def fate(self) -> str:
        if self.steps.refactor and self.steps.refactor.gave_up:
            return "given up"
        fates = {"commit": "kept", "accept": "accepted with regressions", "revert": "reverted", "none": "unchanged"}
        return fates[self.steps.commit_or_revert.action] if self.steps.commit_or_revert else "unfinished"


class Choice(Question):
    """A question with an answer that is safe."""

    # A round belongs to no mission, so these are left out of its JSON.
    id: str = Field(default="1", exclude=True)
    feature: str = Field(default="the round", exclude=True)
    kind: Literal["decision"] = Field(default="decision", exclude=True)
    findings: tuple[Finding, ...] = Field(default=(), exclude=True)
    diff: str = Field(default="", exclude=True)

    flag: str
    """How to answer it without a terminal."""
    safe: str
    options: tuple[str, ...] = ()
    """Empty if any text will do."""


class ProjectState(Frozen):
    """Where a project is."""

    project: str
    status: Literal["ready", "passed", "failed", "waiting", "done"]
    original: Size
    current: Size
    phase: int
    rounds: int
    modules: dict[str, dict[str, int]]
    """How many modules there are, by class and by status."""
    targets: dict[str, Number]
    run: Run | None = None
    question: Choice | None = None
