"""Polls the forge for one watched mission: reads what is new on the forge, and does what is due.

Every step asks the database and the forge whether it has been done, so a poll can be cut short anywhere.
"""

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note, Notify
from fleet_rlm.domain.mission import FINISHED, branch_of
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.store import Store
from fleet_rlm.integrations.forges.addresses import IssueAddress
from fleet_rlm.integrations.forges.forge import Forge
from fleet_rlm.integrations.forges.http import RateLimitError
from fleet_rlm.integrations.forges.models import Pull
from fleet_rlm.orchestrator import base_branch, controls
from fleet_rlm.orchestrator.views import status
from fleet_rlm.pull_requests import texts
from fleet_rlm.pull_requests.feedback import Feedback, mark_handled
from fleet_rlm.pull_requests.publishing import Publisher
from fleet_rlm.pull_requests.thread import Thread
from fleet_rlm.workspace.repository import Repository


class WatchedMission:
    def __init__(self, app: AppContext, store: Store, forge: Forge, mission: str, notify: Notify) -> None:
        self._app, self._store, self._forge, self._id, self._notify = app, store, forge, mission, notify
        self._reload()
        assert self._config.issue and self._config.watch
        self._origin, self._repository = self._config.watch, Repository(self._config.repo)
        self._issue = self._thread = Thread(forge, IssueAddress.parse(self._config.issue).number, mission)
        self._publisher = Publisher(store, mission, forge, app.remote_of(self._config))
        self._feedback = Feedback(app, store, mission, forge, notify)

    def poll(self) -> None:
        self._post(self._issue, "started", texts.started(self._mission, self._origin.label))
        if pull := self._publisher.find() if self._state.pushed else None:
            self._thread = Thread(self._forge, pull.number, self._id)
        if pull and pull.merged_at:
            return self._end(f"{pull.html_url} has been merged", is_posted=self._mission.status not in FINISHED)
        if reason := self._why_to_stop(pull):
            return self._end(reason)
        self._feedback.read_comments(self._issue, after=self._origin.last_comment, answers_only=bool(pull))
        self._reload()
        try:
            if not self._is_running:
                self._give_up_failed_follow_ups()
                if (pull or self._mission.status in FINISHED) and self._has_landed:
                    self._publish(pull)
        except RateLimitError:
            raise
        except FleetError:  # A comment may be what mends a push that is refused.
            self._exchange_comments(pull)
            raise
        return self._exchange_comments(pull)

    def _exchange_comments(self, pull: Pull | None) -> None:
        if pull and not self._state.watch.ended:
            self._feedback.read_comments(self._thread)
            self._feedback.read_reviews(self._thread)
        self._reload()
        if not self._state.watch.ended:
            self._ask_or_report_failure()

    def report_pause(self) -> None:
        self._reload()
        if self._mission.status == "waiting" and (self._mission.spent_budgets or not self._mission.questions):
            self._post(self._thread, f"paused-{self._state.steps}", texts.paused(self._mission), self._mission.reason)

    def _why_to_stop(self, pull: Pull | None) -> str | None:
        if pull and pull.state == "closed":
            return "the pull request has been closed"
        if self._mission.status == "cancelled":
            return "its mission has been cancelled"
        for event in self._forge.events(self._issue.number):
            is_stop = event.kind == "closed" or (event.kind == "unlabeled" and event.is_about(self._origin.label))
            if is_stop and event.id > self._origin.event and self._forge.can_write(event.user):
                return "the issue has been closed" if event.kind == "closed" else "the label has been removed"
        return None

    def _end(self, reason: str, *, is_posted: bool = True) -> None:
        if is_posted:
            self._thread.post("stopped", texts.stopped(reason))
        with self._store.edit(self._id) as tx:
            if tx.state.status not in FINISHED:
                controls.cancel(tx)
            tx.log(None, Note(text=(note := f"No longer watched, since {reason}.")))
            tx.update(watch=tx.state.watch.replace(ended=True))
        self._notify(note)
        self._reload()

    def _give_up_failed_follow_ups(self) -> None:
        """Reply to a follow-up or a sync that failed, and skip it, so that it holds up nothing after it."""
        for row in self._rows:
            if row.state.status == "failed" and (row.sync or row.id in self._state.watch.follow_ups):
                self._reply(row)
                with self._store.edit(self._id) as tx:
                    if (current := tx.row(row.id)).state.status == "failed":
                        controls.give_up(tx, current, row.state.reason or "It has failed.")
        self._reload()

    def _publish(self, pull: Pull | None) -> None:
        """Push what has landed, unless someone else's commits must be taken in first. Then see to base and checks."""
        branch, base = branch_of(self._id), pull.base if pull else self._config.base_branch or ""
        tips, pushed = self._publisher.remote.tips(self._repository, branch, base), self._state.watch.pushed
        if (theirs := tips.get(branch)) and pushed and not self._repository.contains(theirs, pushed):
            return self._end("someone has rewritten its branch")
        if theirs and not self._repository.contains(self._state.tip, theirs):
            return self._sync(theirs, f"origin/{branch}")
        if pull and not theirs:
            return self._end("its branch has been deleted")
        published = self._publisher.publish(pull or self._publisher.find())
        if published.commit != pushed:
            with self._store.edit(self._id) as tx:
                tx.update(watch=tx.state.watch.replace(pushed=published.commit))
            self._notify(f"{published.url} is at {published.commit[:12]}.")
        self._post(self._issue, "opened", texts.opened(published.url))
        if not pull:
            self._thread = Thread(self._forge, published.number, self._id)
        for row in self._rows:
            if row.state.commit and row.id in self._state.watch.follow_ups:
                self._reply(row)
        # A base that has the branch already has just merged it, which the forge will say at the next poll.
        contains = self._repository.contains
        if base in tips and not (contains(published.commit, tips[base]) or contains(tips[base], published.commit)):
            self._sync(tips[base], base)
        if self._mission.status in FINISHED:
            self._feedback.read_checks(self._thread, published.commit)
        return None

    def _sync(self, commit: str, name: str) -> None:
        """Add a sync, once for each commit."""
        with self._store.edit(self._id) as tx:
            if (key := f"sync-{commit[:12]}") in tx.state.watch.handled or tx.state.status not in FINISHED:
                return
            base_branch.begin_sync(tx, commit, name)
            mark_handled(tx, key)
        self._notify(f"Taking in {name}, at {commit[:12]}.")
        self._reload()

    def _reply(self, row: FeatureRow) -> None:
        cause = self._state.watch.follow_ups.get(row.id, "")
        text = texts.sync_failed(row.state) if row.sync else texts.followed_up(row.state, cause)
        self._post(self._thread, f"reply-{row.id}", text)

    def _ask_or_report_failure(self) -> None:
        """Ask one question at a time, so that it is clear which one a comment answers."""
        for question in self._mission.questions[:1]:
            key = f"question-{question.id}"
            if not self._issue.find(key) and self._thread.post(key, texts.question(question)):
                self._notify(f"Asked question {question.id}, about {question.feature}.")
        failed = [state for state in self._mission.features if state.status == "failed"]
        if self._mission.status == "failed" and not self._has_landed:  # Otherwise the pull request's report says it.
            self._post(self._issue, f"failed-{self._state.steps}", texts.failed(failed), "It has failed.")

    def _post(self, thread: Thread, key: str, text: str, note: str | None = None) -> None:
        """Post a comment once. It is listed as handled too, so that it stays away if someone deletes it."""
        if key not in self._state.watch.handled:
            thread.post(key, text)
            with self._store.edit(self._id) as tx:
                mark_handled(tx, key)
            if note:
                self._notify(note)

    def _reload(self) -> None:
        with self._store.read(self._id) as tx:
            self._mission, self._rows, self._is_running = status.view(tx), tx.rows(), status.is_running(tx)
            self._config, self._state = tx.config, tx.state
        self._has_landed = any(state.commit for state in self._mission.features)
