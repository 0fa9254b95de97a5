"""The git repository in `code/`. A commit is made and recorded first, and checked out after, so a kill loses none."""

import os
from dataclasses import replace
from pathlib import Path

from fleet_rlm.domain.attempt import Snapshot
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import encodable
from fleet_rlm.integrations.git import Git, GitError, object_format
from fleet_rlm.workspace import lfs, signing
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository

_INHERITED = r"^(commit\.gpgsign|user\.signingkey|gpg\..*|core\.autocrlf|filter\.lfs\..*)$"


def create(folder: Path, mirror: Mirror, commit: str) -> None:
    """Makes the repository, with the history and with no remote through which the source could be changed."""
    folder.mkdir(parents=True)
    git, source = Git(folder, as_user=True), mirror.repository
    identity = source.identity()
    git("init", "-q", "--template=", "-b", "refactor", f"--object-format={object_format(commit)}")
    git("config", "user.name", identity["GIT_AUTHOR_NAME"])
    git("config", "user.email", identity["GIT_AUTHOR_EMAIL"])
    for entry in source.git.raw("config", "-z", "--get-regexp", _INHERITED, ok=1).split(b"\0")[:-1]:
        name, has_value, value = os.fsdecode(entry).partition("\n")
        git("config", "--", name, value if has_value else "true")
    git("config", "lfs.skipDownloadErrors", "true")  # There is no remote, so a file without its object stays a pointer.
    lfs.Store.of(Repository(folder)).link_from(mirror.users_lfs_store, lfs.pointers(mirror.tree(commit)).values())
    (folder / ".git/info").mkdir()
    (folder / ".git/info/attributes").write_bytes(source.attribute_rules()[0])
    for name in ("info/exclude", "shallow"):
        if (mirror.path / name).exists():
            (folder / ".git" / name).write_bytes((mirror.path / name).read_bytes())
    pack = mirror.git.raw("pack-objects", "-q", "--revs", "--stdout", stdin=f"{commit}\n".encode())
    git("index-pack", "--stdin", stdin=pack)
    git("reset", "-q", "--hard", commit)


def opened(folder: Path) -> Repository:
    if not (folder / ".git").is_dir():
        raise FleetError(f"{folder} is missing, or no git repository. Put it back, or make a new project.")
    return Repository(folder.resolve())


def commit(repository: Repository, mirror: Mirror, tree: str, parent: str, message: str) -> str:
    return replace(mirror, repository=repository).deliver(Snapshot(tree=tree), parent, encodable(message))


def revert(repository: Repository, mirror: Mirror, before: str, head: str) -> str:
    """Makes one commit that undoes all of a round's, worded as `git revert` would."""
    commits = mirror.git("rev-list", "--reverse", f"{before}..{head}").split() or [head]
    subject = mirror.git("log", "-1", "--format=%s", commits[0])
    message = "\n".join([f'Revert "{subject}"\n', *(f"This reverts commit {commit}." for commit in commits), ""])
    return _commit_as_is(repository, mirror.tree(before).id, head, message)


def commit_edits(repository: Repository, message: str) -> None:
    repository.git("add", "--all")
    head, tree = repository.resolve("HEAD"), repository.git("write-tree")
    repository.update_ref("HEAD", _commit_as_is(repository, tree, head, f"{message}\n"), expected=head)


def _commit_as_is(repository: Repository, tree: str, parent: str, message: str) -> str:
    """Commits a tree that the repository has already, signed if the user signs."""
    if signing.is_on(repository):
        return signing.commit(repository, tree, [parent], encodable(message), {})
    return repository.git("commit-tree", "-p", parent, tree, stdin=encodable(message).encode())


def fast_forward(repository: Repository, commit: str) -> None:
    if repository.git.maybe("merge-base", "--is-ancestor", commit, "HEAD") is not None:
        return
    try:
        repository.git("merge", "-q", "--ff-only", commit)
    except GitError as error:
        raise FleetError(
            f"{repository.root} cannot move to the round's commit. Put your own edits there aside, "
            f"`git merge {commit[:12]}`, and run again. git said: {error.said}"
        ) from None
