"""Decides whether a labelled issue starts a mission."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fleet_rlm.domain.events import Notify
from fleet_rlm.domain.forge import WatchOrigin
from fleet_rlm.integrations.forges.addresses import IssueAddress
from fleet_rlm.integrations.forges.forge import Forge
from fleet_rlm.integrations.forges.models import Issue, IssueEvent
from fleet_rlm.orchestrator.start import issues
from fleet_rlm.orchestrator.start.request import MissionRequest
from fleet_rlm.pull_requests import texts
from fleet_rlm.pull_requests.thread import Thread


class Start(NamedTuple):
    mission: str
    request: MissionRequest


@dataclass(frozen=True)
class Intake:
    forge: Forge
    label: str
    template: MissionRequest
    notify: Notify

    def consider(self, number: int) -> Start | None:
        """Each time that the label is added leads to one mission or to one refusal, and the issue says which.

        The text is read before the history, so that any change to what was read is in that history.
        """
        issue, events = self.forge.issue(number), self.forge.events(number)
        changes = [event for event in events if event.kind in ("labeled", "unlabeled") and event.is_about(self.label)]
        if not changes or (labelled := changes[-1]).kind != "labeled":
            return None
        url = IssueAddress(self.forge.address, number).url
        mission = f"issue-{number}-{hashlib.sha256(f'{url.lower()} {labelled.id}'.encode()).hexdigest()[:6]}"
        thread = Thread(self.forge, number, mission)
        if thread.find("started") or thread.find("refused"):
            return None
        if refusal := self._refusal(issue, labelled, events):
            thread.post("refused", refusal)
            self.notify(f"{url}: {refusal}")
            return None
        last = max((comment.id for comment in thread.comments), default=0)
        plan = issues.plan_of(self.forge, issue, thread.comments, labelled.created_at)
        origin = WatchOrigin(label=self.label, event=labelled.id, last_comment=last)
        return Start(mission, replace(self.template, plan=plan, issue=url, watch=origin))

    def _refusal(self, issue: Issue, labelled: IssueEvent, events: Sequence[IssueEvent]) -> str | None:
        """The label approves the text as it was then. An author without write access could have changed it since."""
        if not self.forge.can_write(labelled.user):
            return texts.not_a_writer(self.label)
        renamers = [event.user for event in events if event.kind == "renamed" and event.id > labelled.id]
        is_edited = not self.forge.can_write(issue.user) and self.forge.may_be_edited_since(issue, labelled.created_at)
        return texts.changed_since(self.label) if is_edited or not all(map(self.forge.can_write, renamers)) else None
