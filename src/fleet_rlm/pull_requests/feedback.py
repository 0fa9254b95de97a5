"""Turns comments, reviews and failing checks into answers, messages and follow-up features.

Each is acted on and listed as handled in one transaction, so none is lost or acted on twice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import FleetError, UnavailableError
from fleet_rlm.domain.events import Note, Notify
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.text import one_line
from fleet_rlm.formats.model import Plan
from fleet_rlm.integrations.forges.forge import Forge
from fleet_rlm.integrations.forges.models import Comment, LineComment, Review
from fleet_rlm.orchestrator import amendments, controls, schedule
from fleet_rlm.orchestrator.start.issues import MARKER
from fleet_rlm.pull_requests import texts
from fleet_rlm.pull_requests.thread import Thread
from fleet_rlm.runtime.prompts import forge as prompts

MAX_CHECK_FOLLOW_UPS = 3
Action = Callable[[MissionTransaction], str]
"""Changes a mission, and says what it did."""


def mark_handled(tx: MissionTransaction, *keys: str) -> None:
    tx.update(watch=tx.state.watch.replace(handled=(*tx.state.watch.handled, *keys)))


@dataclass(frozen=True)
class Feedback:
    app: AppContext
    store: Store
    mission: str
    forge: Forge
    notify: Notify

    def read_comments(self, thread: Thread, *, after: int = 0, answers_only: bool = False) -> None:
        handled = self._handled()
        for comment in thread.comments:
            if comment.id <= after or (key := f"comment-{comment.id}") in handled or comment.body.startswith(MARKER):
                continue
            if not self.forge.can_write(comment.user):
                self._apply(thread, [key], comment.html_url, partial(_ignore, comment))
                continue
            with self.store.read(self.mission) as tx:
                open_ids = [question.id for question in schedule.open_questions(tx)]
            posted = {id_: thread.find(f"question-{id_}") for id_ in open_ids}
            if question := next((id_ for id_, ours in posted.items() if ours and ours.id < comment.id), None):
                action: Action = partial(_answer, comment, question)
            else:
                action = (lambda _: "") if answers_only else partial(self._instruct, key, comment)
            self._apply(thread, [key], comment.html_url, action)

    def read_reviews(self, thread: Thread) -> None:
        """Make one follow-up of what is new in each review. The text of an approval asks for nothing."""
        reviews = [review for review in self.forge.reviews(thread.number) if review.is_active]
        lines, handled = self.forge.line_comments(thread.number, reviews), self._handled()
        for review in reviews:
            parts: dict[str, Review | LineComment] = {
                f"line-{line.id}": line for line in lines if line.review == review.id
            }
            if review.body.strip() and review.state != "APPROVED":
                parts = {f"review-{review.id}": review, **parts}
            new = {key: part for key, part in parts.items() if key not in handled}
            trusted = {key: part for key, part in new.items() if self.forge.can_write(part.user)}
            for key in new.keys() - trusted.keys():
                self._apply(thread, [key], new[key].html_url, partial(_ignore, new[key]))
            if trusted:
                key, first = next(iter(trusted.items()))
                description = prompts.feedback(map(_quoted, trusted.values()))
                self._apply(thread, list(trusted), first.html_url, partial(self._add, key, description, first.html_url))

    def read_checks(self, thread: Thread, commit: str) -> None:
        """Make one follow-up of the checks that fail on a commit, up to a limit for the mission."""
        handled = self._handled()
        if (key := f"checks-{commit[:10]}") in handled or not (failed := self.forge.failed_checks(commit)):
            return
        if sum(old.startswith("checks-") for old in handled) >= MAX_CHECK_FOLLOW_UPS:
            thread.post("checks", texts.checks_still_fail(MAX_CHECK_FOLLOW_UPS))
            self._apply(thread, [key], "", lambda _: "Checks still fail, and no follow-up is left for them.")
        else:
            description = prompts.failed_checks((check.name, check.output) for check in failed)
            self._apply(thread, [key], "", partial(self._add, key, description, ""))

    def _instruct(self, key: str, comment: Comment, tx: MissionTransaction) -> str:
        """Steer the work that is under way, try failed work again, or add to work that is done."""
        if not tx.state.pull_request:
            rows = [row for row in tx.rows() if not (row.review_spec or row.sync or row.id in tx.state.landing)]
            if unfinished := [row.id for row in rows if row.phase != "closed"]:
                # A message to one feature also calls back a change that is on its way to land.
                controls.steer(tx, _quoted(comment), unfinished[0] if len(unfinished) == 1 else None)
                return f"Passed on the comment {comment.html_url} to the workers."
            if failed := [row.id for row in rows if row.state.status == "failed"]:
                for feature in failed:
                    controls.retry(tx, feature, _quoted(comment))
                return f"Trying again, with the comment {comment.html_url}."
        return self._add(key, prompts.feedback([_quoted(comment)]), comment.html_url, tx)

    def _add(self, feature: str, description: str, cause: str, tx: MissionTransaction) -> str:
        spec = Feature(id=feature, description=description, kind="any")  # A rename, say, has no test that fails.
        amendments.amend(tx, self.app, Plan((spec,)), False)
        tx.update(watch=tx.state.watch.replace(follow_ups=tx.state.watch.follow_ups | {feature: cause}))
        return f"Added the follow-up {feature} for {cause or 'the failing checks'}."

    def _apply(self, thread: Thread, keys: Sequence[str], url: str, action: Action) -> None:
        """Act on a comment. If the mission refuses it, reply with the reason."""
        try:
            with self.store.edit(self.mission) as tx:
                if keys[0] in tx.state.watch.handled:
                    return
                if done := action(tx):
                    tx.log(None, Note(text=done))
                mark_handled(tx, *keys)
        except UnavailableError:
            raise
        except FleetError as error:
            done = f"Could not act on {url or keys[0]}: {error}"
            thread.post(f"refused-{keys[0]}", texts.refused(url, str(error).replace(str(self.app.home), "HOME")))
            with self.store.edit(self.mission) as tx:
                mark_handled(tx, *keys)
        if done:
            self.notify(done)

    def _handled(self) -> set[str]:
        with self.store.read(self.mission) as tx:
            return set(tx.state.watch.handled)


def _ignore(comment: Comment | Review, tx: MissionTransaction) -> str:
    return f"Ignored {comment.html_url}, since {one_line(comment.user.login, 100) or 'its author'} has no write access."


def _answer(comment: Comment, question: str, tx: MissionTransaction) -> str:
    """A reply may start by quoting the question, which is no part of the answer."""
    lines = comment.body.strip().split("\n")
    start = next((number for number, line in enumerate(lines) if not line.startswith(">")), 0)
    controls.answer(tx, "\n".join(lines[start:]), question)
    return f"Question {question} was answered in {comment.html_url}."


def _quoted(comment: Comment | Review) -> str:
    place = (comment.path, comment.diff_hunk) if isinstance(comment, LineComment) else ()
    return prompts.said(comment.user.login, comment.body, *place)
