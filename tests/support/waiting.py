import contextlib
import time
from pathlib import Path

from fleet_rlm import Fleet


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def processes_with(token):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if token.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def statuses(mission="m"):
    """Map each feature to its status. It is empty until the mission is stored."""
    return {
        state.id: state.status for stored in Fleet().missions() if stored.id == mission for state in stored.features
    }
