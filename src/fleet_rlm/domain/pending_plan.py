"""A plan that was made in the web page, and has not been started yet."""

from datetime import datetime

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.step import Usage


class PendingPlan(Frozen):
    """What the user asked for, and how far it has got. It is stored, so a new field needs a default."""

    id: str
    created_at: datetime
    title: str
    """The goal, or the file's name."""
    repo: str
    ref: str = "HEAD"
    context_paths: tuple[str, ...] = ()
    batch_concurrency: int | None = None
    is_ready: bool = False
    error: str | None = None
    problems: tuple[str, ...] = ()
    usage: Usage = Usage()
    mission: str | None = None
    """The mission that it has become."""
    owner: str | None = None
    """The process that is planning or starting it."""
    question: Question | None = None
    """The planner's open question. Whoever answers it clears this, and sets `answer`."""
    answer: str | None = None
