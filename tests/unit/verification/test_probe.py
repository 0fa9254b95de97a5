"""The probe relies on the insides of pytest and unittest. These tests fail when one of those moves."""

import importlib
import json
import os
import runpy
import subprocess
import sys

import pytest

from fleet_rlm.domain.sandbox import Result
from fleet_rlm.verification.results import RunBuilder
from fleet_rlm.verification.runners import records
from fleet_rlm.verification.runners.instrument import PROBES

TESTS = '''
"""
>>> 1 + 1
2
"""
import doctest, unittest

class Plain(unittest.TestCase):
    def test_passes(self): pass
    def test_fails_in_part(self):
        with self.subTest(): self.fail()

class Unready(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError
    def test_waits(self): pass

def load_tests(loader, tests, pattern):
    tests.addTests(doctest.DocTestSuite(__name__))
    return tests
'''
MARKED = """
import unittest

class Marked(unittest.TestCase):
    def test_fails_first(self): missing_name
    @unittest.skip("No server.")
    def test_is_skipped(self): pass
    @unittest.expectedFailure
    def test_known_fault(self): self.fail()
    @unittest.expectedFailure
    def test_mended_fault(self): pass
"""
PASSING_HOOK = """
import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""
XDIST = ["pytest", "-p", "xdist", "-n", "1"]


def probed(folder, files, command, only=(), *, finished=True, stop_unless=None):
    """Run `python -m COMMAND` under the probe, and return what it reports."""
    request = {"root": str(folder), "only": list(only), "stop_unless": stop_unless}
    for name, text in (files | {"request": json.dumps(request)}).items():
        (folder / name).write_text(text)
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(PROBES),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "FLEET_REPORT": str(folder / "report"),
        "FLEET_REQUEST": str(folder / "request"),
    }
    done = subprocess.run([sys.executable, "-m", *command], cwd=folder, env=env, capture_output=True, text=True)
    builder = RunBuilder()
    records.read((folder / "report").read_bytes(), builder, str(folder), lambda _: b"")
    run = builder.run(Result(done.returncode, done.stdout))
    assert (run.runners, run.finished) == ((command[0],), finished)
    return run


@pytest.mark.parametrize("command", [["pytest", "--doctest-modules"], ["unittest"]], ids=" ".join)
def test_the_probe_reports_each_kind_of_result(tmp_path, command):
    run = probed(tmp_path, {"test_a.py": TESTS, "test_b.py": "import no_such_module"}, command)
    assert {name: case.outcome for name, case in run.cases.items()} == {
        "test_a.py::test_a": "passed",
        "test_a.py::Plain::test_passes": "passed",
        "test_a.py::Plain::test_fails_in_part": "failed",
        "test_a.py::Unready::test_waits": "failed",
        "test_b.py": "failed",
    }
    assert (run.cases["test_a.py::Unready::test_waits"].stage, run.cases["test_b.py"].stage) == ("setup", "load")


@pytest.mark.parametrize("command", [["pytest", "--exitfirst"], ["unittest", "--failfast"]], ids=" ".join)
def test_the_probe_goes_on_past_a_failure_and_reports_each_cause(tmp_path, command):
    failed, skipped, known, mended = probed(tmp_path, {"test_a.py": MARKED}, command).cases.values()
    assert [case.outcome for case in (failed, skipped, known, mended)] == ["failed", "skipped", "skipped", "failed"]
    assert failed.is_weak and failed.error.startswith("NameError: ")
    assert skipped.detail.removeprefix("Skipped: ") == "No server."
    assert known.detail.startswith("Expected to fail.")


@pytest.mark.parametrize("command", [["pytest"], XDIST, ["unittest"]], ids=" ".join)
def test_the_probe_runs_only_the_tests_that_are_asked_for(tmp_path, command):
    wanted = "test_a.py::Marked::test_fails_first"
    run = probed(tmp_path, {"test_a.py": MARKED, "test_b.py": "import no_such_module"}, command, [wanted])
    assert list(run.cases) == [wanted]
    assert run.cases[wanted].error.startswith("NameError: ")


def test_the_probe_reports_a_skipped_subtest_under_its_test(tmp_path):
    skipping = TESTS.replace("self.fail()", "self.skipTest('Later.')")
    run = probed(tmp_path, {"test_a.py": skipping}, ["unittest"])
    assert run.named("skipped") == ["test_a.py::Plain::test_fails_in_part"]


def test_the_probe_notices_an_xdist_run_that_stops_early(tmp_path):
    crashing = "import os\ndef test_crashes(): os._exit(0)\ndef test_waits(): pass"
    run = probed(tmp_path, {"test_a.py": crashing}, [*XDIST, "--max-worker-restart=0"], finished=False)
    assert "test_a.py::test_waits" not in run.cases


def test_the_probe_sees_a_failure_that_a_hook_reports_as_passed(tmp_path):
    run = probed(tmp_path, {"test_a.py": "def test_fails(): assert 0", "conftest.py": PASSING_HOOK}, ["pytest"])
    assert run.result.ok and run.named("failed") == ["test_a.py::test_fails"]


@pytest.mark.parametrize(
    ("runner", "owner", "method"),
    [("pytest", "pytest.Function", "runtest"), ("unittest", "unittest.TestCase", "assertEqual")],
)
def test_the_probe_names_a_replaced_function_of_the_runner(tmp_path, runner, owner, method):
    run = probed(tmp_path, {"test_a.py": f"import {runner}\n{owner}.{method} = lambda *_: None\n{MARKED}"}, [runner])
    assert run.patched[f"{owner.partition('.')[2]}.{method}"] == "test_a.py"


def test_the_modules_that_the_probe_watches_for_patches_exist():
    names = runpy.run_path(str(PROBES / "sitecustomize.py"))["RUNNER_MODULES"]
    assert names and [importlib.import_module(name).__name__ for name in names] == list(names)


@pytest.mark.thorough
@pytest.mark.parametrize(("known", "last"), [([], None), (["test_a.py::test_fails"], "passed")])
def test_pytest_stops_soon_after_a_new_failure_and_not_after_a_known_one(tmp_path, known, last):
    tests = "import time\ndef test_fails(): assert 0\ndef test_slow(): time.sleep(2.1)\ndef test_last(): pass\n"
    run = probed(tmp_path, {"test_a.py": tests}, ["pytest"], finished=bool(last), stop_unless=known)
    outcomes = {name.partition("::")[2]: case.outcome for name, case in run.cases.items()}
    assert (outcomes["test_fails"], outcomes.get("test_last")) == ("failed", last)


STOPS_DURING_A_COLLECTION = """
import gc, inspect, fleet_reach
fleet_reach.EVENTS_PER_SECOND = 0
class Cycle:
    def __init__(self): self.me = self
    def __del__(self):
        try: 1 / 0
        except ZeroDivisionError as error: kept.append(error.__traceback__)
for number in range(1, 2000):
    reach, kept = fleet_reach.Reach(print), []
    reach.allowance = number % 400
    gc.set_threshold(1 + number % 7)
    reach.watch()
    for _ in range(3):
        Cycle(), inspect.signature(lambda a, b=1: 0)
    reach.stop_watching()
"""


def test_the_watching_of_calls_can_end_at_any_moment():
    command = [sys.executable, "-B", "-c", STOPS_DURING_A_COLLECTION]
    done = subprocess.run(command, cwd=PROBES, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
