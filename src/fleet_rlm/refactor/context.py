"""Analyses a project's commits, and runs them in sandboxes with the dependencies of the original checkout."""

import io
import json
import math
import os
import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Any

from fleet_rlm.analysis.code import Code
from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.refactoring import Config, Forward, Launch, Metrics
from fleet_rlm.domain.sandbox import Mounts, Sandbox
from fleet_rlm.domain.text import clip, printable
from fleet_rlm.integrations import folders
from fleet_rlm.refactor import checkout
from fleet_rlm.refactor.project import Project, save
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.sources import code_of

MAX_METRICS = 1000
_RUN = """
mkdir -p "$OUTPUT_DIR"
[ -z "$FLEET_REFACTOR_PROBE" ] || export PYTHONPATH="$FLEET_REFACTOR_REPORT${PYTHONPATH:+:$PYTHONPATH}"
bash "$FLEET_REFACTOR_REPORT/command" > "$OUTPUT_DIR/stdout.txt" 2> "$OUTPUT_DIR/stderr.txt"
"""
_GATHER = """
cd "$FLEET_REFACTOR_REPORT"
grep -av '^[[:space:]]*$' "$OUTPUT_DIR/stdout.txt" | tail -n 1 | tail -c 1000000 > last
tail -qc 1200 "$OUTPUT_DIR/stdout.txt" "$OUTPUT_DIR/stderr.txt"
# The smallest files first, up to 100 MB. It is Python because macOS lacks the options of find and awk for this.
python3 -I -S - 2> /dev/null <<'END'
import os, tarfile
with tarfile.open("output.tar", "w", dereference=True) as archive:
    os.chdir(os.environ["OUTPUT_DIR"])
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(".") for name in names]
    files = sorted((os.path.getsize(path), path) for path in paths if os.path.isfile(path) and not os.path.islink(path))
    room = 100 * 2**20
    for size, path in files:
        room -= size + 2048
        if room > 0 and os.access(path, os.R_OK):
            archive.add(path)
END
"""


class ProjectContext:
    """What the steps of a round share: the settings, the mirrors, the verifier and the analysed commits."""

    def __init__(
        self,
        app: AppContext,
        folder: Path,
        repository: Repository,
        source: Path,
        original: str,
        config: Config,
        stop: Event,
        report: Report,
    ) -> None:
        self.app, self.config, self.original, self.stop, self.report = app, config, original, stop, report
        self.repository, self._folder, self._codes = repository, folder, dict[str, Code]()
        self.code_mirror = Mirror.create(folder / "mirror.git", repository, original)
        # The copy is mounted over the source, so that an editable install there imports the copy.
        has_source = (source / ".git").exists()
        self.mirror = replace(self.code_mirror, repository=Repository(source)) if has_source else self.code_mirror
        self.verifier = app.verifier(self.mirror, original, app.settings.sandbox, report).stopped_by(stop, report)

    def note(self, *lines: str) -> None:
        self.report(Note(text="\n  ".join(lines)))

    def fetch(self, commit: str) -> str:
        """Copies a commit from `code/` into the mirror, and returns it."""
        if not self.mirror.has(commit):
            self.code_mirror.copy_from_user(f"{commit}\n^{self.original}".encode())
            self.code_mirror.take_lfs_objects(commit)
        return commit

    def code_at(self, commit: str) -> Code:
        if commit not in self._codes:
            earlier = next(iter(self._codes.values()), None)
            self._codes[commit] = code_of(self.mirror.tree(self.fetch(commit)), earlier)
        return self._codes[commit]

    def patch(self, old: str, new: str) -> bytes:
        commits = self.fetch(old), self.fetch(new)
        return self.mirror.git.raw("diff-tree", "-r", "-p", "--binary", "--no-renames", *commits)

    @cached_property
    def mounts(self) -> Mounts:
        return self.app.mounts(self._folder, None, [Path(path) for path in self.config.context])

    def execute(self, launch: Launch, folder: Path) -> Launch:
        """Runs a launch in a new sandbox. `launch.json` gets the result last, so a folder with a result is whole."""
        environments = self.verifier.environments
        folders.replace(folder / "change.patch", self.patch(self.original, launch.commit))
        with closing(environments.open(launch.commit, None, self.mounts)) as sandbox:
            environments.start_services(sandbox)
            ours = f"{sandbox.scratch}/launch"
            env = {"OUTPUT_DIR": f"{sandbox.scratch}/output", "DATA_DIR": sandbox.context or "", "PYTHONHASHSEED": "0"}
            env |= {"FLEET_REFACTOR_REPORT": ours, "FLEET_REFACTOR_PROBE": launch.probe}
            sandbox.write(f"{ours}/command", os.fsencode(launch.command))
            sandbox.write(f"{ours}/sitecustomize.py", (Path(__file__).parent / "probe/sitecustomize.py").read_bytes())
            result = sandbox.run(_RUN, timeout=self.config.timeout, env=env, stop=self.stop)
            output = printable(sandbox.run(_GATHER, timeout=600, env=env, stop=self.stop).output).strip()
            found = {name: _read(sandbox, f"{ours}/{name}") for name in ("last", "loaded", "forwards", "output.tar")}
            root = f"{sandbox.root}/"
        _unpack(found["output.tar"], folder / "output")
        loaded = {path.removeprefix(root) for path in os.fsdecode(found["loaded"]).splitlines()}
        done = launch.replace(
            exit_code=result.exit_code or int(not result.ok),
            problem="" if result.ok else f"`{clip(launch.command, 300)}` {result.ending}:\n{output}",
            seconds=round(result.seconds, 2),
            metrics=metrics(found["last"]),
            loaded=tuple(sorted(loaded.intersection(self.mirror.tree(launch.commit).entries))),
            forwards=tuple(_forwards(found["forwards"])),
        )
        save(done, folder / "launch.json")
        return done


@contextmanager
def opened(app: AppContext, project: Project, stop: Event, report: Report) -> Iterator[ProjectContext]:
    origin, code = project.plan().repo, checkout.opened(project.code)
    if not code.find(origin.commit):
        raise FleetError(f"{project.code} lacks the original commit {origin.commit[:12]}. Correct repo in plan.json.")
    with app.work_folder() as folder:
        yield ProjectContext(app, folder, code, Path(origin.path), origin.commit, project.config(), stop, report)


def metrics(line: bytes) -> Metrics:
    """Reads the numbers in a JSON object. Those in inner objects and lists are named `outer.inner`."""

    def numbers(name: str, value: Any) -> Iterator[tuple[str, float | None]]:
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from numbers(f"{name}.{key}" if name else str(key), item)
        elif value is None or isinstance(value, float):
            yield printable(name), value if value is not None and math.isfinite(value) else None

    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(line.strip().rpartition(b"\r")[2], parse_int=float), dict):
            return dict(list(numbers("", data))[:MAX_METRICS])
    return {}


def _forwards(lines: bytes) -> Iterator[Forward]:
    with suppress(ValueError):
        yield from map(Forward.model_validate_json, lines.splitlines()[:8])


def _read(sandbox: Sandbox, path: str) -> bytes:
    with suppress(OSError):
        return sandbox.read(path)
    return b""


def _unpack(archive: bytes, folder: Path) -> None:
    """Unpacks only plain files, and only into the folder, since the archive comes from the sandbox."""
    folder.mkdir(exist_ok=True)
    with suppress(tarfile.TarError), tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
        for member in (entry for entry in tar if entry.isfile() and not entry.issparse()):
            stays_inside = not member.name.startswith("/") and ".." not in member.name.split("/")
            if stays_inside and (file := tar.extractfile(member)):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(file.read())
