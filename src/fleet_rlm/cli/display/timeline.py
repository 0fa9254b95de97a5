"""Prints events as lines, for a run in progress and for `log`."""

import json
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from fleet_rlm.cli.display.terminal import STYLES, console, plain, print_hanging, usage_text
from fleet_rlm.domain import events
from fleet_rlm.domain.mission import FeatureState
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.verdict import Verdict

_MAX_NAME_WIDTH, _MAX_FINDINGS = 20, 8


def call_text(call: events.ToolCalled, width: int) -> str:
    return one_line(f"{'$' if call.tool == 'bash' else call.tool} {call.gist}", width)


def findings_text(verdict: Verdict, *, evidence: bool) -> Text:
    lines = []
    for finding in verdict.findings[: None if evidence else _MAX_FINDINGS]:
        lines.append(plain(f"{finding.rule}: {finding.message}", "dim" if finding.severity == "note" else ""))
        if evidence:
            lines += [plain(part, "dim") for part in (finding.command, finding.evidence) if part]
    if not evidence and len(verdict.findings) > _MAX_FINDINGS:
        lines.append(Text(f"and {len(verdict.findings) - _MAX_FINDINGS} more", "dim"))
    return Text("\n").join(lines)


class Timeline:
    def __init__(self, out: Console, *, full: bool = False, times: bool = False) -> None:
        self.out, self.full, self.times = out, full, times
        self.usage, self._name_width = Usage(), 0

    def fit_names(self, features: Sequence[FeatureState]) -> None:
        """Make a column for the features' ids if there are several, since their lines then mix."""
        self._name_width = (
            min(_MAX_NAME_WIDTH, max(len(feature.id) for feature in features)) if len(features) > 1 else 0
        )

    def show(self, event: events.Event) -> None:
        if isinstance(event.data, events.Replied):
            self.usage += event.data.usage
        elif isinstance(event.data, events.MissionChanged) and event.data.status == "running":
            self.usage = event.data.usage
        elif isinstance(event.data, events.FeatureChanged) and event.data.role:
            self._name_width = max(self._name_width, len("reviewer-10"))
        label, body = self._describe(event)
        if body:
            time = f"{event.time.astimezone():%H:%M:%S} " if self.times else ""
            name = one_line(event.feature or "", self._name_width).ljust(self._name_width) if self._name_width else ""
            print_hanging(self.out, Text(f"{time}{name}{label:>4}  " if label is not None else time, "dim"), body)

    def _describe(self, event: events.Event) -> tuple[str | None, Text | None]:
        width = self.out.width - 6 - (9 if self.times else 0) - self._name_width
        match data := event.data:
            case events.MissionChanged(status="running"):
                return None, plain(f"Mission {event.mission}", "bold")
            case events.MissionChanged() if self.times:
                return None, plain(f"Mission {data.status}. {data.reason or ''}", STYLES[data.status])
            case events.FeatureChanged(merging=True):
                return "", Text("in the merge queue", "blue") if self._name_width else None
            case events.FeatureChanged(status="pending" | "cancelled", reason=None):
                return None, None
            case events.FeatureChanged(status="running"):
                attempt = f", attempt {data.attempt}" if data.attempt > 1 else ""
                machine = f", on {data.machine}" if data.machine else ""
                return None, plain(f"▸ {event.feature}{attempt}{machine}", "bold cyan")
            case events.FeatureChanged(status="pending"):
                return "", plain(f"back in the queue: {one_line(data.reason or '', 300)}", "yellow")
            case events.FeatureChanged() if data.commit:
                return "", plain(f"landed as {data.commit[:7]}", STYLES[data.status])
            case events.FeatureChanged():
                return "", plain(f"{data.status}: {one_line(data.reason or '', 300)}", STYLES[data.status])
            case events.Note():
                return "!", plain(data.text, "yellow")
            case events.Decided():
                several = f" {one_line(', '.join(data.decision.features), 300)}" if not event.feature else ""
                return "you", plain(f"{data.decision.summary}{several}".strip(), "magenta")
            case events.Replied() if data.text:
                return "", plain(data.text if self.full else one_line(data.text, 2 * width - 20), "italic dim")
            case events.ToolCalled() if self.full:
                return str(data.step), plain(f"{data.tool} {json.dumps(data.args, ensure_ascii=False)}")
            case events.ToolCalled():
                so_far = "" if self.out.is_terminal or not self.usage.tokens else f"  ({usage_text(self.usage)})"
                return str(data.step), plain(call_text(data, width - len(so_far)) + so_far)
            case events.ToolReturned() if self.full:
                return "", plain(data.output, "dim")
            case events.Checking():
                return "", plain(one_line(data.text, width), "blue")
            case events.Judged():
                heading = Text(f"verdict: {data.verdict.verdict}", f"bold {STYLES[data.verdict.verdict]}")
                heading += Text(f"  {data.verdict.tally}" if data.verdict.tally else "", "not bold dim")
                return "", Text("\n").join(filter(None, [heading, findings_text(data.verdict, evidence=self.full)]))
        return None, None


def step_printer(note_style: str) -> events.Report:
    """Return a callback that prints the steps of an agent outside a mission."""
    errors = console(stderr=True)

    def show(data: events.EventData) -> None:
        match data:
            case events.ToolCalled():
                errors.print(plain(f"{data.step:>3}  {call_text(data, errors.width - 6)}", "dim"))
            case events.Checking():
                errors.print(plain(one_line(data.text, 300), "blue"))
            case events.Note():
                errors.print(plain(data.text, note_style))

    return show
