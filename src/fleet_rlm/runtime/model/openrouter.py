"""Keeps OpenRouter's `reasoning_details`, which it wants back with a reply's tool calls, and which DSPy drops."""

from collections.abc import Sequence
from typing import Any

from fleet_rlm.domain.step import Step

KEY = "reasoning_details"
_TEXTS = ("text", "summary")


def join(found: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """Add a piece from a stream to the blocks that came before it."""
    last = found[-1] if found else {}
    is_same_block = found and all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if is_same_block and "data" not in piece and not last.get("signature"):
        texts = {key: (last.get(key) or "") + piece[key] for key in _TEXTS if piece.get(key)}
        last |= {key: value for key, value in piece.items() if value} | texts
    else:
        found.append(dict(piece))


def stored_reasoning(steps: Sequence[Step]) -> list[Any]:
    """Return the reasoning of each reply that called a tool, or None where it has none."""
    return [(step.reply.raw_message or {}).get(KEY) for step in steps if step.reply.calls]


def add_reasoning(messages: Sequence[dict[str, Any]], stored: Sequence[Any]) -> None:
    """Match them by their order, since some models give the same id to a call in every reply."""
    replies = [message for message in messages if message.get("tool_calls")]
    for message, reasoning in zip(replies, stored, strict=False):
        if reasoning:
            message[KEY] = reasoning
