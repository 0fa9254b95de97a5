"""The stored form of a message that holds signed reasoning, which a provider wants back unchanged.

The form is ours and must stay readable. If DSPy renames a class or a field, translate it here.
"""

from typing import Any

from dspy import lm15

_MEDIA = ("media_type", "data", "url", "file_id")
_PARTS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "text": (lm15.TextPart, ("text",)),
    "thinking": (lm15.ThinkingPart, ("text",)),
    "refusal": (lm15.RefusalPart, ("text",)),
    "tool_call": (lm15.ToolCallPart, ("id", "name", "input")),
    "citation": (lm15.CitationPart, ("text", "url", "title")),
    "data": (lm15.DataPart, ("value", "probabilities", "method")),
    "image": (lm15.ImagePart, (*_MEDIA, "detail")),
    "audio": (lm15.AudioPart, _MEDIA),
    "video": (lm15.VideoPart, _MEDIA),
    "document": (lm15.DocumentPart, _MEDIA),
    "binary": (lm15.BinaryPart, _MEDIA),
}
"""For each type of part that a reply can hold, its class and its stored fields."""


def dump(message: lm15.Message) -> dict[str, Any]:
    parts = [{"type": part.type} | _dump_fields(part, _PARTS[part.type][1]) for part in message.parts]
    return _dump_fields(message, ("role",)) | {"parts": parts}


def load(stored: dict[str, Any]) -> lm15.Message:
    parts = []
    for part in stored["parts"]:
        part_class, fields = _PARTS[part["type"]]
        parts.append(part_class(**_load_fields(part, fields)))
    return lm15.Message(parts=tuple(parts), **_load_fields(stored, ("role",)))


def _dump_fields(item: Any, fields: tuple[str, ...]) -> dict[str, Any]:
    """Return the fields that are set, and under `continuation` any signatures of the provider's."""
    signatures = [{"provider": state.provider, "kind": state.kind, "data": state.data} for state in item.continuation]
    values = {name: getattr(item, name) for name in fields} | {"continuation": signatures or None}
    return {name: value for name, value in values.items() if value is not None}


def _load_fields(stored: dict[str, Any], fields: tuple[str, ...]) -> dict[str, Any]:
    signatures = tuple(lm15.ContinuationState(**state) for state in stored.get("continuation", ()))
    return {name: stored.get(name) for name in fields} | {"continuation": signatures}
