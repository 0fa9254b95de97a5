"""Finds a commit's submodules in the user's checkout."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fleet_rlm.integrations.git import Git


class Submodule(NamedTuple):
    path: str
    """From the root of the outermost repository."""
    commit: str
    is_available: bool
    """Whether the user has it checked out, and has this commit of it."""


def submodules(git: Git, commit: str, checkout: Path, prefix: str = "") -> Iterator[Submodule]:
    """Lists a commit's submodules, each before those inside it."""
    for entry in git.names("ls-tree", "-r", "-d", "-z", "--full-tree", commit):
        details, _, name = entry.partition("\t")
        mode, _, pinned = details.split()
        if mode != "160000":
            continue
        path = prefix + name
        inner = Git(checkout / path)
        has_git = os.access(inner.folder / ".git", os.R_OK)
        is_there = has_git and inner.folder.resolve().is_relative_to(checkout.resolve())
        is_available = is_there and inner.maybe("cat-file", "-e", f"{pinned}^{{commit}}") is not None
        yield Submodule(path, pinned, is_available)
        if is_available:
            yield from submodules(inner, pinned, checkout, f"{path}/")
