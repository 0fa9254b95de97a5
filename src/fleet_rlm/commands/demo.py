"""The bundled example mission."""

import shutil
from pathlib import Path

from fleet_rlm.integrations.git import Git
from fleet_rlm.workspace.repository import Repository

FOLDER = Path(__file__).parents[1] / "demo"
FEATURES, RECORDING = FOLDER / "features.json", FOLDER / "recording.jsonl"


def create_repository(path: Path) -> Repository:
    shutil.copytree(
        FOLDER / "project", path, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile
    )
    git = Git(path)
    git("init", "-q", "-b", "main")
    git("config", "user.name", "fleet-rlm demo")
    git("config", "user.email", "demo@fleet-rlm.invalid")
    git("config", "commit.gpgsign", "false")  # The user's key is not the demo's.
    git("add", "--all")
    git("commit", "-q", "-m", "Track shared expenses")
    return Repository(path)
