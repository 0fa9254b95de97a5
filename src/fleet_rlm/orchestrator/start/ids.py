"""Makes, checks and pages through the ids of missions and chats."""

import re
import secrets
import time

from fleet_rlm.domain.errors import FleetError, NotFoundError

_ID = re.compile(r"(?!.*\.\.)(?!.*\.lock$)[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9_-])?")


def new_id(prefix: str = "") -> str:
    return f"{prefix or time.strftime('%m%d')}-{secrets.token_hex(2)}"


def checked(mission: str) -> str:
    if not _ID.fullmatch(mission):
        raise FleetError(
            f"{mission!r} cannot be an id, which names a branch. Use up to 64 letters, digits, dots, "
            "dashes and underscores, starting with a letter or digit."
        )
    return mission


def page(ids: list[str], limit: int | None, after: str | None) -> list[str]:
    if after is not None and after not in ids:
        raise NotFoundError(f"Nothing has the id {after!r}, so no page follows it. Start again from the first page.")
    return ids[0 if after is None else ids.index(after) + 1 :][:limit]
