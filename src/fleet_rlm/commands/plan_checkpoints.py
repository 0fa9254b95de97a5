"""Saves the planner's progress in the home after each reply and step, so that the same request can resume it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import Outage
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.plan import Draft
from fleet_rlm.domain.step import Reply, Step, Window
from fleet_rlm.domain.text import count
from fleet_rlm.formats.model import Plan
from fleet_rlm.integrations import folders
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.model.budget import Budget, Spending
from fleet_rlm.runtime.prompts import planner


class _Saved(Frozen):
    steps: tuple[Step, ...] = ()
    window: Window = Window()
    pending: Reply | None = None
    sent_back: int = 0
    draft: Draft | None = None
    spending: Spending = Spending()


def checkpoint_file(app: AppContext, repo: str, commit: str, given: Plan, change: str, staged: Path | None) -> Path:
    """Name the file by all that the planner reads. Limits are left out, so that a higher one resumes the work."""
    digest = hashlib.sha256((ascii((commit, given, app.settings.model)) + change).encode())
    if staged:
        for path in sorted(filter(Path.is_file, staged.rglob("*"))):
            with path.open("rb") as file:
                digest.update(bytes(path.relative_to(staged)) + hashlib.file_digest(file, "sha256").digest())
    return app.home / "planning" / f"{_prefix(repo, change or given.brief)}-{digest.hexdigest()[:24]}.json"


def discard(home: Path, repo: str, goal: str) -> None:
    """Remove the checkpoints of a goal or a change, at whichever commit. `repo` is a URL, or the root of a checkout."""
    for file in home.glob(f"planning/{_prefix(repo, goal)}-*.json"):
        file.unlink(missing_ok=True)


def _prefix(repo: str, goal: str) -> str:
    return hashlib.sha256(ascii((repo, goal)).encode()).hexdigest()[:24]


class PlanCheckpoints(Checkpoints):
    def __init__(self, file: Path, budget: Budget, report: Report) -> None:
        """Load the file, if there is one that can be read, and count its spending in the budget."""
        saved = _Saved()
        with suppress(OSError, ValidationError):
            saved = _Saved.model_validate_json(file.read_bytes())
            done = count(len(saved.steps), "step")
            report(Note(text=f"Planning goes on after {done} of an earlier run. To start afresh, delete {file}."))
        super().__init__(saved.steps, saved.window, saved.pending, saved.sent_back, planner.RESUMED)
        self._file, self._budget, self.draft = file, budget, saved.draft
        """The draft is the last plan that was submitted, with the problems that its checks found."""
        budget.totals = saved.spending

    def after_reply(self, step: int, reply: Reply) -> None:
        self.pending, self.notice = reply, ""  # If this step pauses for a question, it goes on in the same sandbox.
        self._save()

    def after_step(self, steps: Sequence[Step], window: Window, *, is_last: bool) -> None:
        if not is_last:  # An accepted `submit` stays pending, so that a resumed run only checks it again.
            self.steps, self.window, self.pending = steps, window, None
            self._save()

    def _save(self) -> None:
        saved = _Saved(
            steps=tuple(self.steps),
            window=self.window,
            pending=self.pending,
            sent_back=self.sent_back,
            draft=self.draft,
            spending=self._budget.totals,
        )
        try:
            folders.replace(self._file, saved.model_dump_json().encode(), 0o600)
        except OSError as error:
            raise Outage(f"Cannot write {self._file}: {error.strerror}. Check the disk that holds it.") from None
