"""How the stand-ins sign a model's reasoning. Each signature follows from the request, so a server keeps no state."""

import hashlib
import json

MARK = "signed-by-provider"


def signature(*parts):
    """It is valid Base64, as Gemini's must be."""
    return f"{MARK}-{hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:13]}"


def _without_cache_marks(value):
    if isinstance(value, dict):
        return {name: _without_cache_marks(item) for name, item in value.items() if name != "cache_control"}
    return list(map(_without_cache_marks, value)) if isinstance(value, list) else value


def by_prefix(seen):
    """Return Claude's signature for a reply at each place in the messages, and for one at their end."""
    found = [signature(seen.model, _without_cache_marks([seen.body.get("system"), seen.body.get("tools")]))]
    for message in seen.body["messages"]:
        found.append(signature(found[-1], _without_cache_marks(message)))
    return found


def reasoning_details(model, signed):
    """Return what OpenRouter gives with a reply, and wants back."""
    if "claude" in model:
        return [
            {
                "type": "reasoning.text",
                "text": "Let me think.",
                "signature": signed,
                "format": "anthropic-claude-v1",
                "index": 0,
            }
        ]
    return [{"type": "reasoning.encrypted", "data": signature(model), "format": "google-gemini-v1", "index": 0}]
