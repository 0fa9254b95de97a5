"""A worker's files: snapshots out of a sandbox, and back into a new one.

Git runs inside the sandbox, on a second git folder, so a snapshot does not depend on what the worker did to its own
repository, and the host never reads a file or a setting that the worker could have written.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from fleet_rlm.domain.attempt import Snapshot
from fleet_rlm.domain.errors import SandboxLostError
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
git ls-files -z --others --modified --exclude-standard 2> /dev/null > "$S/changed" || exit
GIT_DIR=.git git diff-index --cached -z --name-only --diff-filter=A "$START" > "$S/staged" 2> /dev/null
if [ -s "$S/changed" ] || [ -s "$S/staged" ] || [ -e "$S/forced" ]; then
  cat "$S/changed" "$S/staged" | sort -zu | xargs -0 du -k -- 2> /dev/null | sort -rn > "$S/sizes"
  # The largest files stay out until the rest fits, so that one of them costs no other work.
  awk -v room="$((MAX_MB * 1024))" 'NR == FNR { sum += $1; next } sum >= room { sum -= $1; print }' \\
    "$S/sizes" "$S/sizes" > "$S/large"
  if [ -s "$S/large" ]; then
    { echo "The change is over $MAX_MB MB. The largest files, in KB:"; head -5 "$S/large"; } >&2
    [ "$(wc -l < "$S/large")" -le 100 ] || exit
  fi
  git read-tree --reset "$START" || exit
  { echo .; cut -f 2- "$S/large" | sed 's/^/:(exclude,literal)/'; } |
    git add --all --ignore-errors --no-warn-embedded-repo --pathspec-from-file=- 2> "$S/said" || cat "$S/said" >&2
  rm -f "$S/forced"
  if [ -s "$S/staged" ] && [ ! -s "$S/large" ]; then
    touch "$S/forced"
    git update-index --add --remove -z --stdin < "$S/staged" 2> /dev/null
  fi
fi
if [ -s "$S/lent" ]; then
  git --literal-pathspecs reset -q "$START" --pathspec-from-file="$S/lent" --pathspec-file-nul || exit
fi
tree=$(git write-tree) || exit
if [ "$tree" != "$LAST" ]; then
  commit=$(git commit-tree -p "$START" -m Snapshot "$tree") || exit
  printf '%s\\n' "$commit" "^$START" | git pack-objects -q --revs --stdout > "$S/pack" || exit
fi
printf '%s\\0' "$tree" "$(head -c 2000 "$S/problems")"
GIT_DIR=.git git log -1 --format=%B "$START..HEAD" 2> /dev/null | head -c 16000
exit 0
"""
_RESTORE = 'git unpack-objects -q < "$S/pack" && git read-tree --reset -u "$TREE"'


class SnapshotError(Exception):
    """The files are in a state that git will not record. The worker can mend it."""


class WorkingCopy:
    def __init__(
        self, sandbox: Sandbox, start: str, snapshot: Snapshot | None = None, lent: Sequence[str] = ()
    ) -> None:
        """Take over a fresh sandbox at `start`, and put a snapshot's files into it.

        `lent` are the paths of files that the user has lent. No snapshot holds them.
        """
        self.sandbox, self.start, self.latest = sandbox, start, snapshot
        self._is_current = False
        try:
            if lent:
                sandbox.write(f"{sandbox.scratch}/lent", b"".join(os.fsencode(path) + b"\0" for path in lent))
            self._git('cp -R .git "$GIT_DIR"')
            if snapshot:
                sandbox.write(f"{sandbox.scratch}/pack", snapshot.pack)
                self._git(_RESTORE, {"TREE": snapshot.tree})
        except (SnapshotError, OSError) as error:
            sandbox.close()
            raise SandboxLostError(f"The worker's files could not be put into the sandbox: {error}") from None

    def snapshot(self, *, quick: bool = False) -> Snapshot:
        """Every file that git does not ignore, committed or not, and those that the worker added by force.

        A `quick` one is for checkpoints. It takes the kernel's word that nothing was written, where git would look at
        every file.
        """
        if quick and not self.sandbox.is_touched() and self._is_current and self.latest:
            return self.latest
        last, self._is_current = self.latest or Snapshot(tree=""), False
        tree, _, rest = self._git(_SNAPSHOT, {"LAST": last.tree, "MAX_MB": str(MAX_CHANGE_MB)}).partition("\0")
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

    def _git(self, script: str, env: Mapping[str, str] | None = None) -> str:
        scratch = self.sandbox.scratch
        result = self.sandbox.run(
            _PRELUDE + script, timeout=600, env={"S": scratch, "START": self.start, **(env or {})}
        )
        if not result.ok:
            said = self.sandbox.run(f"cat {shlex.quote(scratch)}/problems 2> /dev/null", timeout=10).output
            raise SnapshotError(clip(printable(result.output + said).strip(), 2000))
        return result.output
