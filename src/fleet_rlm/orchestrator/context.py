"""All that a process needs to work on one mission."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from pathlib import Path

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.runtime.mcp.toolset import McpToolset
from fleet_rlm.runtime.model.budget import Budget
from fleet_rlm.runtime.model.resolve import Models
from fleet_rlm.runtime.session.idle_sandboxes import IdleSandboxes
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.runtime.tools import with_builtin_tools
from fleet_rlm.workspace.lending import Lent
from fleet_rlm.workspace.mirror import Mirror

Edit = Callable[[], AbstractContextManager[MissionTransaction]]
"""Opens a coordinator's transaction. Raises `Superseded` if another process has taken over the mission."""


class MissionContext:
    def __init__(
        self,
        app: AppContext,
        store: Store,
        tx: MissionTransaction,
        process: str,
        mirror: Mirror,
        models: Models,
        sandbox: str,
        idle_sandboxes: IdleSandboxes,
        mcp_tools: McpToolset,
        staged: Path | None,
    ) -> None:
        """Build the context of the mission that `tx` has read. `process` is this process's id in the store.

        `staged` is the folder of the context files, on a machine that has been sent them.
        """
        self.config = config = tx.config
        self.mission, self.process, self.idle_sandboxes = tx.mission, process, idle_sandboxes
        self.store, self.mirror, self.models, self.worker_for = store, mirror, models, app.worker_for
        with store.read(tx.mission) as stored:
            files = stored.attachments().factory_files
        is_shared = config.portable and not config.loans  # Every machine must then judge alike.
        lent = Lent() if is_shared else app.lent(mirror.repository, config.base, config=config)
        self.verifier_at = cache(lambda base: app.verifier_with(mirror, base, sandbox, files, lent, config.manifest))
        """Gives the verifier that has a commit's gates. A sync is judged by those of the new base."""
        self.verifier = self.verifier_at(config.base)
        self.fetch: Callable[[str], bool] = lambda _: True
        """Gets a commit's submodules and LFS files, on a machine that has joined."""
        self.skills = Skills(self.verifier.environments.base_config)
        self.tools, self.mcp_tools = with_builtin_tools(app.tools), mcp_tools
        self.network = app.settings.network or sandbox == "none"
        self.budget = Budget(config.limits, tx.state)
        """Shared by the attempts that this process runs."""
        self.mounts = app.mounts(mirror.path.parent, config.volume, () if staged else config.context)
        self.mounts = replace(self.mounts, context=staged or self.mounts.context)
        self.batch_concurrency = config.batch_concurrency or app.settings.batch_concurrency
