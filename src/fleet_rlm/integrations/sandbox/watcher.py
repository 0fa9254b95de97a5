"""The part of the guest that learns from inotify which files of the checkout have been written.

The host sends this file's text to the guest. Like the guest, it imports only the standard library, and works from
Python 3.9.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

MAX_WATCHED = 10_000  # Folders. The kernel's own limit is shared with the user's other programs.
MAX_PATHS = 500
WRITES = 0xFCE  # All events but opening and reading.
IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE, IN_DELETE_SELF = 0x40, 0x80, 0x100, 0x200, 0x400
IN_IGNORED, IN_ISDIR = 0x8000, 0x40000000


class Watcher:
    """Lists the files that are written below a folder. Wherever it cannot be sure, it gives None."""

    def __init__(self, root: str) -> None:
        self.root, self.libc = Path(root), ctypes.CDLL(None)
        self.queue = self.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self.folders: dict[int, Path] = {}
        """The folder of each watch."""

    def touched_paths(self) -> list[str] | None:
        if self.queue < 0:
            return None
        try:
            paths = self._touched_files()
        except OSError:
            os.close(self.queue)
            self.queue = -1
            return None
        if paths is None or len(paths) > MAX_PATHS or any(map(_has_other_names, paths)):
            return None
        return sorted(str(path.relative_to(self.root)) for path in paths)

    def _touched_files(self) -> set[Path] | None:
        """Reads the events, and watches any new folders. Raises `OSError` if one cannot be watched."""
        events = list(self._events())
        if not self.folders or any(path is None or _is_unclear(mask) for path, mask in events):
            self.folders = {}
            self._watch(self.root)
            return None
        files: set[Path] = set()
        written: set[Path] = set()
        is_sure = True
        for path, mask in events:
            assert path
            if mask & (IN_DELETE | IN_MOVED_TO) and path in written:
                is_sure = False  # What was written and is gone may have been a hard link to another file.
            if not mask & (IN_DELETE | IN_MOVED_FROM):
                written.add(path)
            if not mask & IN_ISDIR:
                files.add(path)
            elif mask & IN_CREATE:
                files.update(map(Path, self._watch(path)))
        return files if is_sure else None

    def _events(self) -> Iterator[tuple[Path | None, int]]:
        """Yields the path and the mask of each event. The path is None where events were lost."""
        data, offset = b"", 0
        with contextlib.suppress(BlockingIOError):
            data = os.read(self.queue, 2**23)
        while offset < len(data):
            watch, mask, _, length = struct.unpack_from("iIII", data, offset)
            name = os.fsdecode(data[offset + 16 : offset + 16 + length].rstrip(b"\0"))
            offset += 16 + length
            if mask & IN_IGNORED:
                self.folders.pop(watch, None)
            elif not mask & IN_DELETE_SELF:
                yield self.folders[watch] / name if name and watch in self.folders else None, mask

    def _watch(self, top: Path) -> list[str]:
        """Watches a folder and those below it, and returns their files. Mounts are read-only, and are left out."""
        places = (line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
        mounts = {os.fsdecode(place.decode("unicode_escape").encode("latin-1")) for place in places}
        found, files = [top], []
        for folder in found:
            if folder != self.root and (folder.is_symlink() or not folder.is_dir()):
                continue
            watch = self.libc.inotify_add_watch(self.queue, os.fsencode(folder), WRITES)
            if watch < 0 or len(self.folders) >= MAX_WATCHED:
                raise OSError(f"{folder} cannot be watched.")
            self.folders[watch] = folder
            with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        files.append(entry.path)
                    elif entry.path not in mounts:
                        found.append(Path(entry.path))
        return files


def _is_unclear(mask: int) -> bool:
    """Tells whether a folder was moved or changed its mode, which can affect any file in it."""
    return bool(mask & IN_ISDIR) and not mask & (IN_CREATE | IN_DELETE)


def _has_other_names(path: Path) -> bool:
    try:
        return path.lstat().st_nlink > 1
    except OSError:
        return False
