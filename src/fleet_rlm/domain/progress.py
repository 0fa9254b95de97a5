"""The orchestrator's own bookkeeping. Users see only a `Mission`, which is made from it."""

from typing import Literal

from pydantic import Field

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.forge import PullRequest, WatchState
from fleet_rlm.domain.mission import FeatureState, MissionStatus, Question
from fleet_rlm.domain.review import Item, Opinion, ReviewSpec
from fleet_rlm.domain.step import Usage

Phase = Literal["queued", "held", "ended", "landing", "asking", "closed"]
"""Who acts next, in that order: any worker, one worker, the coordinator, the merge queue, a person, or nobody."""
IDLE, DUE, AT_WORK = range(3)
"""A row's `attention`. A group is reviewed when the highest among its rows is `DUE`."""


class Links(Frozen):
    depends_on: tuple[str, ...] = ()
    dependants: tuple[str, ...] = ()


class LandedAcceptance(Frozen):
    """The `acceptance` commands of a landed feature, which every later change must keep passing."""

    feature: str
    commit: str
    commands: tuple[str, ...]


class Sync(Frozen):
    """How far the branch's changes have been carried over to a new base. The branch moves only once all are."""

    onto: str
    name: str
    """What the user calls the new base."""
    merges: bool
    """Whether it merges. Otherwise it rebases."""
    tip: str
    """The new base, with the changes so far."""
    commits: dict[str, str | None] = Field(default_factory=dict)
    """The new commit of each rebased feature, or None where the new base has its change already."""
    conflict: Attempt | None = None
    """The change that a worker must carry over, in the form of an attempt that the merge queue has sent back."""
    until: str | None = None
    """The commit of the branch with which that change ends."""
    acceptance: tuple[LandedAcceptance, ...] = ()
    """The commands of other features that the worker's result must pass."""


