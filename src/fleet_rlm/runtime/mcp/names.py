"""Names a server's tool for the model."""

import hashlib
import re
from collections.abc import Container

MAX_LENGTH = 64
"""The most that every provider takes."""


def tool_name(server: str, tool: str, taken: Container[str]) -> str:
    """Return `SERVER__TOOL` in characters that every provider takes. A long or taken name ends in a digest."""
    name = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", f"{server}__{tool}")
    if len(name) <= MAX_LENGTH and name not in taken:
        return name
    digest = hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:8]
    short = name if len(name) <= MAX_LENGTH - 9 else tool_name(server[:16], tool[:36], ())
    return f"{short}_{digest}"
