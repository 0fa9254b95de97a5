"""Checks a commit out into the folder of a sandbox that has not started yet."""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from fleet_rlm.domain.sandbox import Source
from fleet_rlm.integrations.git import LFS_OBJECTS, Git, GitError, object_format, submodules
from fleet_rlm.integrations.sandbox import untracked

_CONFIG = """
[user]
\tname = fleet-rlm worker
\temail = worker@fleet-rlm.invalid
[gc]
\tauto = 0
[core]
\tsafecrlf = false
\tattributesFile = .git/info/global-attributes
[lfs]
\tskipDownloadErrors = true
"""
_LFS_CONFIG = r"""
[filter "lfs"]
    smudge = sh \"$(git rev-parse --git-common-dir)/lfs-filter.sh\" smudge
    clean = sh \"$(git rev-parse --git-common-dir)/lfs-filter.sh\" clean %f
    required = true
"""
_COPIED = {
    "shallow": "shallow",
    "info/exclude": "info/exclude",
    "info/user-attributes": "info/attributes",
    "info/global-attributes": "info/global-attributes",
}


def check_out(source: Source, copy: Path) -> list[str]:
    """Makes a repository in `copy` that borrows the history read-only, and returns its tracked files."""
    git = Git(copy)
    git("init", "-q", "--template=", "-b", "work", f"--object-format={object_format(source.commit)}")
    (copy / ".git/objects/info/alternates").write_bytes(os.fsencode(source.git_dir / "objects") + b"\n")
    with (copy / ".git/config").open("ab") as config:
        config.write(os.fsencode(fill_git_folder(source, copy / ".git", os.symlink, with_tags=True)))
    # Our LFS filter runs in the copy, where a relative folder on the PATH would hold programs that a worker wrote.
    path = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder).is_absolute())
    git("read-tree", "--reset", "-u", "HEAD", env={"PATH": path})
    fill_submodules(source, copy)
    return git.names("ls-files", "-z")


def fill_git_folder(source: Source, git_dir: Path, link: Callable[[Path, Path], object], *, with_tags: bool) -> str:
    """Gives a sandbox its branch, and the user's rules and LFS objects. Returns the text to add to its git config."""
    for part in ("refs/heads", "info"):
        (git_dir / part).mkdir(parents=True, exist_ok=True)
    (git_dir / "refs/heads/work").write_text(f"{source.commit}\n")
    for origin, name in (_COPIED | ({"packed-refs": "packed-refs"} if with_tags else {})).items():
        if (source.git_dir / origin).exists():
            shutil.copyfile(source.git_dir / origin, git_dir / name)
    users = source.git_dir / "info/checkout-config"
    config = _CONFIG + (os.fsdecode(users.read_bytes()) if users.exists() else "")
    objects = list((store := source.git_dir / LFS_OBJECTS).glob("??/??/[!.]*"))
    if not objects:
        return config
    for file in objects:
        (target := git_dir / "lfs/objects" / file.relative_to(store)).parent.mkdir(parents=True, exist_ok=True)
        link(file, target)
    shutil.copyfile(Path(__file__).with_name("lfs-filter.sh"), git_dir / "lfs-filter.sh")
    return config + _LFS_CONFIG


def fill_submodules(source: Source, copy: Path) -> None:
    """Writes each submodule's files at its pinned commit, where the user has them. They are no part of a snapshot."""
    for submodule in submodules(Git(source.git_dir), source.commit, source.checkout):
        if not submodule.is_available or untracked.escapes(copy, submodule.path):
            continue
        origin = Git(source.checkout / submodule.path)
        with contextlib.suppress(GitError), origin.temporary_index(submodule.commit, source.git_dir) as env:
            origin("checkout-index", "--all", f"--prefix={copy / submodule.path}/", env=env)
