"""Finds skills: in the repository's base commit, then the user's folder, then the package."""

import difflib
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.skill import Skill
from fleet_rlm.formats.skills import parse_skill
from fleet_rlm.formats.source import decode
from fleet_rlm.runtime.config import config_folder
from fleet_rlm.workspace.tree import LINK, Tree

BASE_SKILL, SETUP_SKILL = "worker-base", "setup-worker"
IN_REPOSITORY = (".factory/skills", ".claude/skills", ".agents/skills")
PACKAGED = Path(__file__).parents[1] / "skills"
Files = dict[str, Callable[[], bytes]]


class Skills:
    def __init__(self, tree: Tree | None = None) -> None:
        self._found: dict[str, Skill | FleetError] = {}
        on_disk = (config_folder() / "skills", PACKAGED)
        for place, files in [
            *(_in_tree(tree) if tree else ()),
            *(found for folder in on_disk for found in _in_folder(folder)),
        ]:
            skill: Skill | FleetError
            try:
                skill = _read(place, files)
                self._found.setdefault(skill.name, skill)
            except FleetError as error:
                skill = error  # It matters only if a feature asks for this skill.
            self._found.setdefault(Path(place).name, skill)

    def all(self) -> list[Skill]:
        """Those that can be read and that a feature can name."""
        found = {it.name: it for name, it in self._found.items() if isinstance(it, Skill) and name == it.name}
        return [found[name] for name in sorted(found.keys() - {BASE_SKILL, SETUP_SKILL})]

    def find(self, name: str) -> Skill | None:
        return self.get(name) if name in self._found else None

    def get(self, name: str) -> Skill:
        skill = self._found.get(name)
        if isinstance(skill, Skill):
            return skill
        known = sorted(self._found.keys() - {BASE_SKILL, SETUP_SKILL})
        guess = "".join(f" Did you mean {it!r}?" for it in difflib.get_close_matches(name, known, n=1))
        raise skill or FleetError(
            f"There is no skill {name!r}.{guess} Use one of {', '.join(known[:30])}, "
            f"or commit your own as {IN_REPOSITORY[0]}/NAME/SKILL.md."
        )


def skill_at(path: Path) -> Skill:
    """From its folder or its file. A file of another name than SKILL.md stands alone."""
    file = path / "SKILL.md" if path.is_dir() else path
    if not file.is_file():
        raise FleetError(f"There is no file {file}. Give a skill's name, or the path of its SKILL.md.")
    if file.name == "SKILL.md":
        return _read(str(file.parent), _files(file.parent))
    return _read(str(file.with_suffix("")), {"SKILL.md": file.read_bytes})


def _read(place: str, files: Files) -> Skill:
    file = f"{place}/SKILL.md"
    skill = parse_skill(decode(files.pop("SKILL.md")(), file), Path(place).name, file)
    return replace(skill, files=files, place=place)


def _in_tree(tree: Tree) -> Iterator[tuple[str, Files]]:
    for root in (_followed(tree, place) for place in IN_REPOSITORY):
        folders: dict[str, Files] = {}
        for path in tree.entries:
            if path.startswith(root) and (match := re.fullmatch(rf"({re.escape(root)}/[^/]+)/(.+)", path)):
                folders.setdefault(match[1], {})[match[2]] = partial(tree.bytes, path)
        for link in (
            path for path in tree.entries if posixpath.dirname(path) == root and not tree.entries[path].is_file
        ):
            inside = f"{_followed(tree, link)}/"
            folders[link] = {
                it.removeprefix(inside): partial(tree.bytes, it) for it in tree.entries if it.startswith(inside)
            }
        yield from ((place, files) for place, files in folders.items() if "SKILL.md" in files)


def _followed(tree: Tree, path: str) -> str:
    entry = tree.entries.get(path)
    if entry is None or entry.mode != LINK:
        return path
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), tree.git("cat-file", "blob", entry.object)))


def _in_folder(root: Path) -> Iterator[tuple[str, Files]]:
    for folder in sorted(file.parent for file in root.glob("*/SKILL.md") if file.is_file()):
        yield str(folder), _files(folder)


def _files(folder: Path) -> Files:
    files = {str(file.relative_to(folder)): file for file in sorted(folder.rglob("*")) if file.is_file()}
    return {name: file.read_bytes for name, file in files.items() if not name.startswith(".")}
