"""A worker's files: snapshots out of a sandbox, and back into a new one.

Git runs inside the sandbox, on a second git folder, so a snapshot does not depend on what the worker did to its own
repository, and the host never reads a file or a setting that the worker could have written.
"""

import re
import shlex
from collections.abc import Mapping

from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.mission import Snapshot
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.domain.text import clip, printable

MAX_CHANGE_MB = 100

_PRELUDE = """
set -o pipefail
export GIT_CONFIG_GLOBAL=/dev/null GIT_DIR="$S/snapshot.git" GIT_WORK_TREE="$PWD"
"""
_SNAPSHOT = """
exec 2> "$S/problems"
rm -f "$GIT_DIR/index.lock"
git ls-files -z --others --modified --exclude-standard > "$S/changed" || exit
if [ -s "$S/changed" ]; then
  xargs -0 du -k -- < "$S/changed" 2> /dev/null | sort -rn > "$S/sizes"
  if [ "$(awk '{ sum += $1 } END { print int(sum / 1024) }' "$S/sizes")" -ge "$MAX_MB" ]; then
    { echo "The change is over $MAX_MB MB. The largest files, in KB:"; head -5 "$S/sizes"; } >&2
    exit 1
  fi
  git read-tree --reset "$START" && git -c advice.addEmbeddedRepo=false add --all || exit
fi
tree=$(git write-tree) || exit
if [ "$tree" != "$LAST" ]; then
  commit=$(git commit-tree -p "$START" -m Snapshot "$tree") || exit
  printf '%s\\n' "$commit" "^$START" | git pack-objects -q --revs --stdout > "$S/pack" || exit
fi
echo "$tree"
GIT_DIR=.git git log -1 --format=%B "$START..HEAD" | head -c 16000
exit 0
"""
_RESTORE = 'git unpack-objects -q < "$S/pack" && git read-tree --reset -u "$TREE"'


class SnapshotError(Exception):
    """The files are in a state that git will not record. The worker can mend it."""


class WorkingCopy:
    def __init__(self, sandbox: Sandbox, start: str, snapshot: Snapshot | None = None) -> None:
        """Take over a fresh sandbox at `start`, and put a snapshot's files into it."""
        self.sandbox, self.start, self.latest = sandbox, start, snapshot
        try:
            self._git('cp -R .git "$GIT_DIR"')
            if snapshot:
                sandbox.write(f"{sandbox.scratch}/pack", snapshot.pack)
                self._git(_RESTORE, {"TREE": snapshot.tree})
        except (SnapshotError, OSError) as error:
            sandbox.close()
            raise SandboxLostError(f"The worker's files could not be put into the sandbox: {error}") from None

    def snapshot(self) -> Snapshot:
        """Every file that git does not ignore, committed or not."""
        last = self.latest or Snapshot(tree="")
        tree, _, message = self._git(_SNAPSHOT, {"LAST": last.tree, "MAX_MB": str(MAX_CHANGE_MB)}).partition("\n")
        if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", tree):
            raise SnapshotError(f"git gave no tree: {tree[:200]}")
        try:
            pack = last.pack if tree == last.tree else self.sandbox.read(f"{self.sandbox.scratch}/pack")
        except OSError as error:
            raise SnapshotError(f"The change could not be read: {error.strerror}") from None
        self.latest = Snapshot(tree=tree, pack=pack, message=printable(message).strip() or last.message)
        return self.latest

    def _git(self, script: str, env: Mapping[str, str] | None = None) -> str:
        scratch = self.sandbox.scratch
        result = self.sandbox.run(
            _PRELUDE + script, timeout=600, env={"S": scratch, "START": self.start, **(env or {})}
        )
        if not result.ok:
            said = self.sandbox.run(f"cat {shlex.quote(scratch)}/problems 2> /dev/null", timeout=10).output
            raise SnapshotError(clip(printable(result.output + said).strip(), 2000))
        return result.output
