"""Loaded into a project's Python through PYTHONPATH, to report pytest's and unittest's results test by test.

JUnit XML would not do: unittest writes none, and it cannot show which tests never ran, rerun a few tests behind
`make`, or notice a hook that turns a failure into a pass. This file runs on the project's interpreter, 3.8 or later.

It appends JSON lines to the file that FLEET_REPORT names: `begin`, `expect` with the tests found, `case`s,
`patched` and `end`. fleet_reach.py adds its own. No other file uses the insides of pytest or unittest, and
test_probe.py fails when they move.
"""

from __future__ import annotations

import os
import sys
from time import monotonic
from types import FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any

ACTIVE = "FLEET_PROBE_ACTIVE"  # Keeps a runner that a test starts out of the report.
RUNNER_MODULES = (
    *("unittest.case", "unittest.result", "unittest.suite", "unittest.loader", "doctest"),
    *("_pytest.python", "_pytest.unittest", "_pytest.doctest", "_pytest.runner", "_pytest.reports", "_pytest.main"),
)
SECONDS_AFTER_A_FAILURE = 2  # A run that may stop early goes on this long, to report more than one failure.
MISSING_NAME = ("ImportError", "ModuleNotFoundError", "NameError", "AttributeError")


class Log:
    """Writes the report. It keeps its own references, since tests patch `open`, `json` and the environment."""

    def __init__(self) -> None:
        import json

        self.encode, self.write = json.JSONEncoder().encode, os.write
        self.file = os.open(os.environ["FLEET_REPORT"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        with os.fdopen(os.open(os.environ["FLEET_REQUEST"], os.O_RDONLY)) as file:
            request = json.load(file)
        self.root: str = request["root"]
        self.only = set(request["only"])
        self.files = {name.partition("::")[0] for name in self.only}
        self.stop_unless = request["stop_unless"]

    def __call__(self, *record: object) -> None:
        self.write(self.file, (self.encode(record) + "\n").encode())

    def relative(self, path: object) -> str:
        return os.path.relpath(os.path.realpath(str(path)), self.root)

    def end(self) -> None:
        """End the report, and name each of the runner's own functions that a file of the repository has replaced."""
        for name in RUNNER_MODULES:
            module = sys.modules.get(name)
            classes = [member for member in vars(module).values() if isinstance(member, type)] if module else []
            for owner in [module, *classes] if module else []:
                for attribute, value in list(vars(owner).items()):
                    file = value.__code__.co_filename if isinstance(value, FunctionType) else ""
                    if file.startswith(self.root + os.sep) and "site-packages" not in file:
                        self("patched", self.relative(file), f"{getattr(owner, '__name__', name)}.{attribute}")
        self("end")

    def wants(self, name: str) -> bool:
        return not self.only or name in self.only or name.partition("::")[0] in self.only


def reach(loaded: list[Any] = []) -> Any:  # noqa: B006  One for the process.
    """Return the recorder of what tests run. It is loaded by its path, since this file may be reached by a link."""
    if not loaded:
        from importlib.util import module_from_spec, spec_from_file_location

        path = os.path.join(os.path.dirname(os.path.realpath(__file__)), "fleet_reach.py")
        spec: Any = spec_from_file_location("fleet_reach", path)
        spec.loader.exec_module(module := module_from_spec(spec))
        loaded.append(module.Reach(Log()))
    return loaded[0]


def describe(error: BaseException | None, root: str) -> str:
    """Return an exception and those that caused it, one `Type: message` after another.

    The type is followed by `in MODULE` where code from outside the repository raised it.
    """
    lines: list[str] = []
    while error is not None and len(lines) < 4:
        kind, frames = type(error), error.__traceback__
        while frames and frames.tb_next:
            frames = frames.tb_next
        try:
            message = str(error)[:400]
        except Exception:  # noqa: BLE001  The project's own __str__ can raise anything.
            message = ""
        module = frames.tb_frame.f_globals.get("__name__") if frames else None
        file = os.path.abspath(frames.tb_frame.f_code.co_filename) if frames else root
        if kind is KeyError and module == "os":
            message = f"the environment variable {message} is not set"
        name = kind.__name__
        if isinstance(error, AssertionError) or name == "Failed":
            name = "AssertionError"
        elif "site-packages" in file or not file.startswith(root):
            name = f"{name} in {module}"
        lines.append(f"{name}: {message}")
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return "\n".join(lines)


def pytest_plugin(config: Any) -> object:
    import pytest

    log, prefixes, calls = Log(), {}, reach()
    outermost: list[bool] = []
    failed_at: list[float] = []

    def name_of(node: str) -> str:
        file, separator, rest = node.partition("::")
        if file not in prefixes:
            root = getattr(config, "rootpath", None) or config.rootdir
            prefixes[file] = log.relative(os.path.join(str(root), file))
        return prefixes[file] + separator + rest

    def narrows() -> bool:
        return bool(log.only and (outermost or hasattr(config, "workerinput")))

    def ignores(path: object) -> bool | None:
        name = log.relative(path)
        wanted = (
            name == "." or name.endswith("__init__.py") or any(f"{file}/".startswith(f"{name}/") for file in log.files)
        )
        return True if narrows() and not wanted else None

    def text_of(report: Any) -> str:
        """Return the end of a report's text. A skip's report is a tuple that ends in its reason."""
        return str(report.longrepr[-1] if isinstance(report.longrepr, (tuple, list)) else report.longreprtext)[-1500:]

    def log_case(name: str, outcome: str, *details: object) -> None:
        log("case", name, outcome, *details)
        if outcome == "failed" and log.stop_unless is not None and name not in log.stop_unless:
            failed_at.append(monotonic())

    class Plugin:
        def pytest_configure(self) -> None:
            if ACTIVE not in os.environ:
                os.environ[ACTIVE] = "1"
                outermost.append(True)
                config.option.maxfail, config.option.continue_on_collection_errors = 0, True

        def pytest_sessionstart(self) -> None:
            if outermost:
                log("begin", "pytest")

        if int(pytest.__version__.partition(".")[0]) >= 7:

            def pytest_ignore_collect(self, collection_path: object) -> bool | None:
                return ignores(collection_path)

        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            if narrows():
                items[:] = [item for item in items if log.wants(name_of(item.nodeid))]

        def pytest_collection_finish(self, session: Any) -> None:
            self.pytest_xdist_node_collection_finished([item.nodeid for item in session.items])

        @pytest.hookimpl(optionalhook=True)
        def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
            if outermost:
                log("expect", [name_of(node) for node in ids])

        def pytest_collectreport(self, report: Any) -> None:
            if outermost and not report.passed:
                log_case(name_of(report.nodeid), report.outcome, text_of(report), True, "load", "")

        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_setup(self, item: Any) -> Generator[None, Any, None]:
            calls.start_test(name_of(item.nodeid))
            yield

        def pytest_runtest_teardown(self, item: Any) -> None:
            if failed_at and monotonic() - failed_at[0] > SECONDS_AFTER_A_FAILURE:
                item.session.shouldfail = "A test has failed, so the rest are not run."

        @pytest.hookimpl(hookwrapper=True, trylast=True)
        def pytest_runtest_call(self) -> Generator[None, Any, None]:
            calls.watch()
            yield
            calls.stop_watching()

        pytest_fixture_setup = pytest_runtest_call

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
            before = call.excinfo
            made = yield
            if error := before or call.excinfo:  # On the report, so that it reaches us from xdist's workers too.
                is_real = isinstance(error.value, Exception)
                made.get_result().fleet_raised = error.typename, is_real, describe(error.value, log.root)

        def pytest_runtest_logreport(self, report: Any) -> None:
            error, real, summary = getattr(report, "fleet_raised", ("", False, ""))
            if not outermost or report.outcome == "rerun" or (report.passed and report.when != "call" and not real):
                return
            outcome, detail = report.outcome, "" if report.passed else text_of(report)
            if hasattr(report, "wasxfail"):
                outcome, detail = "skipped", f"Expected to fail. {report.wasxfail}"
            elif report.passed and real:
                outcome, detail = "failed", f"It raised {error}, and a hook reported it as passed."
            weak, stage = error in MISSING_NAME or report.when != "call", "setup" if report.when == "setup" else ""
            log_case(name_of(report.nodeid), outcome, detail, weak, stage, summary if outcome == "failed" else "")

        def pytest_unconfigure(self) -> None:
            calls.start_test("")
            if outermost:
                os.environ.pop(ACTIVE, None)
                log.end()

    return Plugin()


def patch_pytest(module: Any) -> None:
    get_config = module.get_config

    def with_plugin(*args: Any, **kwargs: Any) -> Any:
        config = get_config(*args, **kwargs)
        if "FLEET_REPORT" in os.environ and (ACTIVE not in os.environ or "PYTEST_XDIST_WORKER" in os.environ):
            config.pluginmanager.register(pytest_plugin(config), "fleet-probe")
        return config

    module.get_config = with_plugin


def unittest_name(log: Log, test: Any) -> str:
    """Return a test's name as pytest would give it. A module that did not load goes by its file alone."""
    kind, method = type(test), getattr(test, "_testMethodName", str(test))
    if kind.__module__ == "unittest.loader":
        stem = method.replace(".", "/")
        folders = (os.path.join(folder, f"{stem}.py") for folder in sys.path)
        return log.relative(next(filter(os.path.exists, folders), f"{stem}.py"))
    if doctest := getattr(test, "_dt_test", None):
        return f"{log.relative(doctest.filename)}::{doctest.name}"
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or kind.__module__
    return f"{log.relative(file)}::{kind.__qualname__}::{method}"


def flatten(suite: Any) -> list[Any]:
    return [test for part in suite for test in flatten(part)] if hasattr(suite, "addTest") else [suite]


def listen(log: Log, result: Any, tests: list[Any]) -> None:
    import traceback

    def record(test: Any, outcome: str, cause: Any) -> None:
        error = cause if isinstance(cause, tuple) else None
        detail = "".join(traceback.format_exception(*error)) if error else str(cause or "")
        lines = detail.splitlines(keepends=True)
        ours = {number + step for number, line in enumerate(lines) if "/unittest/" in line for step in (0, 1)}
        detail = "".join(line for number, line in enumerate(lines) if number not in ours)[-1500:]
        affected = [test.test_case if type(test).__name__ == "_SubTest" else test]
        stage = "load" if type(test).__module__ == "unittest.loader" else "setup" if ", in setUp" in detail else ""
        if type(test).__name__ == "_ErrorHolder":  # A class's or a module's set-up: "setUpClass (module.Class)".
            scope = test.description.partition("(")[2].rstrip(")")
            affected = [other for other in tests if other.id().startswith(f"{scope}.")]
        weak = bool(error and error[0].__name__ in MISSING_NAME)
        summary = describe(error[1] if error else None, log.root)
        for each in affected:
            log("case", unittest_name(log, each), outcome, detail, weak, stage, summary)

    def wrap(method: str, outcome: str) -> None:
        original = getattr(result, method)

        def wrapper(test: Any, *details: Any) -> Any:
            cause = details[-1] if details else None
            cause = "Expected to fail." if method == "addExpectedFailure" else cause
            record(test, "passed" if method == "addSubTest" and not cause else outcome, cause)
            return original(test, *details)

        setattr(result, method, wrapper)

    def start_test(test: Any) -> None:
        start(test)
        calls.start_test(unittest_name(log, test))
        calls.watch()

    def stop_test(test: Any) -> None:
        calls.stop_watching()
        stop(test)

    calls, start, stop = reach(), result.startTest, result.stopTest
    result.startTest, result.stopTest = start_test, stop_test
    wrap("addSuccess", "passed")
    for method in ("addFailure", "addError", "addSubTest", "addUnexpectedSuccess"):
        wrap(method, "failed")
    for method in ("addSkip", "addExpectedFailure"):
        wrap(method, "skipped")


def patch_unittest(module: Any) -> None:
    run = module.TextTestRunner.run

    def reporting(self: Any, suite: Any) -> Any:
        if ACTIVE in os.environ or "FLEET_REPORT" not in os.environ:
            return run(self, suite)
        import unittest

        os.environ[ACTIVE] = "1"
        log = Log()
        tests = [test for test in flatten(suite) if log.wants(unittest_name(log, test))]
        result = self._makeResult()
        listen(log, result, tests)
        self._makeResult, self.failfast = lambda: result, False
        log("begin", "unittest")
        log("expect", [unittest_name(log, test) for test in tests])
        try:
            return run(self, unittest.TestSuite(tests) if log.only else suite)
        finally:
            reach().start_test("")
            os.environ.pop(ACTIVE, None)
            log.end()

    module.TextTestRunner.run = reporting


class AfterImport:
    """An import hook that patches a runner once the program has imported it, and costs others nothing."""

    def __init__(self, patches: dict[str, Callable[[Any], None]]) -> None:
        self.patches = patches

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.patches:
            return None
        import importlib.util

        patch = self.patches.pop(name)
        spec: Any = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            patch(module)

        spec.loader.exec_module = exec_module
        return spec


def main() -> None:
    from importlib.machinery import PathFinder

    sys.meta_path.insert(0, AfterImport({"_pytest.config": patch_pytest, "unittest.runner": patch_unittest}))
    # The options that we added are for where this file is not loaded. The user's own stay.
    ours, options = os.environ.get("FLEET_PYTEST_ADDOPTS"), os.environ.get("PYTEST_ADDOPTS", "")
    if ours and ours in options:
        os.environ["PYTEST_ADDOPTS"] = options.replace(ours, "").strip()
        if not os.environ["PYTEST_ADDOPTS"]:
            del os.environ["PYTEST_ADDOPTS"]
    if "FLEET_REPORT" in os.environ:
        sys.fleet_mark = lambda *marker: reach().mark(*marker)  # type: ignore[attr-defined]
    here = os.path.realpath(__file__)
    others = [folder for folder in sys.path if os.path.realpath(os.path.join(folder, "sitecustomize.py")) != here]
    shadowed: Any = PathFinder.find_spec("sitecustomize", others)
    if shadowed:
        from importlib.util import module_from_spec

        shadowed.loader.exec_module(module_from_spec(shadowed))


if __name__ == "sitecustomize":
    main()
