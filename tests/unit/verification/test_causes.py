"""Telling a test that fails its own check from one that cannot run, by what its runner reports."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.formats.manifest import parse_env, parse_known_failures
from fleet_rlm.verification.results import Case
from fleet_rlm.verification.unrunnable import causes


@pytest.mark.parametrize(
    ("runner", "error", "cause"),
    [
        ("pytest", "AssertionError: assert 2 == 3", None),
        ("pytest", "ZeroDivisionError: division by zero", None),
        ("pytest", "AssertionError: DID NOT RAISE <class 'ConnectionError'>", None),
        ("pytest", "AssertionError: assert False\n +  where False = <function exists at 0x1>('dist')", causes.FILE),
        ("pytest", "ValueError: bad config\nFileNotFoundError: [Errno 2] No such file or directory: 'a'", causes.FILE),
        ("pytest", "TypeError: int() argument must be a string, not 'NoneType'", causes.ERROR),
        ("unittest", "ValueError in django.contrib.staticfiles.storage: No entry for 'a.css'", causes.ERROR),
        ("pytest", "ValueError: API key is required", causes.ERROR),
        ("pytest", "TypeError: add() missing 1 required positional argument: 'b'", None),
        ("pytest", "BrokerError: no leader", causes.ERROR),
        ("pytest", 'OperationalError: connection to server at "::1", port 5432 failed', causes.SERVER),
        ("pytest", "OSError: [Errno 28] No space left on device", causes.MACHINE),
        ("pytest", "AssertionError: assert SystemFile() == None", None),
        ("pytest", "AssertionError: Redis is not running\nassert False", causes.SERVER),
        ("unittest", "AssertionError: unexpectedly None : API_TOKEN must be set", causes.VARIABLE),
        ("jest", "Error: expect(received).toBe(expected)\nReceived: undefined", None),
        ("mocha", "Error: expected 2 to equal 3", None),
        ("mocha", "Error ERR_MOCHA_TIMEOUT: Timeout of 2000ms exceeded.", causes.ERROR),
        ("vitest", "TypeError: fetch failed", causes.SERVER),
        ("node", "Error MODULE_NOT_FOUND: Cannot find module '../dist/calc'", causes.MODULE),
        ("node", "Error ENOENT: spawn ffmpeg ENOENT", causes.PROGRAM),
    ],
)
def test_a_failure(runner, error, cause):
    assert causes.cause_of(Case("failed", runner=runner, error=error)) is cause


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("Skipped: could not import 'numpy': No module named 'numpy'", causes.MODULE),
        ("requires lxml to be installed", causes.ABSENT),
        ("locale en_US.UTF-8 not available", causes.ABSENT),
        ("Redis is not running", causes.SERVER),
        ("needs a database", causes.SERVER),
        ("DATABASE_URL is missing", causes.VARIABLE),
        ("Not available on Python 3.11", None),
        ("Python 3.12 is required", None),
        ("Windows only", None),
        ("too slow", None),
        ("Expected to fail. numpy is not installed", causes.ABSENT),
        ("Expected to fail. The feature is missing", None),
        ("could not import 'py7zr': No module named 'py7zr'", causes.MODULE),
        ("could not import 'google.cloud.platform'", causes.MODULE),
        ("could not import 'winreg': No module named 'winreg'", None),
        ("numpy is not installed for Python 3", causes.ABSENT),
        ("<urlopen error [Errno 111] Connection refused>", causes.SERVER),
        ("requires numpy", causes.ABSENT),
        ("needs py7zr", causes.ABSENT),
        ("Missing optional dependency redis", causes.ABSENT),
        ("no .env file", causes.FILE),
        ("requires Python >= 3.13", None),
        ("need --runslow option to run", None),
        ("needs a rewrite", None),
    ],
)
def test_a_skip(reason, cause):
    assert causes.cause_of(Case("skipped", detail=reason, runner="pytest")) is cause


def test_the_line_that_is_shown_is_the_error_and_not_its_stack():
    text = """Test suite failed to run

    "MONGODB_URL" is required

    > 32 |   stop(new Error(text));
         |         ^
      33 | }

      at Object.<anonymous> (src/app.js:9:16)"""
    assert causes.most_relevant_line(text, causes.LOAD) == '"MONGODB_URL" is required'


@given(st.text(max_size=60), st.sampled_from(["load", "setup"]))
def test_a_test_that_never_began_always_has_a_cause_with_a_line_to_show(text, stage):
    for said in (text, f"not raised {text}", f"Expected to fail. {text}"):
        cause = causes.cause_of(Case("failed", detail=said, error=said, stage=stage))
        assert cause and "\n" not in causes.most_relevant_line(said, cause)


def test_the_manifests_env_and_known_failures_as_people_write_them():
    text = "env:\r\n  PORT: 8000\r\n  DEBUG: true\r\n  EMPTY:\r\nknown_failures: tests/e2e\r\n"
    assert parse_env(text) == {"PORT": "8000", "DEBUG": "true", "EMPTY": ""}
    assert parse_env("env: [A=b=c]") == {"A": "b=c"}
    assert parse_known_failures(text) == ("tests/e2e",)
    with pytest.raises(FleetError, match="line 1: knownFailures should be a list"):
        parse_known_failures("knownFailures: {a: b}")
