"""Shares a mission's commits with other machines, through the database."""

import threading

from fleet_rlm.orchestrator.context import Edit, MissionContext
from fleet_rlm.workspace.sharing import Publisher, key_of


class Sharing:
    def __init__(self, context: MissionContext, edit: Edit) -> None:
        self._context, self._edit, self._lock = context, edit, threading.Lock()
        self._publisher: Publisher | None = None

    def has(self, *commits: str) -> bool:
        return bool(self._publisher and self._publisher.published.issuperset(commits))

    def share(self, *commits: str) -> None:
        """Store these commits. The first call also stores the base and the set-up, and so lets machines join."""
        with self._lock:
            self._publisher = self._publisher or self._begin()
        for commit in commits:
            self._publisher.publish(commit)

    def _begin(self) -> Publisher:
        context, config = self._context, self._context.config
        key = key_of(context.mirror.repository, config.url or str(config.repo), config.base)
        with self._edit() as tx:  # Before the files, so that the deletion of another mission leaves them.
            tx.update(shared_as=key, setup_file=tx.state.setup_file if tx.state.shared_as == key else None)
        publisher = Publisher(context.store.shared_files(key), context.mirror, context.mounts.context)
        setup_file = publisher.publish_setup(config.base)
        with self._edit() as tx:
            tx.update(setup_file=setup_file)
        return publisher
