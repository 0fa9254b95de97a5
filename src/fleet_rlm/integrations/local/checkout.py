"""Checks a commit out into the folder of a sandbox that has not started yet."""

import contextlib
import os
import shutil
from pathlib import Path

from fleet_rlm.domain.sandbox import Source
from fleet_rlm.integrations.git import Git, GitError

IDENTITY = "[user]\n\tname = fleet-rlm worker\n\temail = worker@fleet-rlm.invalid\n[gc]\n\tauto = 0\n"


def check_out(source: Source, copy: Path) -> list[str]:
    """A repository of its own that borrows the history read-only. Returns its files."""
    git = Git(copy)
    git(
        "init", "-q", "--template=", "-b", "work", f"--object-format={'sha1' if len(source.commit) == 40 else 'sha256'}"
    )
    (copy / ".git/objects/info/alternates").write_bytes(os.fsencode(source.git_dir / "objects") + b"\n")
    (copy / ".git/refs/heads/work").write_text(f"{source.commit}\n")
    (copy / ".git/info").mkdir()
    for name in ("packed-refs", "shallow", "info/exclude", "info/attributes"):
        if (source.git_dir / name).exists():
            shutil.copyfile(source.git_dir / name, copy / ".git" / name)
    with (copy / ".git/config").open("a") as config:
        config.write(IDENTITY)
    git("read-tree", "--reset", "-u", "HEAD")
    entries = [entry.split("\t", 1) for entry in git.names("ls-files", "-z", "--stage")]
    for mode, commit, name in ((*details.split()[:2], name) for details, name in entries):
        if mode == "160000" and (source.checkout / name / ".git").exists():
            _fill_submodule(source.checkout / name, commit, copy / name, copy / ".git/submodule-index")
    return [name for _, name in entries]


def _fill_submodule(origin: Path, commit: str, folder: Path, index: Path) -> None:
    """Its files at the pinned commit, where the user has them. They are no part of a snapshot."""
    env = {"GIT_INDEX_FILE": str(index)}
    with contextlib.suppress(GitError):
        Git(origin)("read-tree", commit, env=env)
        Git(origin)("checkout-index", "--all", f"--prefix={folder}/", env=env)
    index.unlink(missing_ok=True)
