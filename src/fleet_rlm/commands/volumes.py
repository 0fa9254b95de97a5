"""Lists, reads and changes the files that workers have saved in volumes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import ConflictError, FleetError, NotFoundError, Outage, UnavailableError
from fleet_rlm.domain.sandbox import MAX_FILE, Environment, Mounts
from fleet_rlm.workspace.volumes import MAX_LISTED, Volume, VolumeFile, checked_name

_MAX_MB = MAX_FILE // 2**20


@contextmanager
def _outage_as_error() -> Iterator[None]:
    """Turns an outage into an error, since there is no mission to pause."""
    try:
        yield
    except Outage as outage:
        raise UnavailableError(str(outage)) from None


def names(app: AppContext) -> list[str]:
    with _outage_as_error():
        return app.sandboxes(app.home / "work", app.settings.sandbox).volumes()


def create(app: AppContext, name: str | None, repo: str | None) -> str:
    """Makes a volume with this name, or the one that a repository's workers use. Returns its name."""
    if repo is not None and name is None:
        repository, _, remote = app.locate(repo, "HEAD")
        name = app.volume_for(repository, remote)
    elif repo is not None or name is None:
        raise FleetError("Give either a repository or a name for the volume.")
    if checked_name(name) in names(app):
        raise ConflictError(f"The volume {name} is there already. Use that one.")
    with _mounted(app, name, write=True):
        return name


def _open(app: AppContext, name: str, *, write: bool = False) -> AbstractContextManager[Volume]:
    if name not in names(app):
        advice = f"`fleet-rlm volumes --sandbox {app.settings.sandbox}` lists them."
        raise NotFoundError(f"The {app.settings.sandbox} back end has no volume {name!r}. {advice}")
    return _mounted(app, name, write=write)


@contextmanager
def _mounted(app: AppContext, name: str, *, write: bool) -> Iterator[Volume]:
    """Opens a sandbox on a volume. The back end makes a volume that is missing."""
    kind, mounts = app.settings.sandbox, Mounts(volume=name, read_only=not write)
    with (
        _outage_as_error(),
        app.work_folder() as folder,
        closing(app.sandboxes(folder, kind).open(app.source(folder), Environment(), mounts)) as sandbox,
    ):
        yield Volume(sandbox)


def list_files(app: AppContext, name: str, path: str, *, recursive: bool) -> list[VolumeFile]:
    with _open(app, name) as volume:
        return volume.files(path, recursive=recursive)


def read_file(app: AppContext, name: str, path: str) -> bytes:
    with _open(app, name) as volume:
        try:
            return volume.read(path, MAX_FILE)
        except FileNotFoundError:
            raise NotFoundError(f"{path!r} is not in the volume. List its files.") from None
        except OSError as error:
            raise FleetError(f"Cannot read {path!r}: {error.strerror}. Name a file of up to {_MAX_MB} MB.") from None


def write_file(app: AppContext, name: str, path: str, data: bytes, *, replace: bool) -> None:
    with _open(app, name, write=True) as volume:
        if len(data) > MAX_FILE:
            raise FleetError(f"{path!r} is larger than the limit of {_MAX_MB} MB. Split it.")
        try:
            volume.write(path, data, replace=replace)
        except OSError as error:
            raise FleetError(f"Cannot write {path!r}: {error.strerror}. Give the file another path.") from None


def delete_file(app: AppContext, name: str, path: str) -> None:
    with _open(app, name, write=True) as volume:
        volume.delete(path)


def download_files(app: AppContext, name: str, path: str, folder: Path) -> list[Path]:
    """Copies the files at or below a path into a folder, where they keep their paths within the volume."""
    with _open(app, name) as volume:
        files = volume.files(path)
        if len(files) > MAX_LISTED:
            raise FleetError(f"That is more than {MAX_LISTED:,} files. Download one folder at a time.")
        for file in files:
            if file.size > MAX_FILE:
                raise FleetError(f"{file.path} is larger than the limit of {_MAX_MB} MB. Name the other files.")
            if (target := folder / file.path).exists() or not target.resolve().is_relative_to(folder.resolve()):
                raise FleetError(f"{target} is in the way, and nothing was downloaded. Choose an empty folder.")
        for file in files:
            data = volume.read(file.path, MAX_FILE)
            (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            (folder / file.path).write_bytes(data)
    return [folder / file.path for file in files]
