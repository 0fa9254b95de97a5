"""Finds the files that a command rewrites in a sandbox, such as a formatter or a generator among the hooks."""

import os

from fleet_rlm.domain.sandbox import Sandbox

MAX_MB = 20
_RECORD = """
export GIT_INDEX_FILE="$S/rewrites-index"
[ -e "$GIT_INDEX_FILE" ] || cp .git/index "$GIT_INDEX_FILE"
git add --all 2> /dev/null
"""


class Rewrites:
    def __init__(self, sandbox: Sandbox) -> None:
        """Record how the files are now."""
        self._sandbox, self._env = sandbox, {"S": sandbox.scratch}
        sandbox.run(f'{_RECORD}git write-tree > "$S/rewrites-tree"', timeout=600, env=self._env)

    def since(self) -> dict[str, str | None]:
        """Return the content of each file that has changed, or None for one that is gone.

        The result is empty where files were only added, as pre-commit ignores those too, and past `MAX_MB`.
        """
        listing = 'git diff-index --cached -z --raw --no-renames "$(< "$S/rewrites-tree")" > "$S/rewrites"'
        if not self._sandbox.run(_RECORD + listing, timeout=600, env=self._env).ok:
            return {}
        words = os.fsdecode(self._sandbox.read(f"{self._sandbox.scratch}/rewrites")).split("\0")
        changes = {path: details.split() for details, path in zip(words[::2], words[1::2], strict=False)}
        if all(details[-1] == "A" for details in changes.values()):
            return {}
        files: dict[str, str | None] = {}
        bytes_left = MAX_MB * 2**20
        for path, (_, mode, _, _, status) in changes.items():
            if status == "D":
                files[path] = None
            elif mode.startswith("100"):
                try:
                    content = self._sandbox.read(path, bytes_left)
                except OSError:
                    return {}
                files[path], bytes_left = content.decode(errors="surrogateescape"), bytes_left - len(content)
        return files
