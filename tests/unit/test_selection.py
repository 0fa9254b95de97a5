"""The test run's own plugin, in a real pytest: what is left out is said, and in CI nothing is skipped."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest
@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("case", range(3))
def test_slow(case): pass
@pytest.mark.live
def test_paid(): assert False
@pytest.mark.pytorch
def test_large(): pass
def test_tool(): pytest.skip("no such tool")
@pytest.mark.xfail(reason="not mended")
def test_broken(): assert False
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_whole.py").write_text("import pytest\npytest.importorskip('no_such_module')")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -m 'not live'\nmarkers =\n  live\n  thorough")
    env = {"PATH": os.defpath, "PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "xdist.plugin", "-p", "support.selection"]
    return lambda *flags: subprocess.run([*command, *flags], cwd=tmp_path, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_the_quick_set_says_what_it_left_out(run, workers):
    result = run("-n", workers)
    assert result.returncode == 0 and "1 passed, 2 skipped" in result.stdout
    for words in ("marked thorough: 2.", "test_some.py::test_paid", "test_some.py::test_large"):
        assert result.stdout.count(words) == 1


def test_with_no_skips_every_kind_of_skip_fails_with_its_reason(run):
    result = run("-n", "2", "--thorough", "--no-skips")
    assert result.returncode == 1 and "2 failed, 3 passed, 1 error" in result.stdout
    assert all(reason in result.stdout for reason in ("no such tool", "not mended", "no_such_module"))
    assert "marked thorough" not in result.stdout


def test_a_marker_that_is_asked_for_runs(run):
    assert "1 passed" in run("-m", "pytorch").stdout
