"""A machine's part in a mission that it does not coordinate."""

import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.mission import branch_of
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.runtime.mcp import choice
from fleet_rlm.runtime.mcp.toolset import McpToolset
from fleet_rlm.runtime.model.resolve import Models
from fleet_rlm.runtime.session.idle_sandboxes import IdleSandboxes
from fleet_rlm.workspace.sharing import Replica


def replica_of(app: AppContext, store: Store, tx: MissionTransaction) -> Replica:
    key = tx.state.shared_as
    assert key
    return Replica(store.shared_files(key), app.home / "joined" / key, tx.config.base)


class JoinedMission:
    def __init__(self, app: AppContext, store: Store, tx: MissionTransaction, process: str) -> None:
        """Make a mirror of the mission that `tx` has read, from the files that its coordinator has shared."""
        assert tx.state.setup_file
        self.config, self._setup_file, self._created_at = tx.config, tx.state.setup_file, tx.created_at
        self._replica, self._lock, self._fetched = replica_of(app, store, tx), threading.Lock(), [tx.config.base]
        with ExitStack() as stack:
            mcp = stack.enter_context(closing(McpToolset(choice.for_mission(tx.config, app.settings, is_owner=False))))
            folder, idle = stack.enter_context(app.work_folder()), stack.enter_context(closing(IdleSandboxes()))
            mirror = self._replica.make_mirror(self._setup_file, self.config.base, folder)
            staged = fetch_context(app, store, tx, folder)
            models = Models(app.settings, self.config, app.rate_limiter, is_patient=True)
            self.context = MissionContext(
                app, store, tx, process, mirror, models, app.settings.sandbox, idle, mcp, staged
            )
            self.context.fetch = self.fetch
            self.close = stack.pop_all().close

    def is_current(self, tx: MissionTransaction) -> bool:
        """Tell whether it has the mission's gates and files. A deleted mission's id may be that of a new one."""
        return (tx.config, tx.state.setup_file, tx.created_at) == (self.config, self._setup_file, self._created_at)

    def has(self, *commits: str) -> bool:
        return all(commit in self._fetched for commit in commits)

    def fetch(self, *commits: str) -> bool:
        """Get these commits, with their submodules and LFS files. Returns False if one is not shared yet."""
        with self._lock:
            for commit in (commit for commit in commits if commit not in self._fetched):
                if not self._replica.fetch(self.context.mirror, commit, self._fetched[-10:]):
                    return False
                self._fetched.append(commit)
        return True


def fetch_context(app: AppContext, store: Store, tx: MissionTransaction, folder: Path) -> Path | None:
    """Put the mission's context files into a work folder, if they have been shared."""
    if not (tx.config.context and tx.state.setup_file):
        return None
    return replica_of(app, store, tx).fetch_context(tx.state.setup_file, folder)


def adopt_clone(app: AppContext, store: Store, mission: str) -> None:
    """Make this home's clone the repository of a mission on a URL that another machine coordinated last."""
    with store.read(mission) as tx:
        config, state, is_running = tx.config, tx.state, bool(tx.alive([tx.state.runner]))
    if not (config.supervised and config.url) or is_running:
        return
    remote, clones = app.remote_of(config), app.home / "clones"
    if config.repo.resolve() == remote.clone_in(clones).resolve():
        return
    with suppress(FleetError):  # The URL may need a sign-in that this machine lacks. The database has the commits too.
        remote.fetch(clones)
    clone, commits = remote.empty_clone(clones, config.base), [config.base, *state.tips, *state.landing.values()]
    if state.shared_as:
        replica_of(app, store, tx).restore(clone, commits)
    if not all(map(clone.find, commits)):
        raise FleetError(
            f"Neither {config.url} nor the database gives the mission's commits. Resume it on its machine."
        )
    with store.edit(mission) as tx:
        if (tx.state.runner, tx.state.tip, tx.state.landing) != (state.runner, state.tip, state.landing):
            raise ConflictError(f"Another process has taken over mission {mission}.")
        clone.update_ref(f"refs/heads/{branch_of(mission)}", state.tip)
        tx.config = tx.config.replace(repo=clone.root.resolve(), first_repo=tx.config.first_repo or tx.config.repo)
