"""Mission ids, and the lock that lets one process at a time hold one."""

import fcntl
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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


@contextmanager
def holding(home: Path, mission: str) -> Iterator[None]:
    """The kernel lets go when the process ends, however it ends."""
    (home / "locks").mkdir(exist_ok=True)
    with (home / "locks" / checked(mission)).open("a") as file:
        for _ in range(10):  # `is_held` takes the lock for an instant.
            if _try(file.fileno(), fcntl.LOCK_EX):
                break
            time.sleep(0.02)
        else:
            raise FleetError(f"Another process is running mission {mission}. Wait for it, or stop it with Ctrl-C.")
        yield


def is_held(home: Path, mission: str) -> bool:
    try:
        with (home / "locks" / mission).open() as file:
            return not _try(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
