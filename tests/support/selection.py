"""A pytest plugin: it chooses the tests and their order, says which it left out, and can make a skip a failure."""

from collections import Counter

import pytest

NAMED = {
    "live": "They call a paid service; `pytest -m live` runs them.",
    "presets": "They download about 1 GB from npm, and need Node 22; `pytest -m presets` runs them.",
    "pytorch": "They need the `torch` extra; `pytest -m pytorch` runs them.",
}
"""The markers of the tests that run only when `-m` asks for them."""


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="Also run the slow tests and variants.")
    parser.addoption("--no-skips", action="store_true", help="Fail a test that is skipped, as for a missing tool.")


def pytest_configure(config):
    config.addinivalue_line("markers", "presets: runs claude, codex or gemini, and only with -m presets")
    config.addinivalue_line("markers", "pytorch: needs the torch extra, and runs only with -m pytorch")
    config.pluginmanager.register(Selection(config))
    if config.option.no_skips:
        config.pluginmanager.register(NoSkips())


class Selection:
    def __init__(self, config):
        self.config = config
        self.left_out = {marker: [] for marker in ("thorough", *NAMED)}

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items):
        slow = _slow_cases(items)  # Before -k has removed any, which would change the cases' numbers.
        asked = self.config.option.markexpr
        for marker in NAMED:
            if marker not in asked or f"not {marker}" in asked:
                self.left_out[marker] = [item.nodeid for item in items if item.get_closest_marker(marker)]
        yield
        if not self.config.option.thorough:
            self.left_out["thorough"] = [item.nodeid for item in items if item in slow]
        unwanted = {name for names in self.left_out.values() for name in names}
        self.config.hook.pytest_deselected(items=[item for item in items if item.nodeid in unwanted])
        items[:] = [item for item in items if item.nodeid not in unwanted]
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput["left_out"] = self.left_out
            # The slow tests go first and the unit tests last, so that no core is left alone with a long one.
            items.sort(key=lambda item: ("unit" in item.path.relative_to(item.config.rootpath).parts, item not in slow))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        """Under xdist only the workers collect, and each leaves out the same tests."""
        self.left_out = getattr(node, "workeroutput", {}).get("left_out", self.left_out)

    def pytest_terminal_summary(self, terminalreporter):
        if slow := self.left_out["thorough"]:
            terminalreporter.line(f"Left out, marked thorough: {len(slow)}. They are slow; `make test-all` runs them.")
        for marker, reason in NAMED.items():
            if names := self.left_out[marker]:
                terminalreporter.line(f"Left out, marked {marker}: {len(names)}. {reason}")
                for name in names:
                    terminalreporter.line(f"  {name}")


def _slow_cases(items):
    """Returns the cases of each test marked `thorough`, apart from as many as its `after` names."""
    seen, slow = Counter(), set()
    for item in items:
        test = item.nodeid.partition("[")[0]
        if (mark := item.get_closest_marker("thorough")) and seen[test] >= mark.kwargs.get("after", 0):
            slow.add(item)
        seen[test] += 1
    return slow


class NoSkips:
    """Fails whatever is skipped: a test, a whole file, or a test that is expected to fail."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self):
        return _failed_if_skipped((yield))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self):
        return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    if report.skipped:
        if hasattr(report, "wasxfail"):
            reason = f"Expected to fail: {report.wasxfail}"
            del report.wasxfail
        else:
            reason = report.longrepr[2]
        report.outcome, report.longrepr = "failed", f"{reason}\nWith --no-skips every test must run."
    return report
