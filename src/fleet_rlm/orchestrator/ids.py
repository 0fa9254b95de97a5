"""Mission ids."""

import re
import secrets
import time

from fleet_rlm.domain.errors import FleetError

_ID = re.compile(r"(?!.*\.\.)(?!.*\.lock$)[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9_-])?")


def new_id(prefix: str = "") -> str:
    return f"{prefix or time.strftime('%m%d')}-{secrets.token_hex(2)}"


def checked(mission: str) -> str:
    if not _ID.fullmatch(mission):
        raise FleetError(
            f"{mission!r} cannot be a mission id, which names a branch. Use up to 64 letters, digits, dots, "
            "dashes and underscores, starting with a letter or digit."
        )
    return mission
