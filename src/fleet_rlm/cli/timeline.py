"""Events as lines, for a run in progress and for `log`."""

import json
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from fleet_rlm.cli.terminal import STYLES, hanging, plain, spend
from fleet_rlm.domain.events import (
    Checking,
    Event,
    FeatureChanged,
    Judged,
    MissionChanged,
    Note,
    Replied,
    ToolCalled,
    ToolReturned,
)
from fleet_rlm.domain.mission import FeatureState
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.verdict import Verdict

_NAME = 20


def call_text(call: ToolCalled, width: int) -> str:
    return one_line(f"{'$' if call.tool == 'bash' else call.tool} {call.gist}", width)


def findings_text(verdict: Verdict, *, evidence: bool, most: int = 8) -> Text:
    lines = []
    for finding in verdict.findings[: None if evidence else most]:
        lines.append(plain(f"{finding.rule}: {finding.message}", "dim" if finding.severity == "note" else ""))
        if evidence:
            lines += [plain(part, "dim") for part in (finding.command, finding.evidence) if part]
    if not evidence and len(verdict.findings) > most:
        lines.append(Text(f"and {len(verdict.findings) - most} more", "dim"))
    return Text("\n").join(lines)


class Timeline:
    def __init__(self, out: Console, *, full: bool = False, times: bool = False) -> None:
        self.out, self.full, self.times = out, full, times
        self.usage, self._names = Usage(), 0

    def name(self, features: Sequence[FeatureState]) -> None:
        """Where there are several, their lines mix, so each says whose it is."""
        self._names = min(_NAME, max(len(it.id) for it in features)) if len(features) > 1 else 0

    def show(self, event: Event) -> None:
        if isinstance(event.data, Replied):
            self.usage += event.data.usage
        elif isinstance(event.data, MissionChanged) and event.data.status == "running":
            self.usage = event.data.usage
        elif isinstance(event.data, FeatureChanged) and event.data.role:
            self._names = max(self._names, len("reviewer-10"))
        label, body = self._describe(event)
        if body:
            time = f"{event.time.astimezone():%H:%M:%S} " if self.times else ""
            name = one_line(event.feature or "", self._names).ljust(self._names) if self._names else ""
            hanging(self.out, Text(f"{time}{name}{label:>4}  " if label is not None else time, "dim"), body)

    def _describe(self, event: Event) -> tuple[str | None, Text | None]:
        room = self.out.width - 6 - 9 * self.times - self._names
        match data := event.data:
            case MissionChanged(status="running"):
                return None, plain(f"Mission {event.mission}", "bold")
            case MissionChanged() if self.times:
                return None, plain(f"Mission {data.status}. {data.reason or ''}", STYLES[data.status])
            case FeatureChanged(merging=True):
                return "", Text("in the merge queue", "blue") if self._names else None
            case FeatureChanged(status="pending" | "cancelled", reason=None):
                return None, None
            case FeatureChanged(status="running"):
                again = f", attempt {data.attempt}" * (data.attempt > 1) + f", on {data.machine}" * bool(data.machine)
                return None, plain(f"▸ {event.feature}{again}", "bold cyan")
            case FeatureChanged(status="pending"):
                return "", plain(f"back in the queue: {one_line(data.reason or '', 300)}", "yellow")
            case FeatureChanged():
                what = (
                    f"landed as {data.commit[:7]}"
                    if data.commit
                    else f"{data.status}: {one_line(data.reason or '', 300)}"
                )
                return "", plain(what, STYLES[data.status])
            case Note():
                return "!", plain(data.text, "yellow")
            case Replied() if data.text:
                return "", plain(data.text if self.full else one_line(data.text, 2 * room - 20), "italic dim")
            case ToolCalled() if self.full:
                return str(data.step), plain(f"{data.tool} {json.dumps(data.args, ensure_ascii=False)}")
            case ToolCalled():
                so_far = "" if self.out.is_terminal or not self.usage.tokens else f"  ({spend(self.usage)})"
                return str(data.step), plain(call_text(data, room - len(so_far)) + so_far)
            case ToolReturned() if self.full:
                return "", plain(data.output, "dim")
            case Checking():
                return "", plain(one_line(f"{data.what}: {data.command}", room), "blue")
            case Judged():
                ruling = Text(f"verdict: {data.verdict.verdict}", f"bold {STYLES[data.verdict.verdict]}")
                ruling += Text(f"  {data.verdict.tally}" if data.verdict.tally else "", "not bold dim")
                return "", Text("\n").join(filter(None, [ruling, findings_text(data.verdict, evidence=self.full)]))
        return None, None
