"""Finds the versions of Python, Node and its package managers that a project asks for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fleet_rlm.workspace.inference import recipes
from fleet_rlm.workspace.inference.folder import Folder, strings, table
from fleet_rlm.workspace.inference.workflows import CiJob

Version = tuple[int, ...]
Ranges = list[tuple[Version, Version]]
"""Each reaches from its first version up to, and not including, its second."""

_LOWEST: Version = (0, 0, 0)
_HIGHEST: Version = (10**6, 0, 0)
_COMPARISON = re.compile(r"(===?|~=|!=|[<>]=?|[=^~]|) *v?(\d{1,5}(?:\.\d{1,5}){0,2})[\w.*+-]*")
_NODE_NAMES = {"fermium": "14", "gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22", "krypton": "24"}


@dataclass(frozen=True)
class Requirement:
    program: str
    """`python` or `node`."""
    allowed: Ranges
    preferred: Ranges
    text: str
    """What the project asks for and where. It is empty if any version will do."""


def ranges(text: str) -> Ranges:
    """Return the versions that fit a specifier of pip, Poetry or npm. What cannot be read excludes nothing."""
    found: Ranges = []
    for alternative in re.split(r"\|\|?", re.sub(r"(\S+) - (\S+)", r">=\1 <=\2", text[:500])):
        allowed = [(_LOWEST, _HIGHEST)]
        for operator, digits in _COMPARISON.findall(alternative):
            allowed = _common(allowed, _compared(operator, tuple(map(int, digits.split(".")))))
        found += allowed
    return found


def _compared(operator: str, parts: Version) -> Ranges:
    def after(length: int) -> Version:
        return (*parts[: length - 1], parts[length - 1] + 1, 0, 0)[:3]

    start, end = (*parts, 0, 0)[:3], after(len(parts))
    return {
        ">=": [(start, _HIGHEST)],
        ">": [((*start[:2], start[2] + 1), _HIGHEST)],
        "<": [(_LOWEST, start)],
        "<=": [(_LOWEST, end)],
        "!=": [(_LOWEST, start), (end, _HIGHEST)],
        "^": [(start, after(1))],
        "~": [(start, after(min(2, len(parts))))],
        "~=": [(start, after(max(1, len(parts) - 1)))],
    }.get(operator, [(start, end)])


def _common(first: Ranges, second: Ranges) -> Ranges:
    pairs = ((max(one[0], other[0]), min(one[1], other[1])) for one in first for other in second)
    return [(low, high) for low, high in pairs if low < high]


def requirement(program: str, folder: Folder, workflows: Sequence[CiJob]) -> Requirement:
    """Return what a project asks for. If a pinned release is absent, any of its series, such as 3.12, will do."""
    allowed, texts = ranges(""), []
    for_node = [(text, folder.locate("package.json")) for text in strings(table(folder.json(), "engines").get("node"))]
    for specifier, origin in _python_specifiers(folder) if program == "python" else for_node:
        allowed = _common(allowed, ranges(specifier))
        texts.append(f"{specifier} ({origin})")
    pins, origin = _pins(program, folder)
    if pins:
        series = " || ".join(".".join(pin.split(".")[: 2 if program == "python" else 1]) for pin in pins)
        allowed = _common(allowed, ranges(series))
        texts.insert(0, f"{' or '.join(pins)} ({origin})")
    in_ci = [version for job in workflows for name, version in job.versions if name == program]
    in_pipfile = strings(table(folder.toml("Pipfile"), "requires").get("python_version")) if program == "python" else []
    liked = pins[:1] or in_pipfile or [version for version in in_ci if not re.fullmatch(r"2\.7|3\.[0-7]", version)]
    return Requirement(program, allowed, ranges(" || ".join(liked)) if liked else [], " and ".join(texts))


def _python_specifiers(folder: Folder) -> Iterator[tuple[str, str]]:
    for place in [folder, *recipes.uv_members(folder)]:
        in_setup = re.findall(r"""python_requires["']? *[=:] *["']([^"']+)""", place.text("setup.py"))
        stated = [
            (table(place.toml(), "project").get("requires-python"), "pyproject.toml"),
            (table(place.toml(), "tool", "poetry", "dependencies").get("python"), "pyproject.toml"),
            (place.ini("setup.cfg").get("options", {}).get("python_requires"), "setup.cfg"),
            (in_setup[:1], "setup.py"),
        ]
        yield from ((text, place.locate(file)) for value, file in stated for text in strings(value))


def _pins(program: str, folder: Folder) -> tuple[list[str], str]:
    """Return the versions in the nearest file of a version manager. A name such as `system` or `lts/*` pins nothing."""
    files = (".python-version",) if program == "python" else (".node-version", ".nvmrc")
    for place in folder.lineage:
        in_asdf = re.findall(rf"(?m)^{program}(?:js)? +(.*)", place.text(".tool-versions"))
        file = place.first(*files)
        if file or in_asdf:
            words = re.sub(r"#.*", "", place.text(file) if file else in_asdf[0]).split()
            words = [_NODE_NAMES.get(word.lower().removeprefix("lts/"), word) for word in words]
            matches = [re.fullmatch(r"(?:v|cpython[-@]|python)?(\d+(?:\.\d+){0,2})(\.x)?", word) for word in words]
            return [match[1] for match in matches if match], place.locate(file or ".tool-versions")
    return [], ""


def package_of(manager: str, folder: Folder) -> str:
    """Return the npm package and version that give a project its pnpm, yarn or bun."""
    pinned = re.match(rf"{manager}@(\d[\w.+-]*)", str(folder.json().get("packageManager")))
    if manager == "yarn" and recipes.is_berry(folder):
        if "yarnPath" in folder.text(".yarnrc.yml"):  # Any yarn hands over to the release that is committed.
            return "yarn@1"
        is_older = re.search(r"__metadata:\n +version: [4-6]\n", folder.text("yarn.lock"))
        return f"@yarnpkg/cli-dist@{pinned[1].partition('+')[0] if pinned else 3 if is_older else 4}"
    if pinned and manager == "pnpm":
        # From version 10, pnpm switches to a pinned release by itself, and checks the registry's signature on it.
        return f"pnpm@{max(int(re.split(r'[^0-9]', pinned[1])[0]), 10)}"
    if pinned:
        return f"{manager}@{pinned[1]}"
    lock = re.search(r"lockfileVersion: ['\"]?(\d)", folder.text("pnpm-lock.yaml")) if manager == "pnpm" else None
    usual = {"pnpm": "10", "yarn": "1", "bun": "1"}[manager]
    for_older_locks = {"5": "7", "6": "8"}
    return f"{manager}@{for_older_locks.get(lock[1], usual) if lock else usual}"
