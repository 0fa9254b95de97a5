"""Finds the Python or Node that a project asks for."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from . import tools
from .tools import Launchers

_QUESTIONS = {
    "python": ["-Ic", "import sys; print('%d.%d.%d' % sys.version_info[:3]); print(sys.executable)"],
    "node": ["-p", "process.versions.node + '\\n' + process.execPath"],
}
_USUAL_NAMES = {"python": "python3", "node": "node"}
_FIXES = {
    "python": "Install it with `uv python install`, pyenv or conda, or put it on the PATH.",
    "node": "Install it with nvm, fnm or conda, or put it on the PATH.",
}


class Interpreter(NamedTuple):
    version: tuple[int, ...]
    path: str


class ChosenInterpreter(NamedTuple):
    program: str
    folder: str
    version: tuple[int, ...]
    path: str
    """Empty if there is no such program at all."""
    is_usual: bool
    """Whether the program's name leads to it already."""
    is_asked_for: bool
    problem: str


def choose(need: dict[str, Any]) -> ChosenInterpreter:
    """Choose the usual interpreter if it fits, or else one that the project prefers, or the nearest that fits."""
    program, name = need["program"], _USUAL_NAMES[need["program"]]
    here = _ask(program, name, need["folder"] or ".")
    usual = here or _ask(program, name, "/")  # A version manager's shim fails beside a pin that it cannot serve.
    candidates = [usual] if usual else []
    if not (usual and _fits(usual, need["allowed"]) and _fits(usual, need["preferred"] or need["allowed"])):
        candidates += _installed(program)
    fitting = [candidate for candidate in candidates if _fits(candidate, need["allowed"])]
    if not fitting and program == "python" and need["may_download"]:
        fitting = [candidate for candidate in _downloaded(need["allowed"]) if _fits(candidate, need["allowed"])]

    def rank(candidate: Interpreter) -> tuple[bool, list[int]]:
        distance = [abs(candidate.version[part] - usual.version[part]) for part in (0, 1)] if usual else []
        return not _fits(candidate, need["preferred"]), distance

    best = min(fitting, key=rank, default=usual) or Interpreter((), "")
    problem = "" if fitting else _missing(need, candidates)
    return ChosenInterpreter(program, need["folder"], *best, best == here, bool(need["text"]), problem)


def _missing(need: dict[str, Any], candidates: list[Interpreter]) -> str:
    versions = sorted({candidate.version for candidate in candidates})
    found = ", ".join(".".join(map(str, version)) for version in versions) or "none"
    wanted = f"{need['program'].capitalize()} {need['text']}".strip()
    return f"{wanted} is needed, and is not installed. Found: {found}. {_FIXES[need['program']]}"


def _fits(interpreter: Interpreter, ranges: list[list[list[int]]]) -> bool:
    return any(tuple(low) <= interpreter.version < tuple(high) for low, high in ranges)


@functools.cache
def _ask(program: str, path: str, folder: str) -> Interpreter | None:
    try:
        answer = subprocess.run([path, *_QUESTIONS[program]], cwd=folder, capture_output=True, timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)\S*\n(.+)\n", os.fsdecode(answer.stdout))
    return Interpreter(tuple(map(int, match.groups()[:3])), match[4]) if match else None


def _installed(program: str) -> list[Interpreter]:
    """Return the interpreters on the PATH, and in the version managers' folders that FLEET_INTERPRETERS names."""
    folders = [*os.get_exec_path(), *os.environ.get("FLEET_INTERPRETERS", "").split(os.pathsep)]
    folders += map(str, Path.home().glob(".local/share/uv/python/*/bin"))
    pattern = re.compile(r"python3(\.\d+)?" if program == "python" else "node")
    paths: dict[Path, Path] = {}
    for folder in map(Path, filter(None, folders)):
        if folder.name != "shims" and os.access(folder, os.R_OK | os.X_OK):
            for path in sorted(folder.glob(f"{program}*")):
                if pattern.fullmatch(path.name):
                    paths.setdefault(path.resolve(), path)
    return list(filter(None, (_ask(program, str(path), "/") for path in paths.values())))


def _downloaded(allowed: list[list[list[int]]]) -> list[Interpreter]:
    """Have uv fetch a Python where the network allows that, and return all that are then installed."""
    if not allowed or os.environ.get("UV_PYTHON_DOWNLOADS") == "never" or os.environ.get("PIP_NO_INDEX"):
        return []
    launchers = Launchers()
    if not tools.provide({"name": "uv", "package": "uv", "folder": ""}, launchers):
        low, high = (".".join(map(str, version)) for version in allowed[-1])
        request = f">={low}" if allowed[-1][1][0] > 100 else f">={low},<{high}"
        env = {**os.environ, "UV_PYTHON_INSTALL_BIN": "0"}
        subprocess.run(["uv", "python", "install", request], cwd="/", env=env, capture_output=True, check=False)
    return _installed("python")


def provide(choices: list[ChosenInterpreter], launchers: Launchers) -> None:
    """Make the programs' usual names lead to the chosen versions, unless they all do so already."""
    for choice in choices:
        if not choice.path or all(other.is_usual for other in choices if other.program == choice.program):
            continue
        if choice.program == "python":
            commands = {name: [choice.path] for name in ("python", "python3")}
            commands |= {name: [choice.path, "-m", "pip"] for name in ("pip", "pip3")}
        else:
            beside = [Path(choice.path).with_name(name) for name in ("node", "npm", "npx")]
            commands = {path.name: [str(path)] for path in beside if path.exists()}
        for name, command in commands.items():
            launchers.add(name, choice.folder, command)
