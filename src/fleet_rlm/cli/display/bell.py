"""Rings the terminal's bell when the user is needed. Nothing is written to a file or a pipe."""

from contextlib import suppress

from rich.console import Console

from fleet_rlm.domain.errors import Interrupted
from fleet_rlm.domain.events import Event, FeatureChanged, MissionChanged


def ring(out: Console) -> None:
    with suppress(OSError):
        out.bell()


def ring_if_due(out: Console, event: Event) -> None:
    """Ring for a question, a halt or the end of a mission, but not for the user's own Ctrl-C."""
    match event.data:
        case FeatureChanged(status="waiting"):
            ring(out)
        case MissionChanged(status=status, reason=reason) if status != "running" and reason != str(Interrupted()):
            ring(out)
