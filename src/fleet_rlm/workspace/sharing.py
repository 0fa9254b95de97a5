"""Gives machines that share no disk the same files as the coordinator's sandboxes get.

Every file is named for its content, and belongs to the repository rather than to a mission. So it is stored once, and a
machine fetches only the names that it lacks.

    history/COMMIT    a pack of what the commit adds to the history that was stored before it
    tags/DIGEST       a pack of the annotated tags
    submodule/COMMIT  a pack of a submodule's pinned commit, without its history
    lfs/OID           a Git LFS object
    context/DIGEST    a zip file of what was given with --context
    setup/DIGEST      git's own small files in a mirror, the name of the context, and which others there are, as JSON
"""

import base64
import hashlib
import io
import json
import os
import tempfile
import threading
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.store import SharedFiles
from fleet_rlm.integrations import folders
from fleet_rlm.integrations.git import Git, object_format, submodules
from fleet_rlm.workspace import attributes, lfs
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository

_MIRROR_FILES = ("shallow", "info/exclude", "packed-refs", *attributes.FILES)


def key_of(repository: Repository, place: str, base: str) -> str:
    """Name the store of a repository's files. `place` says which repository it is, to every machine.

    A pack leaves out what earlier ones reach, which holds only among clones that lack the same objects. So each depth
    of a shallow clone has its own store, and so has each base of a partial one.
    """
    shallow = repository.path_of("shallow")
    lacks = shallow.read_text() if shallow.exists() else ""
    lacks += base if repository.git.maybe("config", "--get-regexp", r"remote\..*\.promisor") else ""
    return hashlib.sha256(os.fsencode(f"{place}\0{lacks}")).hexdigest()[:24]


class Publisher:
    """The coordinator's side. Any thread may call it."""

    def __init__(self, files: SharedFiles, mirror: Mirror, context: Path | None) -> None:
        self._files, self._mirror, self._context = files, mirror, context
        self._lock, self._names = threading.Lock(), set[str]()
        self._others: set[str] = set()
        """The submodules' commits and the LFS objects that the published commits have on this machine."""
        self.published: set[str] = set()
        """The commits that are known to be whole in the store."""

    def publish_setup(self, base: str) -> str:
        """Store all that a machine needs to begin, and return the name of the file that it starts from."""
        self.publish(base)
        mirror = self._mirror
        with self._lock:
            if tags := mirror.git("for-each-ref", "--format=%(objectname)").split():
                self._put_pack(f"tags/{_digest(' '.join(tags).encode())}", mirror.git, [*tags, f"^{base}"], "--revs")
            own = {name: path.read_bytes() for name in _MIRROR_FILES if (path := mirror.path / name).exists()}
            files = {name: base64.b64encode(content).decode() for name, content in own.items()}
            context = self._context and self._put_context(self._context)
            # With these the name changes once the user has fetched more of them, and every machine then joins anew.
            others = _digest(" ".join(sorted(self._others)).encode())
            data = json.dumps({"files": files, "context": context, "others": others}).encode()
            self._put(name := f"setup/{_digest(data)}", io.BytesIO(data))
        return name

    def publish(self, commit: str) -> None:
        """Store a commit of the mirror. Its history comes last, so whoever has that can also get its other files."""
        mirror, root = self._mirror, self._mirror.repository.root
        with self._lock:
            if commit in self.published:
                return
            self._names = self._names or self._files.names()
            for found in (found for found in submodules(mirror.git, commit, root) if found.is_available):
                self._others.add(found.commit)
                if (name := f"submodule/{found.commit}") not in self._names:
                    git = Git(root / found.path)
                    self._put_pack(name, git, git("rev-list", "--objects", "--no-walk", found.commit).split("\n"))
            mirror.take_lfs_objects(commit)
            for pointer in _lfs_pointers(mirror, commit):
                if pointer in mirror.lfs_store:
                    self._others.add(pointer.oid)
                    with mirror.lfs_store.path(pointer).open("rb") as file:
                        self._put(f"lfs/{pointer.oid}", file)
            if (name := f"history/{commit}") not in self._names:
                revisions = [commit, *(f"^{tip}" for tip in self._stored_commits())]
                self._put_pack(name, mirror.git, revisions, "--revs", "--missing=allow-any")
            self.published.add(commit)

    def _stored_commits(self) -> list[str]:
        """List the stored commits that this machine has, those of other missions among them."""
        stored = "".join(f"{name.partition('/')[2]}\n" for name in self._names if name.startswith("history/"))
        check = ("cat-file", "--batch-check=%(objectname)")
        lines = self._mirror.git(*check, stdin=stored.encode(), env=self._mirror.users_objects).split("\n")
        return [line for line in lines if line and not line.endswith(" missing")]

    def _put_pack(self, name: str, git: Git, lines: Iterable[str], *options: str) -> None:
        if name in self._names:
            return
        with tempfile.TemporaryDirectory(dir=self._mirror.path) as folder:
            request, env = os.fsencode("\n".join([*lines, ""])), self._mirror.users_objects
            made = git("pack-objects", "-q", *options, f"{folder}/out", stdin=request, env=env)
            with Path(folder, f"out-{made}.pack").open("rb") as pack:
                self._put(name, pack)

    def _put_context(self, folder: Path) -> str:
        with tempfile.TemporaryFile(dir=self._mirror.path) as file:
            with zipfile.ZipFile(file, "w") as archive:
                for path in sorted(path for path in folder.rglob("*") if path.is_file()):
                    entry = zipfile.ZipInfo(path.relative_to(folder).as_posix())  # With no time, so equal files match.
                    archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, 1)
            file.seek(0)
            name = f"context/{hashlib.file_digest(file, 'sha256').hexdigest()}"
            file.seek(0)
            self._put(name, file)
        return name

    def _put(self, name: str, file: IO[bytes]) -> None:
        if name not in self._names:
            self._files.put(name, file)
            self._names.add(name)


