import io
from datetime import UTC, datetime

import pytest
from rich.console import Console

from fleet_rlm.cli.display import bell
from fleet_rlm.domain.errors import Interrupted
from fleet_rlm.domain.events import Event, FeatureChanged, MissionChanged


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.parametrize(
    ("data", "rings"),
    [
        (FeatureChanged(status="waiting", attempt=1), True),
        (FeatureChanged(status="completed", attempt=1), False),
        (MissionChanged(status="running"), False),
        (MissionChanged(status="waiting", reason="The key was refused."), True),
        (MissionChanged(status="waiting", reason=str(Interrupted())), False),
        (MissionChanged(status="failed"), True),
    ],
)
def test_the_bell_rings_in_a_terminal_for_a_question_a_halt_and_the_end(data, rings, is_terminal, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    out = Console(file=io.StringIO(), force_terminal=is_terminal)
    bell.ring_if_due(out, Event(id=1, time=datetime.now(UTC), mission="m", feature=None, data=data))
    assert out.file.getvalue() == "\a" * (rings and is_terminal)
