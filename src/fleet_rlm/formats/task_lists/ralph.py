"""Ralph's prd.json: stories that are built one by one, in the order of their priority, until each `passes`."""

import math
import re

from pydantic import AliasChoices, Field

from fleet_rlm.formats.features import DONE_FLAGS
from fleet_rlm.formats.source import squeezed
from fleet_rlm.formats.task_lists import entries
from fleet_rlm.formats.task_lists.entries import Entry, Ids, Record, TaskList, paragraphs, titled

_ABOUT = ("project", "projectname", "name", "title", "description", "projectdescription")
_RANKS = {"critical": 0, "high": 1, "medium": 2, "low": 3}


class _Story(Record):
    passes: bool = Field(False, validation_alias=AliasChoices(*DONE_FLAGS))
    priority: str = ""
    dependencies: Ids | None = Field(None, validation_alias=AliasChoices("dependsOn", "dependencies", "depends_on"))

    @property
    def rank(self) -> float:
        number = re.search(r"-?\d{1,9}(?:\.\d{1,9})?", self.priority)
        return float(number[0]) if number else _RANKS.get(self.priority.lower(), math.inf)


def read(data: object, name: str) -> TaskList | None:
    top = {squeezed(key): value for key, value in data.items()} if isinstance(data, dict) else {"features": data}
    if (items := _stories(top)) is None:
        return None
    numbered = enumerate(entries.records(_Story, items, name), 1)
    found = [_entry(story, position) for position, story in sorted(numbered, key=lambda pair: pair[1].rank)]
    brief = paragraphs(*(text for text in map(top.get, _ABOUT) if isinstance(text, str)))
    return entries.task_list(found, name, brief)


def _stories(top: dict[str, object]) -> list[object] | None:
    """Finds the stories. Ralph's many copies give the list other names, and are known by their flag."""
    for key in ("features",) if "features" in top else ("userstories", "stories", "tasks"):
        if isinstance(items := top.get(key), list):
            fields = {name for item in items if isinstance(item, dict) for name in item}
            is_ours = key == "features" and "id" in fields
            is_taskmasters = key == "tasks" and "subtasks" in fields
            if key == "userstories" or (fields.intersection(DONE_FLAGS) and not (is_ours or is_taskmasters)):
                return items
    return None


def _entry(story: _Story, position: int) -> Entry:
    return Entry(
        entries.feature_id(story.id or str(position)),
        story,
        paragraphs(story.text, titled("Notes", story.notes)),
        "completed" if story.passes else story.state,
        None if story.dependencies is None else list(map(entries.feature_id, story.dependencies)),
        entries.other_fields(story),
    )
