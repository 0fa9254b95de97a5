"""Moves a mirror in parts that fit a database's rows, for machines that share no disk.

Part 0 is a JSON object of git's own small files, in base64. The other parts, joined, are a pack.
"""

import base64
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fleet_rlm.workspace import attributes
from fleet_rlm.workspace.mirror import Mirror

PART = 8 * 2**20
_FILES = ("shallow", "info/exclude", "packed-refs", *attributes.FILES)


def export(mirror: Mirror, commit: str, since: str | None) -> Iterator[bytes]:
    """Yields the parts that bring a mirror from `since`, or from nothing at all, to the commit."""
    files = {name: mirror.path / name for name in _FILES if not since and (mirror.path / name).exists()}
    yield json.dumps({name: base64.b64encode(path.read_bytes()).decode() for name, path in files.items()}).encode()
    revisions = [commit, *([f"^{since}"] if since else mirror.git("for-each-ref", "--format=%(objectname)").split())]
    with tempfile.TemporaryDirectory(dir=mirror.path) as folder:
        name = mirror.git("pack-objects", "-q", "--revs", f"{folder}/out", stdin="\n".join([*revisions, ""]).encode())
        with Path(folder, f"out-{name}.pack").open("rb") as pack:
            yield from iter(lambda: pack.read(PART), b"")


def unpack(mirror: Mirror, number: int, parts: Iterator[bytes]) -> None:
    files, pack = json.loads(next(parts)), mirror.path / f"objects/pack/pack-{number}.pack"
    with pack.open("wb") as file:
        file.writelines(parts)
    mirror.git("index-pack", str(pack))
    for name in filter(files.__contains__, _FILES):
        (mirror.path / name).write_bytes(base64.b64decode(files[name]))
