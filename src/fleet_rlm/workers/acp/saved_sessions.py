"""Keeps a copy of an agent's own session files, so that it can load its session in another sandbox.

The copy is a file in this machine's home, and not in the database, since it is large and changes at every step.
"""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.integrations import folders

FOLDER = "agent-sessions"
MAX_ARCHIVE = 64 * 2**20
_PACK = """
shopt -s nullglob; cd "$HOME" || exit; found=()
for path in $PATTERNS; do if [ -e "$path" ]; then found+=("$path"); fi; done
[ ${#found[@]} -gt 0 ] && tar -cf "$ARCHIVE" -- "${found[@]}"
"""


class SavedSession:
    def __init__(self, patterns: Sequence[str], stem: Path | None, steps: int) -> None:
        """Take up the copy that was stored after so many steps, if there is one. With no `stem`, none is stored."""
        self._patterns, self._stem = patterns, stem
        self.id, self._archive = "", b""
        self._origin: Sandbox | None = None
        """The sandbox that has the session's files already."""
        if stem:
            with suppress(OSError):
                id_, _, self._archive = stem.with_suffix(f".{steps}").read_bytes().partition(b"\0")
                self.id = id_.decode(errors="replace")

    def take(self, sandbox: Sandbox, id_: str) -> None:
        """Copy the session's files out of a sandbox. If that fails, the session can be loaded only there."""
        self.id, self._archive, self._origin, file = id_, b"", sandbox, f"{sandbox.scratch}/session.tar"
        with suppress(OSError, SandboxLostError):
            env = {"PATTERNS": " ".join(self._patterns), "ARCHIVE": file}
            if self._patterns and sandbox.run(_PACK, timeout=120, env=env).ok:
                self._archive = sandbox.read(file, MAX_ARCHIVE)

    def put_into(self, sandbox: Sandbox) -> None:
        """Give a sandbox the session's files, or forget the session if that cannot be done."""
        if sandbox is self._origin or not self.id:
            return
        sandbox.write(file := f"{sandbox.scratch}/session.tar", self._archive)
        if not (self._archive and sandbox.run(f'tar -xf {shlex.quote(file)} -C "$HOME"', timeout=120).ok):
            self.forget()

    def forget(self) -> None:
        self.id, self._archive = "", b""

    def store(self, steps: int) -> None:
        """Store the copy as that of this step. The last step's stays too, since this one's checkpoint comes later."""
        if self._stem and self._archive:
            with suppress(OSError):  # Without it the agent starts a new session, and keeps its files.
                content = self.id.encode(errors="replace") + b"\0" + self._archive
                folders.replace(self._stem.with_suffix(f".{steps}"), content, mode=0o600)
                self._stem.with_suffix(f".{steps - 2}").unlink(missing_ok=True)

    def delete(self) -> None:
        for file in self._stem.parent.glob(f"{self._stem.name}.*") if self._stem else ():
            file.unlink(missing_ok=True)
