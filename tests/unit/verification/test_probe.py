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


@pytest.mark.parametrize("command", [["pytest", "--doctest-modules"], ["unittest"]], ids=lambda command: command[0])
def test_the_probe_reports_each_kind_of_result(tmp_path, command):
    (tmp_path / "test_a.py").write_text(TESTS)
    (tmp_path / "test_b.py").write_text("import no_such_module")
    (tmp_path / "request").write_text(json.dumps({"root": str(tmp_path), "only": [], "trace": []}))
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(PROBES),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "FLEET_REPORT": str(tmp_path / "report"),
        "FLEET_REQUEST": str(tmp_path / "request"),
    }
    done = subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, env=env, capture_output=True, text=True)
    builder = RunBuilder()
    records.read((tmp_path / "report").read_bytes(), builder, str(tmp_path), lambda _: b"")

    run = builder.run(Result(done.returncode, done.stdout))
    assert (run.runners, run.finished) == ((command[0],), True)
    assert {name: case.outcome for name, case in run.cases.items()} == {
        "test_a.py::test_a": "passed",
        "test_a.py::Plain::test_passes": "passed",
        "test_a.py::Plain::test_fails_in_part": "failed",
        "test_a.py::Unready::test_waits": "failed",
        "test_b.py": "failed",
    }
    assert (run.cases["test_a.py::Unready::test_waits"].stage, run.cases["test_b.py"].stage) == ("setup", "load")


def test_the_modules_that_the_probe_watches_for_patches_exist():
    names = runpy.run_path(str(PROBES / "sitecustomize.py"))["RUNNER_MODULES"]
    assert names and [importlib.import_module(name).__name__ for name in names] == list(names)
