"""Keeps the JSON of an agent's earlier messages, which DSPy would convert and encode again for every request.

DSPy is given a request with one placeholder for those messages, and the transport puts their JSON in its place. The
provider gets the same bytes as it would without this.
"""

import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dspy.lm15 import Message, Request

BLOCK = 16
"""How many messages are converted and kept together."""

Convert = Callable[[Sequence[Message]], list[Any]]
"""Returns the items that a provider's API has for these messages."""


class _Block(NamedTuple):
    messages: Sequence[Message]
    json: bytes
    """Its items, with a comma after each."""


@dataclass(frozen=True)
class Omitted:
    """What was left out of a request, and the JSON of the placeholder that stands for it."""

    placeholder: bytes
    blocks: Sequence[bytes]

    def restored(self, body: bytes) -> bytes:
        before, after = body.split(self.placeholder)
        return b"".join([before, *self.blocks, after])


class HistoryCache:
    """Holds the start of one agent's latest long request. Threads may share it."""

    def __init__(self) -> None:
        self._placeholder = Message.user(secrets.token_hex(16))
        self._placeholder_json = b""
        self._blocks: Sequence[_Block] = ()

    def shortened(self, request: Request, convert: Convert) -> tuple[Request, Omitted | None]:
        """Leave out each whole block. The last message always stays, since DSPy may mark it for the prompt cache."""
        end = (len(request.messages) - 1) // BLOCK * BLOCK
        if not end:
            return request, None
        earlier, blocks = iter(self._blocks), []
        for start in range(0, end, BLOCK):
            messages, kept = request.messages[start : start + BLOCK], next(earlier, None)
            blocks.append(kept if kept and kept.messages == messages else self._converted(messages, convert))
        self._blocks = blocks
        shorter = replace(request, messages=(self._placeholder, *request.messages[end:]))
        return shorter, Omitted(self._placeholder_json, [block.json for block in blocks])

    def _converted(self, messages: Sequence[Message], convert: Convert) -> _Block:
        """Convert messages between two placeholders, so that none is taken for the first or the last of a request."""
        placeholder, *items, _ = map(_encoded, convert((self._placeholder, *messages, self._placeholder)))
        self._placeholder_json = placeholder
        return _Block(messages, b"".join(items))


def _encoded(item: Any) -> bytes:
    return f"{json.dumps(item, ensure_ascii=False, separators=(',', ':'))},".encode()
