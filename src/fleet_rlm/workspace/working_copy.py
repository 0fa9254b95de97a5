"""Takes snapshots of a worker's files in a sandbox, and restores them in a new one.

Git runs inside the sandbox, on a second git folder, so a snapshot does not depend on what the worker did to its own
repository, and the host never reads a file or a setting that the worker could have written.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from fleet_rlm.domain.attempt import Snapshot
from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.domain.text import clip, printable

MAX_CHANGE_MB = 100
_GIT_NAMES = {".git", ".gitignore", ".gitattributes", ".gitmodules"}


class SnapshotError(Exception):
    """The files are in a state that git will not record. The worker can mend it."""


class WorkingCopy:
    def __init__(
        self, sandbox: Sandbox, start: str, snapshot: Snapshot | None = None, lent: Sequence[str] = ()
    ) -> None:
        """Takes over a fresh sandbox at `start`, and puts a snapshot's files into it.

        `lent` are the paths of files that the user has lent. No snapshot holds them.
        """
        self.sandbox, self.start, self.latest = sandbox, start, snapshot
        self._is_current = False
        try:
            if lent:
                sandbox.write(f"{sandbox.scratch}/lent", b"".join(os.fsencode(path) + b"\0" for path in lent))
            self._git("prepare")
            if snapshot:
                sandbox.write(f"{sandbox.scratch}/pack", snapshot.pack)
                self._git("restore", {"TREE": snapshot.tree})
        except (SnapshotError, OSError) as error:
            sandbox.close()
            raise SandboxLostError(f"The worker's files could not be put into the sandbox: {error}") from None

    def ignore(self, patterns: Sequence[str]) -> None:
        """Leaves new files that match these patterns out of `git status` and of every snapshot."""
        if patterns:
            self._git(f"ignore {shlex.join(patterns)}")

    def snapshot(self, *, quick: bool = False) -> Snapshot:
        """Records every file that git does not ignore, committed or not, and those that the worker added by force.

        Files are converted as `.gitattributes` says, except that a changed LFS file keeps its content until
        `Mirror.commit`. What cannot land is named in `left_out`.

        A `quick` one is for checkpoints. It looks only at the files that the kernel says were written, unless there is
        any doubt. A full one never builds on a quick one.
        """
        touched = self.sandbox.touched_paths() if quick else None
        last, was_current, self._is_current = self.latest or Snapshot(tree=""), self._is_current, False
        if was_current and touched == []:
            self._is_current = True
            return last
        call = "snapshot"
        if was_current and touched and not last.left_out and all(map(_stands_alone, touched)):
            call = f"(quick_snapshot {shlex.join(touched)}) || snapshot"
        tree, _, rest = self._git(call, {"LAST": last.tree, "MAX_MB": str(MAX_CHANGE_MB)}).partition("\0")
        left_out, _, message = rest.partition("\0")
        if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", tree):
            raise SnapshotError(f"git gave no tree: {tree[:200]}")
        try:
            pack = last.pack if tree == last.tree else self.sandbox.read(f"{self.sandbox.scratch}/pack")
        except OSError as error:
            raise SnapshotError(f"The change could not be read: {error.strerror}") from None
        message = printable(message).strip() or last.message
        self.latest = Snapshot(tree=tree, pack=pack, message=message, left_out=printable(left_out).strip())
        self._is_current = True
        return self.latest

    def _git(self, call: str, env: Mapping[str, str] | None = None) -> str:
        """Runs a call of the functions of `snapshot.sh` in the sandbox."""
        scratch, script = self.sandbox.scratch, Path(__file__).with_name("snapshot.sh").read_text()
        result = self.sandbox.run(script + call, timeout=600, env={"S": scratch, "START": self.start, **(env or {})})
        if not result.ok:
            stderr = self.sandbox.run(f"tail -c 2000 {shlex.quote(scratch)}/stderr 2> /dev/null", timeout=10).output
            raise SnapshotError(clip(printable(result.output + stderr).strip(), 2000))
        return result.output


def _stands_alone(path: str) -> bool:
    """Tells whether a write to this path affects no other file of a snapshot, and git takes the path unquoted."""
    return path.isprintable() and not path.startswith('"') and _GIT_NAMES.isdisjoint(path.lower().split("/"))
