"""Records what each Python test runs. sitecustomize.py loads it, on the project's interpreter, 3.8 or later.

It writes two kinds of line: `reach`, with the repository's functions that a test file called, and `mark`, for a marker
that the verifier has put into the code.
"""

from __future__ import annotations

import sys
import threading
from time import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

TOOL = 4  # An id for sys.monitoring that no debugger, profiler or coverage tool has a claim to.
KINDS = (bool, int, float, str, bytes, list, tuple, set, dict, type(None))
# Before Python 3.12, watching slows every call. These limits on the calls watched keep that to about 3% of a run.
EVENTS_AT_FIRST, EVENTS_PER_FILE, EVENTS_PER_SECOND, MAX_EVENTS_AT_ONCE = 300_000, 20_000, 60_000, 30_000


class Reach:
    def __init__(self, log: Any) -> None:
        self.log, self.test, self.file = log, "", ""
        self.marked: set[tuple[str, str]] = set()
        self.called: dict[int, CodeType] = {}
        self.paths: dict[str, str] = {}
        self.started, self.allowance, self.left = monotonic(), EVENTS_AT_FIRST, 0
        self.monitoring: Any = None
        # This must stay alive: Python 3.11 can still call a profiler that was removed during a garbage collection.
        self.profiler = self._on_event

    def mark(self, marker: str, *value: object) -> object:
        """Report a marker once for each test. Given a value, it reports the value's kind, and returns the value."""
        if value:
            marker += " " + next((kind.__name__ for kind in KINDS if issubclass(type(value[0]), kind)), "object")
        if (marker, self.test) not in self.marked:
            self.marked.add((marker, self.test))
            self.log("mark", marker, self.test)
        return value[0] if value else None

    def start_test(self, test: str) -> None:
        """Credit what runs from now on to this test. An empty name ends the last test."""
        self.test, file = test, test.partition("::")[0]
        if file != self.file:
            self._report_calls()
            self.file, self.allowance = file, self.allowance + EVENTS_PER_FILE
            self._restart_monitoring()

    def watch(self) -> None:
        """Watch the calls that a test or a fixture makes, unless sys.monitoring or the project's profiler does."""
        if not self.monitoring and sys.getprofile() is None:
            earned = int((monotonic() - self.started) * EVENTS_PER_SECOND)
            self.left = min(MAX_EVENTS_AT_ONCE, self.allowance + earned)
            self.allowance -= self.left
            threading.setprofile(self.profiler)
            sys.setprofile(self.profiler)

    def stop_watching(self) -> None:
        if sys.getprofile() is self.profiler:
            sys.setprofile(None)
        if not self.monitoring:
            threading.setprofile(None)
        self.allowance, self.left = self.allowance + max(self.left, 0), 0

    def _report_calls(self) -> None:
        called, self.called = list(self.called.values()), {}
        names = {f"{path}::{code.co_name}" for code in called if (path := self._in_repository(code.co_filename))}
        if self.file:
            self.log("reach", self.file, sorted(name for name in names if not name.startswith(f"{self.file}::")))

    def _in_repository(self, file: str) -> str:
        if file not in self.paths:
            path = self.log.relative(file) if file.endswith(".py") and "site-packages" not in file else ".."
            self.paths[file] = "" if path.startswith("..") else path
        return self.paths[file]

    def _on_event(self, frame: Any, event: str, _: object) -> None:
        self.left -= 1
        if self.left < 0:
            sys.setprofile(None)
        elif event == "call":
            self.called[id(frame.f_code)] = frame.f_code

    def _restart_monitoring(self) -> None:
        monitoring: Any = getattr(sys, "monitoring", None)
        if monitoring and not self.monitoring and monitoring.get_tool(TOOL) is None:
            self.monitoring = monitoring
            monitoring.use_tool_id(TOOL, "fleet-rlm")
            monitoring.register_callback(TOOL, monitoring.events.PY_START, self._on_start)
            monitoring.set_events(TOOL, monitoring.events.PY_START)
        if self.monitoring:
            self.monitoring.restart_events()

    def _on_start(self, code: CodeType, _: int) -> object:
        self.called[id(code)] = code
        return self.monitoring.DISABLE
