"""Gets a package manager that the machine lacks from PyPI or npm, and puts programs on the PATH of the kept home."""

from __future__ import annotations

import base64
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

_COMPANIONS = {"uv": ["uvx"], "pnpm": ["pnpx"], "bun": ["bunx"]}


class Launchers:
    """Writes scripts into ~/.local/bin, which is kept with the install and is on every sandbox's PATH.

    Each starts the version of a program that belongs to the project in whose folder it is called.
    """

    def __init__(self) -> None:
        self._commands: dict[str, dict[str, str]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._commands

    def add(self, name: str, folder: str, command: list[str]) -> None:
        """Add a folder's command. Outside every project, a launcher starts the root's, or else the first added."""
        by_folder = self._commands.setdefault(name, {})
        by_folder[folder] = f'exec {shlex.join(command)} "$@"'
        lines = ["#!/bin/sh"]
        if len(set(by_folder.values())) > 1:
            lines.append('case "$(git rev-parse --show-prefix 2> /dev/null)" in')
            inner_first = sorted(filter(None, by_folder), key=len, reverse=True)
            lines += [f"{shlex.quote(path)}/*) {by_folder[path]};;" for path in inner_first]
            lines.append("esac")
        lines.append(by_folder.get("") or next(iter(by_folder.values())))
        script = Path.home() / ".local/bin" / name
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text("\n".join(lines) + "\n", encoding="utf-8")
        script.chmod(0o755)


def provide(tool: dict[str, str], launchers: Launchers) -> str:
    """Make a tool available. Return why it could not be had, or nothing."""
    name, package = tool["name"], tool["package"]
    if name not in launchers and _is_installed(name, package):
        return ""
    folder = Path.home() / ".local/lib/fleet-tools" / re.sub(r"[^\w.-]", "-", package.partition("+")[0])
    programs = folder / ("node_modules/.bin" if "@" in package else "bin")
    if not (programs / name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        problem = _from_npm(package, folder) if "@" in package else _from_pypi(package, folder)
        if problem:
            shutil.rmtree(folder, ignore_errors=True)
            return f"{name} is needed, and fetching {package} failed. Install it, or put it on the PATH.\n{problem}"
    for program in (name, *_COMPANIONS.get(name, ())):
        launchers.add(program, tool["folder"], [str(programs / program)])
    return ""


def _is_installed(name: str, package: str) -> bool:
    """Return whether the right version is there. Corepack's stub is not: it downloads, and gates have no network."""
    path = shutil.which(name)
    if not path or "corepack" in str(Path(path).resolve()):
        return False
    answer = subprocess.run([path, "--version"], cwd="/", capture_output=True, check=False)
    wanted = package.rpartition("@")[2].partition("+")[0] if "@" in package else ""
    version = answer.stdout.decode(errors="replace").strip()
    return answer.returncode == 0 and (not wanted or f"{version}.".startswith(f"{wanted}."))


def _from_pypi(package: str, folder: Path) -> str:
    problem = _failure([sys.executable, "-m", "venv", str(folder)], folder)
    return problem or _failure([str(folder / "bin/pip"), "install", "-q", package], folder)


def _from_npm(package: str, folder: Path) -> str:
    """Install a package, and check its hash where `packageManager` ends in one. Return the problem, if any."""
    package, _, expected = package.partition("+")
    (folder / "package.json").write_text("{}")
    if problem := _failure(["npm", "install", "--no-audit", "--no-fund", "--package-lock", package], folder):
        return problem
    if expected.startswith("sha512."):
        entries = json.loads((folder / "package-lock.json").read_text()).get("packages", {})
        integrity = entries.get(f"node_modules/{package.rpartition('@')[0]}", {}).get("integrity", "")
        if f"sha512.{base64.b64decode(integrity.partition('-')[2]).hex()}" != expected:
            return "Its hash is not the one that `packageManager` gives in package.json."
    return ""


def _failure(command: list[str], folder: Path) -> str:
    try:
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    except OSError as error:
        return f"{command[0]}: {error.strerror}"
    return "" if done.returncode == 0 else done.stdout.decode(errors="replace")[-2000:] or f"{command[0]} failed."
