"""Writes what `init` makes: a manifest, in the repository or the home, notes for workers, and Claude Code's files."""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Notify
from fleet_rlm.domain.gate import TEST, find_test_gate
from fleet_rlm.domain.text import count, encodable
from fleet_rlm.formats.manifest import MANIFEST
from fleet_rlm.formats.source import parse_json, read_text
from fleet_rlm.integrations import folders
from fleet_rlm.verification.discovery import find_gates, gates_for_manifest
from fleet_rlm.workspace.home_manifest import HomeManifest, check_manifest
from fleet_rlm.workspace.install_inputs import inferred_install
from fleet_rlm.workspace.repository import Repository, is_url
from fleet_rlm.workspace.setup.choice import INIT_SCRIPT
from fleet_rlm.workspace.tree import Tree

_TEMPLATES = Path(__file__).parents[1] / "scaffold"
_MCP = ".mcp.json"
_LIBRARY = (".factory/library/architecture.md", ".factory/library/environment.md")


def init(app: AppContext, repo: str, *, claude: bool, home: bool) -> dict[str, bool]:
    """Write the files that do not exist yet. Return each file, and whether it was written."""
    repository = _locate(app, repo, needs_checkout=claude or not home)
    head, kept = repository.resolve("HEAD"), HomeManifest.of(app.settings.home, repository)
    app.lent(repository, head)  # A mistake in what is lent shows now, before the first mission.
    files, tree = _write_claude(repository) if claude else {}, Tree(repository.git, head)
    if not home:
        files |= _write_factory(repository, tree)
    if kept.file.exists():
        files[str(kept.file)] = False
    elif home:
        # A committed manifest is copied, so that its services are not lost to the one that takes its place.
        manifest = tree.text(MANIFEST) or inferred_manifest(tree)
        folders.replace(HomeManifest.of(app.home, repository).file, manifest.encode())
        files[str(kept.file)] = True
    return files


def adopt(app: AppContext, repo: str, tell: Notify, *, home: bool) -> Path:
    """Put the draft manifest in its place, and return that path. A manifest that it replaces is saved in the home."""
    repository = _locate(app, repo, needs_checkout=not home)
    kept = HomeManifest.of(app.home, repository)
    if not kept.draft.exists():
        raise FleetError(f"There is no draft for {repository.root}. `fleet-rlm init --explore` writes one.")
    check_manifest(text := read_text(kept.draft), str(kept.draft))
    target = kept.file if home else repository.root / MANIFEST
    for old in dict.fromkeys((target, kept.file)):
        if old.is_file() and (content := old.read_bytes()) != text.encode():
            saved = kept.folder / f"replaced-{hashlib.sha256(content).hexdigest()[:8]}.yaml"
            folders.replace(saved, content, mode=0o600)
            tell(f"The earlier {old} is saved as {saved}.")
    if home:
        folders.replace(target, text.encode())
    else:
        _write(repository, MANIFEST, text)
        kept.file.unlink(missing_ok=True)  # It would be used in the place of the new one.
    kept.draft.unlink()
    return target


def inferred_manifest(tree: Tree) -> str:
    commands: dict[str, Any] = dict(_commands(tree))
    if (test_gate := find_test_gate(find_gates(tree))) and (junit := test_gate.junit):
        commands[TEST] = {"command": commands[TEST], "junit": junit}
    entries = yaml.safe_dump(commands, sort_keys=False, width=1000).splitlines() if commands else []
    entries += [] if TEST in commands else ["# test: the command that runs your tests"]
    return _filled(MANIFEST, commands="\n".join(f"  {entry}" for entry in entries))


def _locate(app: AppContext, repo: str, *, needs_checkout: bool) -> Repository:
    if needs_checkout and is_url(repo):
        raise FleetError("A URL has no checkout to write to. Clone it, or keep only the manifest with --home.")
    return app.locate(repo, "HEAD")[0]


def _commands(tree: Tree) -> dict[str, str]:
    """Return the install command, and for each name of a gate one command that runs every project's."""
    install = None if INIT_SCRIPT in tree else inferred_install(tree)
    return ({"install": install} if install else {}) | gates_for_manifest(tree)


def _write_factory(repository: Repository, tree: Tree) -> dict[str, bool]:
    sizes = Counter(path.partition("/")[0] for path in tree.entries if "/" in path and not path.startswith("."))
    values = {
        "folders": "\n".join(f"- `{name}/`: {count(files, 'file')}" for name, files in sizes.most_common(20)),
        "gates": "\n".join(f"- {name}: `{command}`" for name, command in _commands(tree).items()),
    }
    texts = {MANIFEST: inferred_manifest(tree)} | {name: _filled(name, **values) for name in _LIBRARY}
    return {name: _create(repository, name, text) for name, text in texts.items()}


def _filled(name: str, **values: str) -> str:
    return (_TEMPLATES / Path(name).name).read_text().format(**values)


def _write_claude(repository: Repository) -> dict[str, bool]:
    """Write the skills and agents for Claude Code, and our entry among the project's MCP servers."""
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
