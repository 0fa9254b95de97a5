"""Keeps OpenRouter's `reasoning_details`, which it wants back with a reply's tool calls, and which DSPy drops."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from fleet_rlm.domain.step import Step

KEY = "reasoning_details"
_TEXTS = ("text", "summary")


def collecting_reasoning(chunks: Iterable[bytes], found: list[dict[str, Any]]) -> Iterator[bytes]:
    """Pass a stream on, and join the pieces of reasoning in it into `found`."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and KEY.encode() in line:
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    for piece in json.loads(line[5:])["choices"][0]["delta"][KEY]:
                        _join(found, piece)
        yield chunk


def _join(found: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    last = found[-1] if found else {}
    is_same_block = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if is_same_block and "data" not in piece and not last.get("signature"):
        texts = {key: (last.get(key) or "") + piece[key] for key in _TEXTS if piece.get(key)}
        last |= {key: value for key, value in piece.items() if value} | texts
    else:
        found.append(dict(piece))


def stored_reasoning(steps: Sequence[Step]) -> dict[str, Any]:
    """Return the steps' reasoning, by the id of each reply's first tool call."""
    replies = (step.reply for step in steps)
    return {reply.calls[0].id: raw[KEY] for reply in replies if (raw := reply.raw_message) and KEY in raw}


def add_reasoning(messages: Sequence[dict[str, Any]], by_call: Mapping[str, Any]) -> None:
    for message in messages:
        if (calls := message.get("tool_calls")) and calls[0]["id"] in by_call:
            message[KEY] = by_call[calls[0]["id"]]