class FeatureRow(Frozen):
    """The stored progress of one feature or review."""

    state: FeatureState
    position: int
    rank: int = 0
    """The length of the longest chain of features that it starts."""
    needs: int = 0
    """How many of its dependencies have yet to land."""
    phase: Phase = "queued"
    owner: str | None = Field(default=None, alias="holder")
    """The process that works on it."""
    fencing_token: int = Field(default=0, alias="turn")
    """Rises with each lease, and so fences out every earlier owner."""
    failures: int = 0
    conflicts: int = 0
    limit: str | None = None
    """The field of `Limits` that it failed on."""
    guidance: tuple[str, ...] = ()
    """An arbiter's objections, for all its later workers. In a mission from before decisions, the user's words too."""
    question: Question | None = None
    sources: tuple[str, ...] = ()
    """The features that it fixes, replaces or carries over. What the user said about them holds for it too."""
    is_follow_up: bool = False
    """Whether the user added it after the start. Its workers are told of all that has landed."""
    sync: Sync | None = None
    """Set if the row is a `sync`. It is scheduled as a feature is, and needs a worker only for a conflict."""

    milestone: str = ""
    review_spec: ReviewSpec | None = Field(default=None, alias="mandate")
    """Set if the row is a review. A review is scheduled, stored and resumed as a feature is."""
    opinion: Opinion | None = None
    added: tuple[str, ...] = ()
    """The features that this review has added."""
    fixes: dict[str, str] = Field(default_factory=dict)
    """The fix that it has added for each feature at fault. The key of the product as a whole is empty."""
    built: tuple[str, ...] = ()
    """The items for which it has added features."""
    replaced_by: tuple[str, ...] = ()
    withheld: Question | None = None
    """A question about its verdict that is held back from the user, unless the arbiter fails to settle it."""
    generation: int = 0
    """0 for a feature of the plan, 1 for its fix, 2 for the fix of that."""
    handled: bool = False
    """Whether a landed feature has gone to review, or a review's result has been acted on."""
    triaged: int = 0
    """The last attempt whose handoff has gone to a steward."""
    noticed: tuple[str, ...] = ()
    """The issues that the handoffs of all its attempts have discovered."""
    raised: int = 0
    """How many of them have gone to a steward."""

    @property
    def id(self) -> str:
        return self.state.id

    @property
    def needs_a_worker(self) -> bool:
        return not self.sync or bool(self.sync.conflict)

    @property
    def is_shown_as_a_feature(self) -> bool:
        """A sync is listed among the features until it is over, so that it can be watched, retried and skipped."""
        return not self.review_spec and not (self.sync and self.state.status in ("completed", "cancelled"))

    @property
    def group(self) -> str:
        """The rows of a group are reviewed together, once none is at work. An arbiter waits for no other row."""
        is_arbiter = self.review_spec and self.review_spec.role == "arbiter"
        return f"arbiter {self.id}" if is_arbiter else f"milestone {self.milestone}"

    @property
    def untriaged_items(self) -> list[Item]:
        """What a closed feature left open, and no steward has seen: issues, work left undone, or its failure."""
        state, handoff = self.state, self.state.handoff
        if self.phase != "closed":
            return []
        items = [
            Item(id=f"{self.id}/issue-{number}", feature=self.id, text=text, kind="issue")
            for number, text in enumerate(self.noticed[self.raised :], self.raised + 1)
        ]
        if handoff is None or self.sync or self.triaged == state.attempts or state.status == "cancelled":
            return items
        if state.commit and (undone := handoff.what_was_left_undone).strip():
            items.append(Item(id=f"{self.id}/undone", feature=self.id, text=undone, kind="undone"))
        if handoff.success_state != "success":
            items.append(Item(id=f"{self.id}/failure", feature=self.id, text=state.reason or "", kind="failure"))
        return items

    @property
    def attention(self) -> int:
        """Whether the row holds up its group's review (`AT_WORK`), calls for one (`DUE`), or does neither."""
        if self.phase != "closed":
            return IDLE if self.state.status == "blocked" else AT_WORK
        return DUE if self.untriaged_items or (not self.handled and (self.review_spec or self.state.commit)) else IDLE


class MissionState(Frozen):
    """The stored progress of a mission."""

    status: MissionStatus = "running"
    reason: str | None = None
    runner: str | None = None
    """The process that coordinates it. No other lands anything."""
    halted: bool = False
    """It waits because something failed, such as the model, and would most likely fail again."""
    tip: str
    landing: dict[str, str] = Field(default_factory=dict)
    """The commits of a move that is decided, by feature and in order. The branch may or may not have made it."""
    shared: str | None = None
    """The commit that the bundles lead to."""
    bundles: int = 0
    usage: Usage = Usage()
    largest: Usage = Usage()
    """The highest usage of a single model call so far."""
    steps: int = 0
    seconds: float = 0
    pushed: bool = False
    """Whether we have begun to push the branch. Its commits are never rewritten after that."""
    other_tips: tuple[str, ...] = ()
    """Commits off the branch that attempts need: a sync's tip, and the branch as it was before each rebase."""
    shared_tips: tuple[str, ...] = ()
    """Those of them that the bundles hold."""
    questions: int = 0
    decisions: int = 0
    reviews: int = 0
    added: int = 0
    """How many features were not in the plan."""
    accepted_unrunnable: tuple[str, ...] = ()
    """The tests that cannot run, and that a person has accepted for the rest of the mission."""
    acceptance: tuple[LandedAcceptance, ...] = ()
    pull_request: PullRequest | None = None
    """The pull request, as it was last published."""
    watch: WatchState = WatchState()
    hold_until: float = 0
    """The provider has asked for no calls before this time, which is by the database's clock."""

    @property
    def next_to_share(self) -> str | None:
        """A commit that other machines need, and that the bundles lack."""
        if self.shared != self.tip:
            return self.tip
        return next((tip for tip in self.other_tips if tip not in self.shared_tips), None)
