"""Folders that belong to a process for as long as it lives, and that the next process clears away once it has died."""

import contextlib
import fcntl
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """Expands a leading tilde. One that names no user stays, as in a shell."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def locked(folder: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def locked_unless_busy(folder: Path, busy: Exception) -> Iterator[None]:
    """Locks a folder, or raises `busy` at once if another process has locked it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise busy from None
        yield


def is_held(folder: Path) -> bool:
    """Tells whether a live process has locked the folder."""
    try:
        with locked(folder, fcntl.LOCK_SH | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False


def abandoned(parent: Path) -> list[Path]:
    parent.mkdir(exist_ok=True)
    with locked(parent):  # No folder is then between being made and being locked.
        return [folder for folder in parent.iterdir() if folder.is_dir() and not is_held(folder)]


@contextmanager
def own_folder(parent: Path, name: str) -> Iterator[Path]:
    for dead in abandoned(parent):
        remove(dead)
    folder = parent / name
    with ExitStack() as stack:
        with locked(parent):
            folder.mkdir()
            stack.enter_context(locked(folder))
        stack.callback(remove, folder)
        yield folder


def remove(folder: Path) -> None:
    """Deletes a folder, even what a command made read-only, as Go does to its module cache."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    with contextlib.suppress(OSError):
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)


def identity(file: Path) -> str:
    """Returns the random id that a file holds, and makes one first if there is none."""
    with locked(file.parent):
        if not file.exists() or not file.read_text():
            file.write_text(secrets.token_hex(8))
        return file.read_text()


def replace(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Writes a file so that a kill leaves the old one or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
