"""What the task lists of other tools have in common, and how their entries become features."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, ValidationError

from fleet_rlm.domain.base import FactoryModel, Lines, Prose, explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import MAX_FEATURES, Feature
from fleet_rlm.formats.source import squeezed

State = Literal["open", "completed", "cancelled", "deferred"]
_STATES: dict[str, State] = {
    **dict.fromkeys(("done", "completed", "complete", "closed"), "completed"),
    **dict.fromkeys(("cancelled", "canceled", "superseded", "skipped"), "cancelled"),
    "deferred": "deferred",
}
_OPEN = ("", "pending", "open", "todo", "inprogress", "review", "blocked", "hooked")
_TAKEN = ("skillname", "preconditions", "expectedbehavior", "verificationsteps", "maychangetests", "offlimits")
"""The fields of ours that a user may add to another tool's list. The other names mean something else there."""
_OURS = {squeezed(name) for name in Feature.model_fields}

Ids = Annotated[Lines, BeforeValidator(lambda value: [value] if isinstance(value, int) else value)]


class Record(FactoryModel):
    """An entry as another tool writes it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str = ""
    title: Prose = Field("", validation_alias=AliasChoices("title", "name"))
    description: Prose = ""
    status: str = ""
    notes: Prose = ""
    acceptance_criteria: Lines = ()

    @property
    def state(self) -> State:
        return _STATES.get(_word(self.status), "open")

    @property
    def text(self) -> str:
        return paragraphs(self.title, "" if self.description == self.title else self.description)


@dataclass
class Entry:
    """A task of another tool's list, which will become one feature."""

    id: str
    record: Record
    description: str
    state: State
    needs: Sequence[str] | None
    """None means the entry before it."""
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass
class TaskList:
    specs: list[dict[str, Any]]
    """The features, as a features file would hold them."""
    brief: str
    warnings: list[str]


R = TypeVar("R", bound=Record)


def records(kind: type[R], items: Sequence[object], name: str) -> list[R]:
    found = []
    for position, item in enumerate(items, 1):
        try:
            found.append(kind.model_validate(item))
        except ValidationError as error:
            label = f" ({str(item['id'])[:80]!r})" if isinstance(item, dict) and item.get("id") else ""
            raise FleetError(f"{name}, task {position}{label}: {explain(error)}. Correct that field.") from None
    return found


def feature_id(id_: str) -> str:
    """Names a task that has only a number as a task in a Markdown plan is named."""
    number = id_.strip().removesuffix(".0")
    return f"task-{number}" if number.isdecimal() else id_.strip()


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip() for text in texts if text.strip())


def titled(title: str, text: str) -> str:
    return f"{title}:\n{text.strip()}" if text.strip() else ""


def other_fields(record: Record) -> dict[str, Any]:
    """Returns what else the entry says, for its worker to see, without times such as `updatedAt`."""
    return {
        key: value
        for key, value in (record.model_extra or {}).items()
        if not re.search(r"(?:At|_at)$", key)
        and (squeezed(key) not in _OURS - set(_TAKEN) or (key == "kind" and value in ("feature", "refactor", "any")))
    }


def task_list(entries: Sequence[Entry], name: str, brief: str = "", warnings: Iterable[str] = ()) -> TaskList:
    if not entries:
        raise FleetError(f"{name} has no work to do in it. Add a task, or use --task.")
    if len(entries) > MAX_FEATURES:
        raise FleetError(f"{name} has {len(entries):,} tasks and the limit is {MAX_FEATURES:,}. Split it.")
    known, held = {entry.id for entry in entries}, _on_hold(entries)
    specs, said = [], list(warnings)
    # An entry that names no needs waits for the one before it, which must not be one that waits for it.
    for entry in in_order(entries) if any(entry.needs is None for entry in entries) else entries:
        state = "cancelled" if entry.id in held else entry.state
        criteria = [*entry.record.acceptance_criteria, *_prose_acceptance(entry.record)]
        spec: dict[str, Any] = {
            "id": entry.id,
            "description": entry.description,
            "status": None if state == "open" else state,
        }
        spec["dependsOn"] = None if entry.needs is None else [need for need in entry.needs if need in known]
        specs.append(entry.fields | spec | ({"expectedBehavior": criteria} if criteria else {}))
        said += _warnings_about(entry, known) if state == "open" else ()
    if held:
        ids = listed([entry.id for entry in entries if entry.id in held])
        said.append(f"these are deferred, or wait for something that is on hold, so they do not run: {ids}.")
    return TaskList(specs, brief, [f"{name}: {warning}" for warning in said])


def in_order(entries: Sequence[Entry]) -> list[Entry]:
    """Moves what an entry needs in front of it, and otherwise keeps the order."""
    places = {entry.id: at for at, entry in enumerate(entries)}
    found, seen = [], set()
    stack = [(at, False) for at in reversed(range(len(entries)))]
    while stack:
        at, is_ready = stack.pop()
        if is_ready:
            found.append(entries[at])
        elif at not in seen:
            seen.add(at)
            needs = sorted((places[need] for need in entries[at].needs or () if need in places), reverse=True)
            stack += [(at, True), *((need, False) for need in needs)]
    return found


def listed(names: Sequence[str]) -> str:
    return ", ".join(name[:80] for name in names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")


def _on_hold(entries: Sequence[Entry]) -> set[str]:
    """Finds the deferred entries and all that needs them, which would otherwise be built without them."""
    dependants = defaultdict(list)
    for entry in (entry for entry in entries if entry.state == "open"):
        for need in entry.needs or ():
            dependants[need].append(entry.id)
    held, waiting = set(), [entry.id for entry in entries if entry.state == "deferred"]
    while waiting:
        held.add(id_ := waiting.pop())
        waiting += dependants.pop(id_, ())
    return held


def _prose_acceptance(record: Record) -> list[str]:
    value = (record.model_extra or {}).get("acceptance") or []
    return [str(item) for item in (value if isinstance(value, list) else [value])]


def _warnings_about(entry: Entry, known: set[str]) -> Iterator[str]:
    if missing := [need for need in entry.needs or () if need not in known]:
        yield f"{entry.id} depends on {listed(missing)}, which is not in the list, so it does not wait for that."
    if (status := _word(entry.record.status)) not in (*_OPEN, *_STATES):
        yield f"{entry.id} has the unknown status {status[:80]!r}, so it will run. To skip it, write 'done'."
    if _prose_acceptance(entry.record):
        yield f"the acceptance of {entry.id} is shown to its worker, and is not run. Commands need a features file."


def _word(status: str) -> str:
    return squeezed(status).replace(" ", "")
