"""Stores the pack of an attempt's change.

Each step gives a whole new pack. A large one is cut into chunks at places that its content decides, so the bytes of an
unchanged file give the same chunks again, and only the others are written.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from fleet_rlm.integrations.database.tables import pack_chunks, packs

_MIN_CHUNK, _MAX_CHUNK = 2**14, 2**18
_BOUNDARY = b"\xa7\x1c"
"""Any two bytes would do. In compressed data they come about once in 64 KB."""


def read(db: sa.Connection, key: Mapping[str, object]) -> bytes:
    data: bytes = db.scalar(sa.select(packs.c.data).filter_by(**key).execution_options(binary=True)) or b""
    if not data.startswith(b"["):  # A pack starts with PACK, and a list of chunks is JSON.
        return data
    stored = db.execute(
        sa.select(pack_chunks.c.digest, pack_chunks.c.data).filter_by(**key).execution_options(binary=True)
    )
    chunks = {row.digest: row.data for row in stored}
    return b"".join(chunks[digest] for digest in json.loads(data))


def write(db: sa.Connection, key: Mapping[str, object], tree: str, pack: bytes) -> None:
    """Store the pack of a tree, unless it is the one that is stored."""
    old = db.execute(
        sa.select(packs.c.tree, sa.func.substr(packs.c.data, 1, 1).label("start")).filter_by(**key)
    ).first()
    if old and old.tree == tree:
        return
    chunks = [(hashlib.sha256(chunk).hexdigest(), chunk) for chunk in _chunks(pack)] if len(pack) > _MAX_CHUNK else []
    if chunks or (old and old.start == b"["):
        stored, wanted = set(db.scalars(sa.select(pack_chunks.c.digest).filter_by(**key))), dict(chunks)
        if unused := stored - wanted.keys():
            db.execute(pack_chunks.delete().filter_by(**key).where(pack_chunks.c.digest.in_(unused)))
        if new := [{**key, "digest": digest, "data": wanted[digest]} for digest in wanted.keys() - stored]:
            db.execute(pack_chunks.insert(), new)
    row = {"tree": tree, "data": json.dumps([digest for digest, _ in chunks]).encode() if chunks else pack}
    db.execute(packs.update().filter_by(**key) if old else packs.insert().values(**key), row)


def _chunks(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        found = data.find(_BOUNDARY, start + _MIN_CHUNK, start + _MAX_CHUNK)
        end = start + _MAX_CHUNK if found < 0 else found
        yield data[start:end]
        start = end
