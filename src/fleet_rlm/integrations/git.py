"""Runs git on the host. It is never pointed at a folder that a sandbox has been able to write."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fleet_rlm.domain.errors import FleetError

SUBMODULE, LINK = "160000", "120000"
LFS_OBJECTS = "objects/lfs"
"""Where a mirror keeps LFS objects. Sandboxes can read its `objects` folder."""

_NO_PROGRAMS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "gc.auto=0")
_DURABLE = ("-c", "core.fsync=committed,reference")  # After a power cut, the branch must be where the database says.
_USER_VARIABLES: tuple[str, ...] = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG", "GIT_EXEC_PATH", "GIT_CEILING_")
_USER_VARIABLES += ("GIT_SSH", "GIT_ASKPASS", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_")


def object_format(commit: str) -> str:
    return "sha1" if len(commit) == 40 else "sha256"


class GitError(FleetError):
    def __init__(self, command: str, folder: Path, said: str) -> None:
        super().__init__(f"git {command} failed in {folder}: {said}")
        self.said = said


class Entry(NamedTuple):
    mode: str
    object: str
    size: int

    @property
    def is_file(self) -> bool:
        return self.mode not in (SUBMODULE, LINK)


@dataclass(frozen=True)
class Git:
    folder: Path
    as_user: bool = False
    """Whether the user's own configuration applies. Hooks never run."""

    def __call__(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.raw(*args, stdin=stdin, env=env)).removesuffix("\n")

    def maybe(self, *args: str) -> str | None:
        """Runs a command, and returns None if it fails."""
        try:
            return self(*args)
        except GitError:
            return None

    def names(self, *args: str) -> list[str]:
        """Runs a command with `-z`, and returns the entries that it prints."""
        return [os.fsdecode(name) for name in self.raw(*args).split(b"\0") if name]

    def files(self, commit: str) -> list[str]:
        return self.names("ls-tree", "-rz", "--name-only", commit)

    def entries(self, commit: str, *options: str) -> dict[str, Entry]:
        """Lists a commit's whole tree, by path. The options are those of `git ls-tree`."""
        found = {}
        for line in self.names("ls-tree", "-rlz", "--full-tree", *options, commit):
            details, _, path = line.partition("\t")
            mode, _, object_, size = details.split()
            found[path] = Entry(mode, object_, int(size) if size.isdigit() else 0)
        return found

    @contextlib.contextmanager
    def temporary_index(self, tree: str, parent: Path) -> Iterator[dict[str, str]]:
        """Reads a tree into an index in a new folder in `parent`, and yields the variables that make git use it."""
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": folder}
            self("read-tree", tree, env=env)
            yield env

    def blobs(self, objects: Mapping[str, str]) -> Iterator[tuple[str, bytes]]:
        """Reads many objects in one call. Given their ids by path, it yields each path with its content."""
        request, end = "".join(f"{id_}\n" for id_ in objects.values()).encode(), -1
        batch = self.raw("cat-file", "--batch=%(objectsize)", stdin=request) if objects else b""
        for path in objects:
            start = batch.index(b"\n", end + 1) + 1
            end = start + int(batch[end + 1 : start])
            yield path, batch[start:end]

    def raw(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        ok: int = 0,
        timeout: float | None = None,
    ) -> bytes:
        """Runs a command, and returns its output as bytes. `ok` is an exit code that counts as success, beside 0."""
        command = ["git", "-C", os.fspath(self.folder), *_NO_PROGRAMS, *(_DURABLE if self.as_user else ()), *args]
        pipe, variables = subprocess.PIPE, {**self._environment(), **(env or {})}
        try:
            # In a session of its own, so that Ctrl-C cuts short no other thread's write.
            git = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, start_new_session=True)
        except FileNotFoundError:
            raise FleetError("git is not installed. Install it with your package manager.") from None
        with git:
            try:
                stdout, stderr = git.communicate(stdin, timeout)
            except BaseException as error:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(git.pid, signal.SIGTERM)
                if isinstance(error, subprocess.TimeoutExpired):
                    raise GitError(args[0], self.folder, f"there was no answer within {timeout:g} s") from None
                raise
        if git.returncode not in (0, ok):
            raise GitError(args[0], self.folder, stderr.decode(errors="replace").strip())
        return stdout

    def _environment(self) -> dict[str, str]:
        kept = _USER_VARIABLES if self.as_user else ("GIT_EXEC_PATH",)
        env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_") or key.startswith(kept)}
        env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}
        if not self.as_user:
            env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}
        return env


class Submodule(NamedTuple):
    path: str
    """From the root of the outermost repository."""
    commit: str
    is_available: bool
    """Whether the user has it checked out, and has this commit of it."""


def submodules(git: Git, commit: str, checkout: Path, prefix: str = "") -> Iterator[Submodule]:
    """Lists a commit's submodules, each before those inside it."""
    for name, (mode, pinned, _) in git.entries(commit, "-d").items():
        if mode != SUBMODULE:
            continue
        path = prefix + name
        inner = Git(checkout / path)
        has_git = os.access(inner.folder / ".git", os.R_OK)
        is_there = has_git and inner.folder.resolve().is_relative_to(checkout.resolve())
        is_available = is_there and inner.maybe("cat-file", "-e", f"{pinned}^{{commit}}") is not None
        yield Submodule(path, pinned, is_available)
        if is_available:
            yield from submodules(inner, pinned, checkout, f"{path}/")
