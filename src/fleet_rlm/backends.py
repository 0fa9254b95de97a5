"""The only place that chooses a sandbox back end, a worker and a database. Slow imports wait until needed."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fleet_rlm.app_context import AppContext, ReloadableApp
from fleet_rlm.domain.feature import DEFAULT_AGENT, ROUND_SKILL
from fleet_rlm.domain.mission import MissionConfig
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
    return AppContext(settings, tools, _sandboxes, _worker, flags)


def reloadable_app(
    given: Mapping[str, Any], tools: Sequence[Callable[..., Any]], flags: Sequence[Grant], lm: Any = None
) -> ReloadableApp:
    """`lm` is a program's own `dspy.LM`, which stands for the settings' model."""

    def build(settings: Settings) -> AppContext:
        return app_context(settings.with_lm(lm) if lm and settings.model == lm.model else settings, tools, flags)

    return ReloadableApp({**given, "model": lm.model} if lm else given, build, store)


def _worker(app: AppContext, skill: str, agent: str, config: MissionConfig) -> Worker:
    if skill == ROUND_SKILL:
        from fleet_rlm.refactor.feature import RoundWorker

        return RoundWorker(app)
    if agent != DEFAULT_AGENT:
        from fleet_rlm.workers.acp.worker import AcpWorker

        return AcpWorker(app.settings, agent, config)
    from fleet_rlm.workers.react import ReActWorker

    return ReActWorker()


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
