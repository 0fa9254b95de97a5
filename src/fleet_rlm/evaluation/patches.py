"""Converts between trees and the patches that `git apply` takes."""

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import one_line
from fleet_rlm.integrations.git import GitError
from fleet_rlm.workspace.tree import NOBODY, Tree


def between(old: Tree, new: Tree) -> str:
    """Return the patch from one tree to another. JSON carries only UTF-8, so any other text makes it a binary patch."""
    command = "diff-tree", "-p", "--binary", "--no-renames", old.commit, new.commit
    try:
        return old.git.raw(*command).decode()
    except UnicodeDecodeError:
        return old.git("-c", "diff.default.binary=true", *command) + "\n"


def applied(base: Tree, patch: str, name: str) -> Tree:
    """Return the patched tree, as a child commit of `base`."""
    if not patch.strip():
        return base
    whole = patch if patch.endswith("\n") else f"{patch}\n"
    with base.git.temporary_index(base.commit, base.git.folder) as env:
        try:
            base.git("apply", "--cached", "--whitespace=nowarn", stdin=whole.encode(errors="replace"), env=env)
        except GitError as error:
            raise FleetError(f"Its {name} does not apply to its base: {one_line(error.said, 300)}") from None
        tree = base.git("write-tree", env=env)
    return Tree(base.git, base.git("commit-tree", "-p", base.commit, "-m", name, tree, env=NOBODY))
