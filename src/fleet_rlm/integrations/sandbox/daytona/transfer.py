"""Puts a commit and staged files into a Daytona sandbox. They go from here, so it needs no access to the repository."""

import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import Source
from fleet_rlm.domain.text import one_line
from fleet_rlm.integrations.git import Git, object_format
from fleet_rlm.integrations.sandbox import checkout, untracked
from fleet_rlm.integrations.sandbox.daytona.sandbox import STATE, DaytonaSandbox

DEPTH = 50
"""Commits of history that a sandbox gets. An install gets all, with the tags that versions are derived from."""
_CHECK_OUT = """
git init -q --template= -b work --object-format="$FORMAT" && tar -xf "$ARCHIVE" -C .git && rm "$ARCHIVE" &&
printf %s "$CONFIG" >> .git/config && GIT_CONFIG_NOSYSTEM=1 git read-tree --reset -u HEAD
"""


def check_out(sandbox: DaytonaSandbox, source: Source, ignored: Iterable[str], folder: Path, *, whole: bool) -> None:
    git = Git(source.git_dir)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        draft = Path(name)
        (draft / "objects/pack").mkdir(parents=True)
        config = checkout.fill_git_folder(source, draft, shutil.copyfile, with_tags=whole)
        untracked.ignore(draft, ignored)
        if whole:
            wanted = git("for-each-ref", "--format=%(objectname)").split()
        else:
            boundary = _shallow_boundary(git, source.commit)
            wanted = [f"--shallow {commit}" for commit in boundary]
            if boundary:
                with (draft / "shallow").open("a") as shallow:
                    shallow.writelines(f"{commit}\n" for commit in boundary)
        revisions = "\n".join([*wanted, source.commit, ""]).encode()
        git("pack-objects", "-q", "--revs", str(draft / "objects/pack/pack"), stdin=revisions)
        archive = send(sandbox, draft, folder)
    run_checked(sandbox, _CHECK_OUT, ARCHIVE=archive, FORMAT=object_format(source.commit), CONFIG=config)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        checkout.fill_submodules(source, Path(name))
        if any(Path(name).iterdir()):
            run_checked(sandbox, 'tar -xf "$ARCHIVE" && rm "$ARCHIVE"', ARCHIVE=send(sandbox, Path(name), folder))


def _shallow_boundary(git: Git, commit: str) -> list[str]:
    lines = [line.split() for line in git("rev-list", "--parents", f"--max-count={DEPTH}", commit).splitlines()]
    within = {line[0] for line in lines}
    return [line[0] for line in lines if not within.issuperset(line[1:])]


def send(sandbox: DaytonaSandbox, content: Path, folder: Path) -> str:
    """Uploads a folder's content as a tar file, and returns that file's path in the sandbox."""

    def as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tempfile.NamedTemporaryFile(dir=folder) as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for entry in content.iterdir():
                archive.add(entry, entry.name, filter=as_root)
        file.flush()
        return upload(sandbox, Path(file.name))


def upload(sandbox: DaytonaSandbox, file: Path) -> str:
    sandbox.call(lambda: sandbox.remote.fs.upload_file(os.fspath(file), f"{STATE}/upload.tar"))
    return f"{STATE}/upload.tar"


def run_checked(sandbox: DaytonaSandbox, script: str, **env: str) -> None:
    if not (result := sandbox.run(script, timeout=1800, env=env)).ok:
        raise FleetError(
            f"The Daytona sandbox could not be set up: {one_line(result.output, 400)} "
            "FLEET_RLM_DAYTONA_IMAGE needs bash, git, tar and Python 3.9 or later."
        )
