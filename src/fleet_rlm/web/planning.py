"""A planner at work in the background, whose questions a page answers."""

import threading
from collections.abc import Callable

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.mission import Question
from fleet_rlm.serving.jobs import Jobs


class Planning:
    def __init__(self, jobs: Jobs, work: Callable[..., Frozen]) -> None:
        """`work` takes the hooks of `Fleet.plan`."""
        self.question: Question | None = None
        self._answer: str | None = None
        self._answered = threading.Event()
        self.job = jobs.start(lambda report, stop: work(on_progress=report, on_question=self._ask, stop=stop))

    def answer(self, question: str, text: str) -> bool:
        """False if that question is not open."""
        if not (self.question and self.question.id == question):
            return False
        self.question, self._answer = None, text
        self._answered.set()
        return True

    def _ask(self, question: Question, is_open: Callable[[], bool]) -> str | None:
        self._answered.clear()
        self._answer, self.question = None, question
        while is_open() and not self._answered.wait(0.1):
            pass
        self.question = None
        return self._answer
