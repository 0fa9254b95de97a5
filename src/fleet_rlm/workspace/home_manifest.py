"""A repository's manifest that is kept in the home, for users who cannot commit one."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fleet_rlm.domain.check import Check
from fleet_rlm.formats.manifest import MANIFEST, parse_commands, parse_env, parse_known_failures, parse_services
from fleet_rlm.formats.source import read_text
from fleet_rlm.workspace.lending import check_variable
from fleet_rlm.workspace.repository import Repository


def check_manifest(text: str, name: str) -> None:
    """Raises `FleetError` for a manifest that cannot be used. The message calls it `name`."""
    for parse in (parse_commands, parse_services, parse_known_failures):
        parse(text, name)
    for variable, value in parse_env(text, name).items():
        check_variable(variable, value, f"{name}, under `env`")


def usage_note(file: Path) -> str:
    """Tells the user that a manifest in the home takes the place of the repository's."""
    return f"The manifest is {file}. It is used in the place of {MANIFEST}, so make any change there."


@dataclass(frozen=True)
class HomeManifest:
    folder: Path

    @classmethod
    def of(cls, home: Path, repository: Repository) -> Self:
        name = re.sub(r"[^A-Za-z0-9_-]", "-", repository.root.name)[:40]
        return cls(home / "manifests" / f"{name}-{hashlib.sha256(os.fsencode(repository.root)).hexdigest()[:12]}")

    @property
    def file(self) -> Path:
        return self.folder / "services.yaml"

    @property
    def draft(self) -> Path:
        """The file that `init --explore` writes. It has no effect until the user adopts it."""
        return self.folder / "draft.yaml"

    def factory_files(self) -> dict[str, bytes]:
        """Returns the manifest under the path that it stands in for, or nothing if none is kept."""
        if not self.file.exists():
            return {}
        check_manifest(text := read_text(self.file), str(self.file))
        return {MANIFEST: text.encode()}


def with_manifest_path(checks: Iterable[Check], home: Path, repo: str) -> Iterator[Check]:
    """Makes `doctor`'s checks point to the manifest in the home, where that is the one in use."""
    name = MANIFEST
    for check in checks:
        yield check.replace(message=check.message.replace(MANIFEST, name))
        is_found = check.name == "repository" and check.status == "ok"
        if is_found and (file := HomeManifest.of(home, Repository.at(repo)).file).exists():
            name = str(file)
            yield Check(name="manifest", status="ok", message=usage_note(file))
