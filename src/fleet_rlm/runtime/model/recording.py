"""A model's replies in a file: JSON lines, a header and then one line for each step."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fleet_rlm.domain.base import Frozen, explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.review import Mode
from fleet_rlm.domain.step import Reply
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import encodable
from fleet_rlm.formats.source import read_text
from fleet_rlm.integrations import folders
from fleet_rlm.runtime.model.protocol import NoReplyError, Prompt


class Header(Frozen):
    fleet_rlm_recording: Literal[1]
    note: str = ""
    review: Mode = "off"


class Line(Frozen):
    feature: str
    attempt: int
    step: int
    reply: Reply


def _stored_lines(tx: MissionTransaction) -> Iterator[Line]:
    for row in tx.rows():
        for number in range(1, row.state.attempts + 1):
            attempt = tx.attempt(row.id, number)
            replies = [*(step.reply for step in tx.steps(row.id, number)), attempt.pending if attempt else None]
            for step, reply in enumerate(filter(None, replies), 1):
                yield Line(feature=row.id, attempt=number, step=step, reply=_replayable(reply))


def _replayable(reply: Reply) -> Reply:
    """Leave out the usage and any signed reasoning, which belong to the call that was made."""
    return Reply(text=reply.text, calls=reply.calls, fault=reply.fault)


def write_recording(tx: MissionTransaction) -> None:
    """Write the mission's recording, if one is wanted, from its stored steps, so that it is whole after a resume."""
    if not ((path := tx.config.record) and tx.state.steps):
        return
    header = Header(fleet_rlm_recording=1, note="The replies are model-written.", review=tx.config.review)
    rows = [header, *_stored_lines(tx)]
    try:
        folders.replace(path, "".join(row.model_dump_json(exclude_defaults=True) + "\n" for row in rows).encode())
    except OSError as error:
        raise FleetError(f"Cannot write the recording {path}: {error.strerror}. Choose another place.") from None


def check_destination(path: Path) -> None:
    """Raise `FleetError` unless a recording can be written there without destroying another kind of file."""
    if path.is_dir() or not path.parent.is_dir():
        raise FleetError(f"Cannot write the recording {path}. Name a file in a folder that exists.")
    with suppress(FileNotFoundError), path.open("rb") as file:
        if (start := file.read(100)) and b"fleet_rlm_recording" not in start:
            raise FleetError(f"{path} exists and is no recording. Give --record another name.")


class Recording:
    def __init__(self, path: Path) -> None:
        self.replies: dict[tuple[str, int, int], Reply] = {}
        self.review: Mode = "off"
        for number, text in enumerate(read_text(path).rstrip().split("\n"), 1):
            try:
                data = encodable(json.loads(text))
                if number == 1:
                    self.review = Header.model_validate(data).review
                else:
                    line = Line.model_validate(data)
                    self.replies[line.feature, line.attempt, line.step] = line.reply
            except (ValueError, RecursionError) as error:
                cause = explain(error) if isinstance(error, ValidationError) else "this is not JSON"
                raise FleetError(f"{path}, line {number}: {cause}. Pass a file that --record wrote.") from None


@dataclass(frozen=True)
class ReplayedModel:
    """Gives recorded replies by position and ignores the prompt, whose times and paths differ from run to run."""

    recording: Recording
    feature: str
    attempt: int
    context_tokens: None = None

    def complete(self, prompt: Prompt) -> Reply:
        reply = self.recording.replies.get((self.feature, self.attempt, prompt.number + 1))
        if reply is None:
            raise NoReplyError(f"The recording has no reply for step {prompt.number + 1} of attempt {self.attempt}.")
        return _replayable(reply)
