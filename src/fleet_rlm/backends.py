"""The only place that chooses a sandbox back end and a database. The slow imports wait until they are needed."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.sandbox import SandboxProvider
from fleet_rlm.domain.store import Store
from fleet_rlm.integrations.sandbox.client import Resources
from fleet_rlm.integrations.sandbox.local.provider import LocalProvider
from fleet_rlm.runtime.grants import Grant
from fleet_rlm.runtime.settings import Settings
from fleet_rlm.workers.protocol import Worker


def app_context(
    settings: Settings, tools: Sequence[Callable[..., Any]] = (), flags: Sequence[Grant] = ()
) -> AppContext:
    return AppContext(settings, tools, partial(_sandboxes, settings), _rounds, flags)


def _rounds(app: AppContext) -> Worker:
    from fleet_rlm.refactor.feature import RoundWorker

    return RoundWorker(app)


def _sandboxes(settings: Settings, folder: Path, kind: str) -> SandboxProvider:
    resources = Resources(settings.memory_mb, settings.processes)
    if kind != "daytona":
        return LocalProvider(settings.home, folder / "sandboxes", kind != "none", settings.network, resources)
    from fleet_rlm.integrations.sandbox.daytona.provider import DaytonaProvider, Hardware

    hardware = Hardware(settings.daytona_image, settings.daytona_cpu, settings.daytona_disk_mb)
    return DaytonaProvider(settings.home, folder, hardware, settings.network, resources, settings.setup_credentials)


def store(app: AppContext) -> Store:
    from fleet_rlm.integrations.database.store import SqlStore

    if url := app.settings.database_url:
        from fleet_rlm.integrations.database.postgres import Postgres

        return SqlStore(Postgres(url.get_secret_value(), app.settings.lease_seconds))
    from fleet_rlm.integrations.database.sqlite import Sqlite

    return SqlStore(Sqlite(app.home / "fleet.db"))
