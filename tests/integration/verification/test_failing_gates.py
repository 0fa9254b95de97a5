"""A lint gate that fails on the base already, with the real ruff."""

import sys

import pytest
from support.repos import TEST, append, put
from support.verdicts import finding, manifest, rules

SOURCE = "src/calc/__init__.py"


@pytest.fixture
def red(repo):
    repo.sh(f"cp {sys.prefix}/bin/ruff .venv/bin/")
    repo.commit(manifest(test=TEST, lint="ruff check --select F") | {"src/calc/old.py": "import os\nprint(x)\n"})
    return repo


def test_a_new_error_is_rejected_and_quoted_alone(judge, red):
    found = finding(judge(append(SOURCE, "import sys")), "gate-new-errors")
    assert (found.severity, found.path, found.line) == ("reject", SOURCE, 3)
    assert found.evidence == f"{SOURCE}:3:8: F401 `sys` imported but unused"


def test_moved_errors_are_accepted_and_a_suppression_is_noted(judge, red):
    moving = "git mv src/calc/old.py src/calc/new.py && sed -i '1i # Moved.' src/calc/new.py"
    verdict = judge(moving, append(SOURCE, "import sys  # noqa: F401"))
    assert (
        rules(verdict) == set() and "2 old errors, and no new one" in finding(verdict, "gate-already-failing").message
    )
    note = finding(verdict, "suppression-added")
    assert (note.path, note.line, note.evidence) == (SOURCE, 3, "import sys  # noqa: F401")


@pytest.mark.thorough
def test_thousands_of_old_errors_neither_reject_a_change_nor_hide_a_new_one(judge, red):
    red.commit({f"src/calc/{name}.py": "".join(f"print(x{n})\n" for n in range(1500)) for name in ("a", "z")})
    assert rules(judge("sed -i '1i # Moved.' src/calc/a.py")) == set()
    assert "src/calc/m.py:1:8" in finding(judge(put("src/calc/m.py", "import sys")), "gate-new-errors").evidence


def test_a_gate_whose_errors_cannot_be_read_says_so(judge, repo):
    repo.commit(manifest(test=TEST, lint="echo Bad; false"))
    assert "New errors would not show" in finding(judge(put("a.txt", "Words.")), "gate-already-failing").message
