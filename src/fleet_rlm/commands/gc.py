"""`gc`: removes what is old. In a user's repository, that is only the backup ref of a mission that goes."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mission import FINISHED
from fleet_rlm.domain.store import Store
from fleet_rlm.integrations import folders
from fleet_rlm.orchestrator.merge.landing import backup_ref
from fleet_rlm.workers.acp import saved_sessions
from fleet_rlm.workspace.repository import Repository


class Collected(Frozen):
    missions: list[str]
    environments: list[str]
    work_folders: list[str]
    chats: tuple[str, ...] = ()


class StoredChats(Protocol):
    def idle(self, seconds: float) -> tuple[str, ...]: ...

    def delete(self, id: str) -> None: ...


def collect(app: AppContext, store: Store, chats: StoredChats, days: float, *, dry_run: bool) -> Collected:
    if not (math.isfinite(days) and days >= 0):
        raise FleetError("--older-than must be a number of days, 0 or more.")
    seconds, work = days * 86_400, app.home / "work"
    dead = folders.abandoned(work)
    in_use = any(folders.is_held(folder) for folder in work.iterdir())
    missions = [id_ for id_ in store.ids(*FINISHED, idle_for=seconds) if not _is_watched(store, id_)]
    idle_chats = chats.idle(seconds)
    has_used_daytona = os.environ.get("DAYTONA_API_KEY") and (app.home / "id").exists()
    # A live sandbox may have an install mounted, however long ago it began.
    sandboxes = app.sandboxes(work, "daytona" if has_used_daytona else "local")
    environments = sandboxes.prune(max(seconds, 86_400) if in_use else seconds, dry_run=dry_run)
    if not dry_run:
        for folder in dead:
            folders.remove(folder)
        app.cache.prune(seconds)
        for mission in missions:
            _delete(store, mission, app.home)
        if missions and not store.ids("running"):
            store.compact()
        # These are of plans and attempts that were interrupted, and never resumed.
        for checkpoint in (*app.home.glob("planning/*"), *app.home.glob(f"{saved_sessions.FOLDER}/*")):
            with suppress(FileNotFoundError):  # Its work has just finished.
                if time.time() - checkpoint.stat().st_mtime >= seconds:
                    checkpoint.unlink()
        for chat in idle_chats:
            chats.delete(chat)
        _remove_unused_pages(app.home, store, max(seconds, 86_400))
    work_folders = [folder.name for folder in dead]
    return Collected(missions=missions, environments=environments, work_folders=work_folders, chats=idle_chats)


def _is_watched(store: Store, mission: str) -> bool:
    """Say whether `watch` may still add to a mission, as it does while its pull request is open."""
    with store.read(mission) as tx:
        return bool(tx.config.watch) and not tx.state.watch.ended and tx.state.status != "cancelled"


def _remove_unused_pages(home: Path, store: Store, seconds: float) -> None:
    if not (old := {page for page in home.glob("pages/*") if time.time() - page.stat().st_mtime >= seconds}):
        return
    used = [Path(path) for plan in store.plans.all() for path in plan.context_paths]
    for mission in store.ids():
        with store.read(mission) as tx:
            used += tx.config.context
    for chat in store.chats.ids():
        with store.chats.read(chat) as stored:
            used += stored.state.chat.context_paths
    for page in old - {file.parent for file in used}:
        folders.remove(page)


def _delete(store: Store, mission: str, home: Path) -> None:
    with store.read(mission) as tx:
        repo = tx.config.repo
    Repository(repo).delete_ref(backup_ref(mission))
    store.delete(mission)
    if repo == home / "demos" / mission:
        folders.remove(repo)
