"""Makes diffs in a throw-away repository so that neither the user's settings nor a sandbox's objects matter."""

import tempfile
from pathlib import Path

from fleet_rlm.domain.views import MAX_DIFF, Diff
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository


def diff(repository: Repository, base: str, head: str, pack: bytes = b"") -> Diff:
    """Compares `base` with `head`, which is a commit or a tree, in the repository or in the pack."""
    with tempfile.TemporaryDirectory() as folder:
        mirror, out = Mirror.empty(Path(folder, "git"), repository, base), Path(folder, "patch")
        if pack:
            mirror.git("unpack-objects", "-q", stdin=pack, env=mirror.users_objects)
        mirror.git("diff", f"--output={out}", base, head, env=mirror.users_objects)
        with out.open("rb") as file:
            patch = file.read(MAX_DIFF + 1)
    return Diff(base=base, patch=patch[:MAX_DIFF].decode(errors="replace"), truncated=len(patch) > MAX_DIFF)
