"""Stores gate runs on disk, under a key that holds all that could change their result."""

import contextlib
import hashlib
import json
import time
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from fleet_rlm.domain.sandbox import Result
from fleet_rlm.integrations import folders
from fleet_rlm.verification.results import Case, GateRun

MAX_AGE = 24 * 3600
"""Seconds for which a run is kept. A test can depend on the date, and a flaky result should not stand for good."""


@dataclass(frozen=True)
class RunCache:
    folder: Path

    def get(self, key: object) -> GateRun | None:
        try:
            path = self._path(key)
            if time.time() - path.stat().st_mtime > MAX_AGE:
                return None
            result, cases, runners, finished, *maps = json.loads(zlib.decompress(path.read_bytes()))
            cases = {name: Case(*case) for name, case in cases.items()}
            return GateRun(Result(**result), cases, tuple(runners), finished, *maps)
        except (OSError, ValueError, TypeError, zlib.error):
            return None

    def put(self, key: object, run: GateRun) -> None:
        """Store a run. A failed write is ignored, since it only costs time."""
        maps = run.reach, run.marks, run.patched, run.rewritten
        data = json.dumps([asdict(run.result), run.cases, run.runners, run.finished, *maps]).encode()
        with contextlib.suppress(OSError):
            folders.replace(self._path(key), zlib.compress(data, 1), 0o600)

    def prune(self, older_than: float = MAX_AGE) -> None:
        for path in self.folder.glob("*"):
            with contextlib.suppress(OSError):
                if time.time() - path.stat().st_mtime > min(older_than, MAX_AGE):
                    path.unlink()

    def _path(self, key: object) -> Path:
        return self.folder / hashlib.sha256(repr(key).encode()).hexdigest()
