"""The bundled example mission."""

import shutil
from pathlib import Path

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.feature import DEFAULT_SKILL
from fleet_rlm.domain.mission import Limits, Mission
from fleet_rlm.domain.store import Store
from fleet_rlm.integrations.git import Git
from fleet_rlm.orchestrator.missions import MissionService
from fleet_rlm.orchestrator.start import ids
from fleet_rlm.orchestrator.start.request import MissionRequest, plan_of

FOLDER = Path(__file__).parents[1] / "demo"


def run(app: AppContext, store: Store, missions: MissionService, *, live: bool, wait: bool) -> Mission:
    """Run the mission on a new repository in the home. A replay has the default limits, as its recording did."""
    mission = ids.new_id("demo")
    _create_repository(repo := app.home / "demos" / mission)
    replay, limits = (None, {}) if live else (FOLDER / "recording.jsonl", Limits().model_dump())
    try:
        plan = plan_of(FOLDER / "features.json", None)
        request = MissionRequest(plan, repo, "HEAD", DEFAULT_SKILL, app.settings.limits(**limits), replay=replay)
        return missions.start(mission, request, wait=wait)
    finally:
        if not store.is_in_use(mission):
            shutil.rmtree(repo)


def _create_repository(path: Path) -> None:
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
