"""Copies the files that a user names into a folder of ours, which a sandbox then gets read-only."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.integrations.git import Git, GitError

MAX_BYTES, MAX_FILES = 2**30, 100_000


def gather(paths: Sequence[Path]) -> dict[str, Path]:
    """Returns every file, by a name that starts with the last part of the path that it came from."""
    found: dict[str, Path] = {}
    size, tops = 0, set()
    for given in dict.fromkeys(Path(os.path.abspath(expanded(path))) for path in paths):  # noqa: PTH100  Keeps links.
        if not (given.is_file() or given.is_dir()) or not os.access(given, os.R_OK):
            raise FleetError(f"{given} is no file or folder that can be read. Check the path.")
        top = next(name for name in _candidate_names(given) if name not in tops)
        tops.add(top)
        for file in _files_in(given) if given.is_dir() else [given]:
            found[Path(top, file.relative_to(given)).as_posix()] = file
            if (size := size + file.stat().st_size) > MAX_BYTES or len(found) > MAX_FILES:
                raise FleetError(
                    f"With {given} there are more than {MAX_FILES:,} files or {MAX_BYTES // 2**30} GB. Name fewer."
                )
    return found


def stage(paths: Sequence[Path], folder: Path) -> Path:
    folder.mkdir()
    for name, file in gather(paths).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / name)
        (folder / name).chmod(0o444)
    return folder


def _candidate_names(path: Path) -> Iterator[str]:
    yield path.name or "root"
    yield from (f"{path.stem}-{number}{path.suffix}" for number in range(2, MAX_FILES))


def _files_in(folder: Path) -> Iterator[Path]:
    """Yields a folder's files, and follows no link.

    It leaves out what git ignores or, outside a repository, what is hidden, since that is where secrets are kept.
    """
    try:
        names = Git(folder, as_user=True).names("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except GitError:
        names = []
    real = folder.resolve()
    for path in (folder / name for name in sorted(set(names))) if names else _walk(folder):
        if path.is_file() and path.resolve() == real / path.relative_to(folder):
            yield path
        elif (path / ".git").exists() and path.resolve() == real / path.relative_to(folder) != real:  # A submodule.
            yield from _files_in(path)


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))
