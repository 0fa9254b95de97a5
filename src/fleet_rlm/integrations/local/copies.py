"""Makes the files of a sandbox before it starts."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from fleet_rlm.domain.sandbox import Source
from fleet_rlm.integrations.git import Git, GitError

_ENVIRONMENTS = {
    "package.json": ("node_modules",),
    **dict.fromkeys(("pyproject.toml", "setup.py", "requirements.txt"), (".venv", "venv")),
}
_BUILD_PRODUCTS = ("_version.py", "version.py", "__version__.py", "*.so", "*.mo", "*.egg-info")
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


def environments(folder: Path, tracked: list[str], *, trusted: bool) -> dict[str, Path]:
    """The untracked `.venv` and `node_modules` in a folder: at its root, and beside each package."""
    places = {".venv", "venv", "node_modules"}
    for name in tracked:
        parent, _, file = name.rpartition("/")
        places.update(str(PurePosixPath(parent, place)) for place in _ENVIRONMENTS.get(file, ()))
    found = {place: folder / place for place in sorted(places) if (folder / place).is_dir()}
    return {
        place: path
        for place, path in found.items()
        if (trusted or not leaves(folder, place)) and not any(f"{name}/".startswith(f"{place}/") for name in tracked)
    }


def shadowed_roots(is_installed: Callable[[str], bool], tracked: list[str]) -> tuple[str, ...]:
    """The folders of the repository that hold a package of which an environment has a copy of its own.

    After `pip install .` without `-e`, tests would run on that copy, whatever a worker did to the source.
    """
    files, roots = set(tracked), set()
    for name in tracked:
        if match := re.fullmatch(r"((?:.*/)?src/|lib/|)(\w+/__init__\.py|\w+\.py)", name):
            is_top = f"{match[1]}__init__.py" not in files and not match[2].startswith(("test", "setup", "conftest"))
            if is_top and is_installed(match[2]):
                roots.add(match[1])
    return tuple(sorted(roots))


def build_products(checkout: Path) -> list[str]:
    """Ignored files without which an editable install does not import."""
    names = Git(checkout, as_user=True).names("ls-files", "-z", "-oi", "--exclude-standard", "--directory")
    return [name for name in names if any(fnmatch(PurePosixPath(name).name, it) for it in _BUILD_PRODUCTS)]


def carry_over(origin: Path, names: list[str], copy: Path) -> None:
    """Copy what is not yet there. No link is followed on either side."""
    for name in names:
        if leaves(origin, name) or leaves(copy, name) or os.path.lexists(copy / name):
            continue
        with contextlib.suppress(OSError):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            if (origin / name).is_dir():
                shutil.copytree(origin / name, copy / name, symlinks=True)
            else:
                shutil.copy2(origin / name, copy / name)


def is_folder_within(folder: Path, name: str) -> bool:
    return (folder / name).is_dir() and not leaves(folder, name)


def pattern_for(name: str) -> bytes:
    """A line of an ignore file that matches this path alone."""
    return os.fsencode("/" + re.sub(r"([\\*?\[ ])", r"\\\1", name.rstrip("/")).replace("\n", "?"))


def leaves(folder: Path, name: str) -> bool:
    """Whether the way from a folder to this path goes through a link."""
    return Path(os.path.realpath(folder / name)) != Path(os.path.realpath(folder), name) or ".." in Path(name).parts
