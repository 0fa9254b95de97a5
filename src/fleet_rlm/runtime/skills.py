"""Finds skills: in the repository's base commit, then the user's folder, then the package."""

import difflib
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Skill
from fleet_rlm.formats.skills import parse_skill
from fleet_rlm.formats.source import checked_text
from fleet_rlm.runtime.settings import config_folder
from fleet_rlm.workspace.tree import Tree

BASE_SKILL, SETUP_SKILL = "worker-base", "setup-worker"
IN_REPOSITORY = (".factory/skills", ".claude/skills", ".agents/skills")
PACKAGED = Path(__file__).parents[1] / "skills"
_MAX_NESTED_LINKS = 3
Files = dict[str, Callable[[], bytes]]


class Skills:
    def __init__(self, tree: Tree | None = None) -> None:
        self._tree = tree
        self._found: dict[str, Skill | FleetError] = {}
        places = [*(_in_tree(tree) if tree else ()), *_in_folder(config_folder() / "skills"), *_in_folder(PACKAGED)]
        for place, files in places:
            skill: Skill | FleetError
            try:
                skill = _read(place, files)
                self._found.setdefault(skill.name, skill)
            except FleetError as error:
                skill = error  # It matters only if a feature asks for this skill.
            self._found.setdefault(Path(place).name, skill)

    def all(self) -> list[Skill]:
        """Return the skills that can be read and that a feature can name."""
        usable = sorted(self._found.keys() - {BASE_SKILL, SETUP_SKILL})
        return [skill for name in usable if isinstance(skill := self._found[name], Skill) and skill.name == name]

    def find(self, name: str) -> Skill | None:
        return self.get(name) if name in self._found else None

    def get(self, name: str) -> Skill:
        skill = self._found.get(name)
        if isinstance(skill, Skill):
            return skill
        known = sorted(self._found.keys() - {BASE_SKILL, SETUP_SKILL})
        guess = "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(name, known, n=1))
        link = self._tree and _link_that_leaves(self._tree, name)
        cause = f" {link} is behind a link that does not lead to a place in the repository." if link else ""
        raise skill or FleetError(
            f"There is no skill {name!r}.{cause}{guess} Use one of {', '.join(known[:30])}, "
            f"or commit your own as {IN_REPOSITORY[0]}/NAME/SKILL.md."
        )


def skill_at(path: Path) -> Skill:
    """Read a skill from its folder or its file. A file of another name than SKILL.md has no other files."""
    file = path / "SKILL.md" if path.is_dir() else path
    if not file.is_file():
        raise FleetError(f"There is no file {file}. Give a skill's name, or the path of its SKILL.md.")
    if file.name == "SKILL.md":
        return _read(str(file.parent), _files(file.parent))
    return _read(str(file.with_suffix("")), {"SKILL.md": file.read_bytes})


def _read(place: str, files: Files) -> Skill:
    file = f"{place}/SKILL.md"
    skill = parse_skill(checked_text(files.pop("SKILL.md")(), file), Path(place).name, file)
    return replace(skill, files=files, place=place)


def _in_tree(tree: Tree) -> Iterator[tuple[str, Files]]:
    for root in dict.fromkeys(root for place in IN_REPOSITORY if (root := tree.resolve(place)) is not None):
        folders: dict[str, Files] = {}
        for name, path in _files_below(tree, root):
            folder, _, inside = name.partition("/")
            folders.setdefault(posixpath.join(root, folder), {})[inside] = partial(tree.bytes, path)
        yield from ((place, files) for place, files in folders.items() if "SKILL.md" in files)


def _files_below(tree: Tree, folder: str, outer: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Yield each file's name within a folder, and its real path. `outer` are the folders whose links led here."""
    prefix, chain = posixpath.join(folder, ""), (*outer, folder)
    for path in (path for path in tree.entries if path.startswith(prefix)):
        name, real = path.removeprefix(prefix), path if tree.entries[path].is_file else tree.resolve(path)
        if real in tree.entries:
            yield name, real
        elif real is not None and real not in chain and len(chain) <= _MAX_NESTED_LINKS:
            yield from ((f"{name}/{inside}", file) for inside, file in _files_below(tree, real, chain))


def _link_that_leaves(tree: Tree, name: str) -> str | None:
    """Return the place of a skill of this name, if a link there leads out of the repository."""
    places = (f"{root}/{name}" for root in IN_REPOSITORY)
    return next((place for place in places if tree.resolve(f"{place}/SKILL.md") is None), None)


def _in_folder(root: Path) -> Iterator[tuple[str, Files]]:
    for folder in sorted(file.parent for file in root.glob("*/SKILL.md") if file.is_file()):
        yield str(folder), _files(folder)


def _files(folder: Path) -> Files:
    files = {str(file.relative_to(folder)): file for file in sorted(folder.rglob("*")) if file.is_file()}
    return {name: file.read_bytes for name, file in files.items() if not name.startswith(".")}
