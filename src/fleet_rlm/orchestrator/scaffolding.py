"""Writes a repository's .factory/ from what is found in it, and the files for Claude Code."""

import json
import os
import re
import secrets
import shutil
from collections import Counter
from pathlib import Path

import yaml

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import count, encodable
from fleet_rlm.formats.manifest import MANIFEST
from fleet_rlm.formats.source import parse_json, read_text
from fleet_rlm.verification.discovery import find_gates
from fleet_rlm.verification.gates import TEST
from fleet_rlm.workspace.environments import INIT_SCRIPT
from fleet_rlm.workspace.installs import inferred_install
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Tree

_TEMPLATES = Path(__file__).parents[1] / "scaffold"
_MCP = ".mcp.json"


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
    names = (MANIFEST, ".factory/library/architecture.md", ".factory/library/environment.md")
    return {it: _create(repository, it, (_TEMPLATES / Path(it).name).read_text().format(**values)) for it in names}


def write_claude(repository: Repository) -> dict[str, bool]:
    """The skills and agents for Claude Code, and our entry among the project's MCP servers."""
    written = {_MCP: _add_server(repository)}
    for file in sorted((_TEMPLATES / "claude").rglob("*.md")):
        name = f".{file.relative_to(_TEMPLATES).as_posix()}"
        written[name] = _create(repository, name, file.read_text(encoding="utf-8"))
    return written


def _add_server(repository: Repository) -> bool:
    path = repository.root / _MCP
    text = read_text(path) if os.path.lexists(path) else ""
    config = parse_json(text, str(path)) if text.strip() else {}
    if not isinstance(config, dict) or not isinstance(servers := config.setdefault("mcpServers", {}), dict):
        raise FleetError(f'{path} should look like {{"mcpServers": {{}}}}. Correct or remove it; nothing was written.')
    if "fleet-rlm" in servers:
        return False
    servers["fleet-rlm"] = {"command": "fleet-rlm", "args": ["serve-mcp", "--transport", "stdio"]}
    indent = re.search(r"(?m)^[ \t]+", text)
    _write(repository, _MCP, json.dumps(config, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n")
    return True


def _create(repository: Repository, name: str, text: str) -> bool:
    if os.path.lexists(repository.root / name):
        return False
    _write(repository, name, text)
    return True


def _write(repository: Repository, name: str, text: str) -> None:
    path = (repository.root / name).resolve()
    if not path.is_relative_to(repository.root):
        raise FleetError(
            f"A link takes {name} out of the repository, to {path}. Remove the link, or write the file there yourself."
        )
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(encodable(text), encoding="utf-8")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise FleetError(f"Cannot write {path}: {error.strerror}. Check the folder's permissions.") from None
