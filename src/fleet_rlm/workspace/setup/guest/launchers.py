"""Small scripts in ~/.local/bin, which is kept with the install and is on every sandbox's PATH."""

from __future__ import annotations

import shlex
from pathlib import Path


class Launchers:
    """Writes scripts that each start the version of a program for the project in whose folder they are called."""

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