class Replica:
    """Another machine's side: a repository in its home that stands in for the user's checkout, for every mission."""

    def __init__(self, files: SharedFiles, folder: Path, base: str) -> None:
        self._files, self._format, self.repository = files, object_format(base), Repository(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with folders.locked(folder):
            self._init(folder)

    def make_mirror(self, setup: str, base: str, folder: Path) -> Mirror:
        """Make a mission's mirror in a work folder."""
        with self._downloaded(setup) as file:
            files = json.load(file)["files"]
        mirror = Mirror.empty(folder / "mirror.git", self.repository, base)
        contents = {name: base64.b64decode(files[name]) for name in _MIRROR_FILES if name in files}
        tags = contents.pop("packed-refs", b"")
        for name, content in contents.items():
            (mirror.path / name).write_bytes(content)
        if not self.fetch(mirror, base):
            raise FleetError("The database lacks the mission's history. `fleet-rlm resume` stores it again.")
        mirror.copy_from_user(b"\n".join([*(line.split()[0] for line in tags.splitlines()), f"^{base}".encode()]))
        (mirror.path / "packed-refs").write_bytes(tags)
        return mirror

    def fetch_context(self, setup: str, folder: Path) -> Path:
        with self._downloaded(setup) as file:
            name = json.load(file)["context"]
        (staged := folder / "context").mkdir()
        with self._downloaded(name) as file, zipfile.ZipFile(file) as archive:
            archive.extractall(staged)
        return staged

    def fetch(self, mirror: Mirror, commit: str, known: Iterable[str] = ()) -> bool:
        """Put a commit into a mirror that has the `known` ones, with its other files. False if it is not stored yet."""
        with folders.locked(self.repository.root):
            if f"history/{commit}" not in (names := self._fetch_history()):
                return False
            mirror.copy_from_user("\n".join([commit, *(f"^{other}" for other in known)]).encode())
            self._fetch_files(mirror, commit, names, self.repository)
        return True

    def _fetch_history(self) -> set[str]:
        """Add the packs that this machine lacks, and return the names of all that is stored."""
        names = self._files.names()
        for name in (name for name in names if name.startswith(("history/", "tags/"))):
            self._add_pack(name, self.repository.root)
        return names

    def restore(self, clone: Repository, commits: Sequence[str]) -> None:
        """Give a clone those of these commits that are stored, with their other files, so that it can coordinate."""
        with folders.locked(self.repository.root), tempfile.TemporaryDirectory(dir=self.repository.root) as folder:
            names = self._fetch_history()
            mirror = Mirror.borrowing(Path(folder, "git"), self.repository, commits[0])
            for commit in (commit for commit in commits if f"history/{commit}" in names):
                clone.git("fetch", "-q", "--no-tags", "--no-write-fetch-head", str(self.repository.root), commit)
                self._fetch_files(mirror, commit, names, clone)

    def _fetch_files(self, mirror: Mirror, commit: str, names: set[str], into: Repository) -> None:
        # A submodule's own submodules show only once it is there.
        while missing := [
            found
            for found in submodules(mirror.git, commit, into.root)
            if not found.is_available and f"submodule/{found.commit}" in names
        ]:
            for found in missing:
                folder = (into.root / found.path).resolve()
                if not folder.is_relative_to(into.root.resolve()) or ".git" in Path(found.path.lower()).parts:
                    raise FleetError(f"The submodule {found.path} has a path that cannot be used.")
                self._init(folder)
                if not self._add_pack(f"submodule/{found.commit}", folder):
                    raise FleetError(f"The submodule {found.path} is damaged. Remove {into.root}.")
        store = lfs.Store.of(into)
        wanted = _lfs_pointers(mirror, commit) if any(name.startswith("lfs/") for name in names) else ()
        for pointer in (pointer for pointer in wanted if pointer not in store and f"lfs/{pointer.oid}" in names):
            with self._downloaded(f"lfs/{pointer.oid}") as file:
                store.add(file.read())

    def _init(self, folder: Path) -> None:
        if not (folder / ".git/HEAD").exists():
            folder.mkdir(parents=True, exist_ok=True)
            Git(folder)("init", "-q", "--template=", f"--object-format={self._format}")

    def _add_pack(self, name: str, folder: Path) -> bool:
        """Return whether the pack was new. git writes the index last, so a pack that has one is whole."""
        pack = folder / f".git/objects/pack/pack-{_digest(name.encode())}.pack"
        if pack.with_suffix(".idx").exists():
            return False
        with pack.open("wb") as file:
            self._files.get(name, file)
        Git(folder)("index-pack", str(pack))
        return True

    @contextmanager
    def _downloaded(self, name: str) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile(dir=self.repository.root / ".git") as file:
            self._files.get(name, file)
            file.seek(0)
            yield file


def _lfs_pointers(mirror: Mirror, commit: str) -> list[lfs.Pointer]:
    return list(lfs.pointers(mirror.tree(commit)).values()) if attributes.may_filter(mirror.git, commit) else []


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:40]
