"""A volume's files, reached through a sandbox that has it mounted. The host never follows a link that a worker made."""

import hashlib
import json
import os
import posixpath
import re
from pathlib import PurePath

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import ConflictError, FleetError, NotFoundError
from fleet_rlm.domain.sandbox import VOLUME_FOLDERS, Sandbox
from fleet_rlm.domain.text import encodable, one_line

MAX_LISTED, MAX_PATH = 10_000, 4000
_SCRIPT = """python3 -I -c '
import itertools, json, os, sys
root, path = os.path.realpath(os.environ["ROOT"]), os.path.realpath(os.environ["TARGET"])
if os.path.commonpath([root, path]) != root:
    sys.exit(3)
if "DELETE" in os.environ:
    target = os.environ["TARGET"].rstrip("/")
    if os.path.isfile(target):
        os.remove(target)
    elif os.path.islink(target) or not os.path.isdir(target):
        sys.exit(4)
    elif os.path.relpath(path, root) in [".", *os.environ["DELETE"].split()]:
        sys.exit(7)
    elif os.listdir(target):
        sys.exit(6)
    else:
        os.rmdir(target)
if "NEW" in os.environ and os.path.lexists(path):
    sys.exit(5)
if "LIST" in os.environ:
    if not os.path.exists(path):
        sys.exit(4)
    below = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
    found = below if os.path.isdir(path) else [path]
    files = (file for file in found if os.path.isfile(file) and not os.path.islink(file))
    if "SHALLOW" in os.environ and os.path.isdir(path):
        files = (item.path for item in os.scandir(path) if not item.is_symlink() and (item.is_file() or item.is_dir()))
    named = ((os.path.relpath(file, root), file) for file in itertools.islice(files, int(os.environ["MOST"])))
    rows = [[name + "/", 0] if os.path.isdir(file) else [name, os.path.getsize(file)] for name, file in named]
    with open(os.environ["LIST"], "w") as out:
        json.dump(sorted(rows), out)
'"""


class VolumeError(FleetError):
    pass


class MissingError(VolumeError, NotFoundError):
    pass


class VolumeFile(Frozen):
    path: str
    size: int


def checked_name(name: str) -> str:
    if not re.fullmatch(r"(?!vol_|search$)[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
        raise FleetError(
            f"{name!r} cannot name a volume. Use up to 63 letters, digits, dots, dashes and underscores, starting with "
            "a letter or digit. Daytona keeps `search` and `vol_` for itself."
        )
    return name


def default_name(repository: str) -> str:
    """Names a repository's own volume, so that what workers learn in one project stays out of another."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", PurePath(repository).stem)[:40].strip("-") or "repository"
    return f"{stem.lower()}-{hashlib.sha256(os.fsencode(repository)).hexdigest()[:6]}"


class Volume:
    def __init__(self, sandbox: Sandbox) -> None:
        if sandbox.memory is None:
            raise VolumeError("This sandbox has no volume.")
        self._sandbox, self._root = sandbox, sandbox.memory

    def files(self, path: str = "", *, recursive: bool = True) -> list[VolumeFile]:
        """Lists the files at or below the path, up to `MAX_LISTED` and one more."""
        listing = f"{self._sandbox.scratch}/volume.json"
        self._check(path, LIST=listing, MOST=str(MAX_LISTED + 1), **{} if recursive else {"SHALLOW": "1"})
        return [VolumeFile(path=name, size=size) for name, size in encodable(json.loads(self._sandbox.read(listing)))]

    def is_empty(self) -> bool:
        """Tells whether there is no file. This is quicker than a listing, for which Python has to start."""
        return not self._sandbox.run('find "$ROOT" -type f -print -quit', timeout=300, env={"ROOT": self._root}).output

    def read(self, path: str, limit: int) -> bytes:
        return self._sandbox.read(self._check(path), limit)

    def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        """Writes a file whole, since a volume may allow neither appending nor renaming."""
        self._sandbox.write(self._check(path, **{} if replace else {"NEW": "1"}), data)

    def delete(self, path: str) -> None:
        """Deletes one file or an empty folder. Given a link to a file, it deletes the link."""
        self._check(path, DELETE=" ".join(VOLUME_FOLDERS))

    def _check(self, path: str, **env: str) -> str:
        """Runs `_SCRIPT`, which refuses a path that leaves the volume and does what `env` asks. Returns the path."""
        if "\0" in path or len(path) > MAX_PATH:
            raise VolumeError(f"A path in a volume has up to {MAX_PATH:,} characters, and no NUL. Give another.")
        target = posixpath.join(self._root, path)
        result = self._sandbox.run(_SCRIPT, timeout=300, env={"ROOT": self._root, "TARGET": target, **env})
        problems = {
            3: "leads out of the volume. Give a path such as memory/notes.md.",
            4: "is not in the volume.",
            6: "is a folder that is not empty. Delete what it holds first.",
            7: "is a folder that every volume has, so it cannot be deleted.",
        }
        if result.exit_code == 5:
            raise ConflictError(f"{path!r} is already in the volume. Delete it first, or choose to replace it.")
        if not result.ok:
            kind = MissingError if result.exit_code == 4 else VolumeError
            raise kind(f"{path!r} {problems.get(result.exit_code or 0) or one_line(result.output, 200)}")
        return target
