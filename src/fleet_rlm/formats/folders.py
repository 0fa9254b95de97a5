"""Reads the files of a Factory mission folder that go with its features."""

import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Assertion
from fleet_rlm.formats.contracts import CONTRACT, NO_ASSERTIONS, parse_contract
from fleet_rlm.formats.folder_imports import imported_documents
from fleet_rlm.formats.source import read_text

MAX_BYTES = 16 * 2**20
MAX_FILES = 2_000
FACTORY_FILES = ("services.yaml", "init.sh", "skills", "library")
PLANNED = "planned.json"
"""The features that a folder was written with, and their assertions. It shows which the user has removed since."""

_NAMES = ("features.json", "features.yaml", "features.yml")
_TASK_LISTS = (
    "tasks.md", "tasks.json", "tasks/tasks.json", ".taskmaster/tasks/tasks.json", "prd.json", "issues.jsonl",
    ".beads/issues.jsonl",
)  # fmt: skip
_IGNORED = (".git", ".DS_Store", "__pycache__", "node_modules", ".venv")


def find_features(folder: Path) -> Path:
    """Finds the features file of a mission folder, or of the one mission or task list that a repository keeps."""
    ours = ([place + name for name in _NAMES] for place in ("", ".factory/", "missions/*/", ".factory/missions/*/"))
    for patterns in (*ours, _TASK_LISTS):
        found = [path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file()]
        if len(found) > 1:
            raise FleetError(f"{folder} holds both {found[0]} and {found[1]}. Name the file that you mean.")
        if found and not found[0].resolve().is_relative_to(folder.resolve()):
            raise FleetError(f"{found[0]} is a link out of {folder}. Name the file itself.")
        if found:
            return found[0]
    raise FleetError(f"{folder} holds no features.json. Name the file itself, or use --task.")


class MissionFolder:
    def __init__(self, path: Path, *, named: bool) -> None:
        self.warnings: list[str] = []
        self._path, self._real = path, path.resolve()
        marked = named or any(os.path.lexists(path / name) for name in ("mission.md", CONTRACT, "services.yaml"))
        # In a repository's root, or beside a stray features file, AGENTS.md and library/ are not a mission's.
        self._is_own = marked and not os.path.lexists(path / ".git")

    def brief(self) -> str:
        names = ("mission.md", "AGENTS.md") if self._is_own else ("mission.md",)
        own = {name: self.text(name) for name in names}
        texts = [text for text in own.values() if text.strip()]
        texts += imported_documents(self._path, own.get("AGENTS.md", ""), self.warnings)
        return texts[0] if len(texts) == 1 else "\n\n".join(text.strip() for text in texts)

    def contract(self) -> tuple[Assertion, ...]:
        text, name = self.text(CONTRACT), str(self._path / CONTRACT)
        contract = parse_contract(text, name)
        if text.strip() and not contract:
            self.warnings.append(f"{name} {NO_ASSERTIONS}")
        return contract

    def planned(self) -> dict[str, list[str]]:
        text = self.text(PLANNED) if self._is_own else ""
        try:
            return TypeAdapter(dict[str, list[str]]).validate_json(text or "{}")
        except ValidationError:
            self.warnings.append(f"{self._path / PLANNED} is damaged, so a removed feature keeps its assertions.")
            return {}

    def factory_files(self) -> dict[str, bytes]:
        """Reads the manifest, script, skills and library: at the top, or in `.factory` as older missions have them."""
        factory_files: dict[str, bytes] = {}
        room = MAX_BYTES
        for base in (self._path / ".factory", self._path) if self._is_own else ():
            for path in (file for name in FACTORY_FILES for file in self._files(base / name)):
                try:
                    with path.open("rb") as file:
                        factory_files[f".factory/{path.relative_to(base).as_posix()}"] = data = file.read(room + 1)
                except OSError as error:
                    raise FleetError(f"Cannot read {path}: {error.strerror}. Correct that, or remove it.") from None
                room -= len(data)
                if room < 0 or len(factory_files) > MAX_FILES:
                    raise FleetError(
                        f"With {path}, the mission's skills and library are over the limit of "
                        f"{MAX_BYTES // 2**20} MB or {MAX_FILES:,} files. Move large ones to the repository."
                    )
        return factory_files

    def text(self, name: str) -> str:
        path = self._path / name
        return read_text(path) if self._is_inside(path) and path.is_file() else ""

    def _files(self, start: Path) -> Iterator[Path]:
        waiting = [start]
        while waiting:
            path = waiting.pop()
            if path.name in _IGNORED or not self._is_inside(path):
                continue
            if not path.name.isprintable():
                self.warnings.append(f"{str(path)!r} is left out for its name. Rename it.")
            elif path.is_file():
                yield path
            elif path.is_dir() and path.is_symlink():
                self.warnings.append(f"{path} is a link to a folder, so it is left out. Put a copy there.")
            elif path.is_dir():
                waiting += sorted(path.iterdir(), reverse=True)

    def _is_inside(self, path: Path) -> bool:
        inside = Path(os.path.realpath(path)).is_relative_to(self._real)
        if not inside and os.path.lexists(path):
            self.warnings.append(f"{path} leads out of the mission folder, so it is left out. Put a copy there.")
        return inside
