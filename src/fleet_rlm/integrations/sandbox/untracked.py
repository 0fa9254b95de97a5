"""Finds the environments and build products that a sandbox gets beside its checkout."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from fleet_rlm.integrations.git import Git

_ENVIRONMENTS = {
    r"package\.json": ("node_modules",),
    r"pyproject\.toml|setup\.py|manage\.py|Pipfile|[^/]*requirements[^/]*\.txt|requirements/[^/]*": (".venv", "venv"),
}
_PACKAGE = {re.compile(rf"(.*?/)??(?:{file})"): places for file, places in _ENVIRONMENTS.items()}
_BUILD_PRODUCTS = ("_version.py", "version.py", "__version__.py", "*.so", "*.mo", "*.egg-info")


def environments(folder: Path, tracked: list[str], *, trusted: bool) -> dict[str, Path]:
    """Finds the untracked `.venv` and `node_modules` in a folder: at its root, and beside each package."""
    places = {".venv", "venv", "node_modules"}
    for name in tracked:
        for pattern, names in _PACKAGE.items():
            if match := pattern.fullmatch(name):
                places.update(f"{match[1] or ''}{place}" for place in names)
    found = {place: folder / place for place in sorted(places) if (folder / place).is_dir()}
    return {
        place: path
        for place, path in found.items()
        if (trusted or not escapes(folder, place)) and not any(f"{name}/".startswith(f"{place}/") for name in tracked)
    }


def shadowed_roots(is_installed: Callable[[str], bool], tracked: list[str]) -> tuple[str, ...]:
    """Returns the folders of the repository that hold a package of which an environment has a copy of its own.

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
    """Lists the ignored files without which an editable install does not import."""
    names = Git(checkout, as_user=True).names("ls-files", "-z", "-oi", "--exclude-standard", "--directory")
    return [name for name in names if any(fnmatch(PurePosixPath(name).name, glob) for glob in _BUILD_PRODUCTS)]


def copy_missing(origin: Path, names: list[str], copy: Path) -> None:
    """Copies the named paths that are not yet there. No link is followed on either side."""
    for name in names:
        if escapes(origin, name) or escapes(copy, name) or os.path.lexists(copy / name):
            continue
        with contextlib.suppress(OSError):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            if (origin / name).is_dir():
                shutil.copytree(origin / name, copy / name, symlinks=True)
            else:
                shutil.copy2(origin / name, copy / name)


def is_folder_within(folder: Path, name: str) -> bool:
    return (folder / name).is_dir() and not escapes(folder, name)


def ignore(git_dir: Path, names: Iterable[str]) -> None:
    """Makes a repository ignore exactly these paths."""
    patterns = (re.sub(r"([\\*?\[ ])", r"\\\1", name.rstrip("/")).replace("\n", "?") for name in names)
    with (git_dir / "info/exclude").open("ab") as exclude:
        exclude.writelines(os.fsencode(f"\n/{pattern}") for pattern in patterns)


def escapes(folder: Path, name: str) -> bool:
    """Tells whether the way from a folder to this path goes through a link or through `..`."""
    return Path(os.path.realpath(folder / name)) != Path(os.path.realpath(folder), name) or ".." in Path(name).parts
