"""beads' issues.jsonl: work items, mixed with the messages, events and workflows of the agents that use it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from pydantic import AwareDatetime

from fleet_rlm.domain.base import FactoryModel, Lines, Prose
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import clip
from fleet_rlm.formats.task_lists import entries
from fleet_rlm.formats.task_lists.entries import Entry, Record, State, TaskList, paragraphs, titled

_NO_WORK = frozenset({
    "message", "event", "gate", "decision", "milestone", "molecule", "convoy", "merge-request", "agent", "role", "rig",
    "slot", "epic",
})  # fmt: skip
_BLOCKING = ("blocks", "waits-for", "conditional-blocks")
_MAX_EPIC = 4_000
MAX_DEPTH = 20
MAX_LINKS = 1_000_000
"""An epic that waits for another makes each of its children wait for each of the other's."""


class _Link(FactoryModel):
    depends_on_id: str
    type: str = "blocks"


class _Comment(FactoryModel):
    text: str = ""


class _Issue(Record):
    id: str
    issue_type: str = "task"
    priority: int = 2
    design: Prose = ""
    labels: Lines = ()
    dependencies: tuple[_Link, ...] = ()
    comments: tuple[_Comment, ...] = ()
    defer_until: AwareDatetime | None = None
    ephemeral: bool = False
    pinned: bool = False
    is_template: bool = False

    @property
    def state(self) -> State:
        is_later = self.defer_until is not None and self.defer_until > datetime.now(UTC)
        return "deferred" if is_later and super().state == "open" else super().state

    def linked(self, *types: str) -> list[str]:
        return [link.depends_on_id for link in self.dependencies if link.type in types]


def read(data: object, name: str) -> TaskList | None:
    if not (isinstance(data, list) and any(isinstance(item, dict) and "issue_type" in item for item in data)):
        return None
    items = [item for item in data if not isinstance(item, dict) or item.get("_type", "issue") == "issue"]
    issues = entries.records(_Issue, items, name)
    tracker = _Tracker(list({issue.id: issue for issue in issues}.values()))
    warnings = []
    if len(tracker.issues) < len(issues):
        warnings.append("some ids are on several lines, as after a merge. The last line of each is read.")
    if others := tracker.left_out():
        warnings.append(
            f"these are no work items, or are epics without any, so they do not run: {entries.listed(others)}."
        )
    found, links = [], 0
    for issue in sorted(tracker.work, key=lambda issue: (issue.state != "completed", issue.priority)):
        found.append(entry := tracker.entry(issue))
        if (links := links + len(entry.needs or ())) > MAX_LINKS:
            raise FleetError(f"{name} has more than the limit of {MAX_LINKS:,} dependencies. Split it.")
    return entries.task_list(found, name, warnings=warnings)


class _Tracker:
    def __init__(self, issues: Sequence[_Issue]) -> None:
        self.issues = {issue.id: issue for issue in issues}
        self._ancestors = {issue.id: list(self._find_ancestors(issue)) for issue in issues}
        self.work = list(filter(self._is_work, issues))
        self._work_ids = {issue.id for issue in self.work}
        self._below: defaultdict[str, list[str]] = defaultdict(list)
        for issue in self.work:
            for ancestor in self._ancestors[issue.id]:
                self._below[ancestor.id].append(issue.id)

    def left_out(self) -> list[str]:
        """Lists the open records that are neither features nor their milestones."""
        unused = (issue for id_, issue in self.issues.items() if id_ not in self._work_ids and not self._below[id_])
        return [issue.id for issue in unused if issue.state == "open" and issue.status != "tombstone"]

    def _is_work(self, issue: _Issue) -> bool:
        """The steps of a template or of an agent's own workflow (a wisp) are typed as tasks, and are no work either."""
        types = {issue.issue_type, *(label.removeprefix("gt:") for label in issue.labels if label.startswith("gt:"))}
        if types & _NO_WORK or issue.pinned or issue.status in ("tombstone", "pinned") or "-wisp-" in issue.id:
            return False
        family = (issue, *self._ancestors[issue.id])
        return not any(one.ephemeral or one.is_template or one.issue_type == "molecule" for one in family)

    def entry(self, issue: _Issue) -> Entry:
        family = [issue, *self._ancestors[issue.id]]
        epic = next((one for one in family[1:] if one.issue_type == "epic"), None)
        needs, state = dict.fromkeys(self._below[issue.id]), issue.state
        for id_ in dict.fromkeys(self._blockers(family)) if state == "open" else ():
            if id_ in self._work_ids or id_ not in self.issues:
                needs[id_] = None
            elif self._below[id_]:
                needs |= dict.fromkeys(self._below[id_])
            elif (blocker := self.issues[id_]).state != "completed" and blocker.issue_type in ("gate", "decision"):
                state = "deferred"
        if state == "open" and any(one.state == "deferred" for one in family):
            state = "deferred"
        context = epic and state == "open" and clip(paragraphs(epic.text, epic.design), _MAX_EPIC)
        description = paragraphs(
            issue.text,
            titled("Design", issue.design),
            titled("Notes", issue.notes),
            titled("Comments", paragraphs(*(comment.text for comment in issue.comments))),
            titled("It is one part of this epic, whose other parts are not yours to build", context or ""),
        )
        needs.pop(issue.id, None)
        return Entry(issue.id, issue, description, state, list(needs), {"milestone": epic and epic.title[:200]})

    def _blockers(self, family: Sequence[_Issue]) -> Iterator[str]:
        """Yields what blocks an issue or its ancestors. A link within the family only says again who contains whom."""
        own = {one.id for one in family}
        for one in family:
            for id_ in one.linked(*_BLOCKING):
                if id_ not in own and all(above.id != one.id for above in self._ancestors.get(id_, ())):
                    yield id_

    def _find_ancestors(self, issue: _Issue) -> Iterator[_Issue]:
        seen = {issue.id}
        while len(seen) <= MAX_DEPTH:
            parents = (id_ for id_ in issue.linked("parent-child") if id_ in self.issues and id_ not in seen)
            if (parent := next(parents, None)) is None:
                return
            seen.add(parent)
            yield (issue := self.issues[parent])
