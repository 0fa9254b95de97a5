"""A server that a project needs while it is worked on or tested."""

from fleet_rlm.domain.base import Frozen


class Service(Frozen):
    start: str
    stop: str | None = None
    healthcheck: str | None = None
    port: int | None = None
    depends_on: tuple[str, ...] = ()
    timeout: float = 30
    """Seconds in which it must become healthy."""
