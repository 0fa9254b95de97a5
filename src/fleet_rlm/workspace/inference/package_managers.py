"""Which of npm, pnpm, yarn and bun a project uses."""

import re

from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.steps import PACKAGE_MANAGERS

LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}


def manager_of(folder: Folder) -> str:
    declared = str(folder.json().get("packageManager")).partition("@")[0]
    return declared if declared in PACKAGE_MANAGERS else LOCKS.get(folder.first(*LOCKS) or "", "npm")


def is_berry(folder: Folder) -> bool:
    """Return whether the project's yarn is version 2 or later."""
    if pinned := re.match(r"yarn@(\d+)", str(folder.json().get("packageManager"))):
        return pinned[1] != "1"
    return ".yarnrc.yml" in folder or "\n__metadata:" in f"\n{folder.text('yarn.lock')}"
