"""Writes a repository's .factory/ from what is found in it."""

import os
from collections import Counter
from pathlib import Path

import yaml

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import count, encodable
from fleet_rlm.formats.manifest import MANIFEST
from fleet_rlm.verification.gates import TEST, find_gates
from fleet_rlm.workspace.environments import INIT_SCRIPT
from fleet_rlm.workspace.installs import inferred_install
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Tree

_TEMPLATES = Path(__file__).parents[1] / "scaffold"


def write_factory(repository: Repository) -> dict[str, bool]:
    """Each file, and whether it was written. One that exists is kept."""
    tree = Tree(repository.git, repository.resolve("HEAD"))
    install = None if INIT_SCRIPT in tree else inferred_install(tree)
    commands = ({"install": install} if install else {}) | {
        gate.name: (gate.fallback or gate).command for gate in find_gates(tree)
    }
    entries = yaml.safe_dump(commands, sort_keys=False, width=1000).splitlines() if commands else []
    entries += [] if TEST in commands else ["# test: the command that runs your tests"]
    folders = Counter(path.partition("/")[0] for path in tree.entries if "/" in path and not path.startswith("."))
    values = {
        "commands": "\n".join(f"  {entry}" for entry in entries),
        "folders": "\n".join(f"- `{name}/`: {count(files, 'file')}" for name, files in folders.most_common(20)),
        "gates": "\n".join(f"- {name}: `{command}`" for name, command in commands.items()),
    }
    written = {}
    for name in (MANIFEST, ".factory/library/architecture.md", ".factory/library/environment.md"):
        path = repository.root / name
        written[name] = not os.path.lexists(path)
        try:
            if written[name]:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(encodable((_TEMPLATES / path.name).read_text().format(**values)), encoding="utf-8")
        except OSError as error:
            raise FleetError(f"Cannot write {path}: {error.strerror}. Check the folder's permissions.") from None
    return written
