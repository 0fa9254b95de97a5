"""All that a process needs to work on one mission."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.mission import MissionConfig
from fleet_rlm.domain.sandbox import Mounts
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.runtime.model.budget import Budget
from fleet_rlm.runtime.model.resolve import Models
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.runtime.tools import with_builtin_tools
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workers.protocol import Worker
from fleet_rlm.workspace.lending import Lent
from fleet_rlm.workspace.mirror import Mirror


@dataclass(frozen=True)
class MissionContext:
    mission: str
    process: str
    """This process's id in the store."""
    config: MissionConfig
    store: Store
    mirror: Mirror
    verifier: Verifier
    skills: Skills
    tools: Sequence[Callable[..., Any]]
    network: bool
    models: Models
    budget: Budget
    """Shared by the attempts that this process runs."""
    rounds: Callable[[], Worker]
    mounts: Mounts
    batch_concurrency: int

    @classmethod
    def open(
        cls,
        app: AppContext,
        store: Store,
        tx: MissionTransaction,
        process: str,
        mirror: Mirror,
        models: Models,
        sandbox: str,
    ) -> Self:
        """Build the context of the mission that `tx` has read, with its verifier and skills."""
        with store.read(tx.mission) as stored:
            factory_files = stored.attachments().factory_files
        config = tx.config
        is_shared = config.portable and not config.loans  # Every machine must then judge alike.
        lent = Lent() if is_shared else app.lent(mirror.repository, config.base, config=config)
        verifier = app.verifier_with(mirror, config.base, sandbox, lambda _: None, factory_files, lent, config.manifest)
        return cls(
            mission=tx.mission,
            process=process,
            config=config,
            store=store,
            mirror=mirror,
            verifier=verifier,
            skills=Skills(verifier.environments.base_config),
            tools=with_builtin_tools(app.tools),
            network=app.settings.network or sandbox == "none",
            models=models,
            budget=Budget(config.limits, tx.state),
            rounds=app.rounds,
            mounts=app.mounts(mirror.path.parent, config.volume, config.context),
            batch_concurrency=config.batch_concurrency or app.settings.batch_concurrency,
        )
