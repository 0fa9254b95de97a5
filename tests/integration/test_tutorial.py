"""Runs the commands of docs/tutorial.md in one shell, and compares their output with what the page shows."""

import re
import subprocess
from pathlib import Path

import pytest
from support.model import bash, call, submit

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
"""A block of commands, and the block of output that directly follows it, if there is one."""
SEPARATOR = "--- end of a block ---"
SOURCE, TESTS = "inflection/__init__.py", "test_inflection.py"
TRY_IT = """python3 -c 'from inflection import *; print(pluralize("criterion"), singularize("criteria"))'"""
LAST_WORD = "_irregular('zombie', 'zombies')\n"


def edit(path, old, new):
    return call("edit_file", path=path, old=old, new=new)


def model_replies():
    """Returns each role's replies in order. The worker first adds a rule that is too wide, and claims success."""
    case = '    ("stadium", "stadia"),\n'
    too_wide = LAST_WORD + "_irregular('ion', 'ia')\n"
    summary = 'Added "criterion" to the irregular words, with a test.'
    trial = {"item": "task/1", "result": "passed", "command": TRY_IT, "observed": "It printed: criteria criterion"}
    return {
        None: [
            call("search", pattern="_irregular"),
            edit(TESTS, case, case + '    ("criterion", "criteria"),\n'),
            edit(SOURCE, LAST_WORD, too_wide),
            submit(salientSummary="Added a rule for words in -ion. All tests pass."),
            edit(SOURCE, too_wide, LAST_WORD + "_irregular('criterion', 'criteria')\n"),
            bash("git commit -qam 'Inflect criterion and criteria'"),
            submit(salientSummary=summary),
        ],
        "reviewer": [call("submit", summary="The change is one irregular word, and it is tested.", faults=[])],
        "tester": [bash(TRY_IT), call("submit", summary="Both functions give the right word.", trials=[trial])],
    }


def pattern_for(shown):
    """Returns a pattern for shown output, in which `...` is any text, and hashes, versions and times may differ."""
    varying = r"\b(?=[a-f]*\d)[0-9a-f]{7,40}\b|\d+(?:[.:]\d+)+"
    pieces = [
        r"[0-9a-f.:]+".join(
            r"\s+".join(map(re.escape, re.split(r"\s+", part))) for part in re.split(varying, piece.strip())
        )
        for piece in shown.split("...")
    ]
    return re.compile(".*".join(pieces), re.DOTALL)


@pytest.mark.thorough
def test_the_tutorial_goes_from_install_to_a_merged_branch(model, tmp_path, monkeypatch):
    replies = model_replies()
    model.mind = lambda seen: replies[seen.role][seen.step] if "criterion" in seen.text else call("ready", ok=True)
    monkeypatch.delenv("FLEET_RLM_REVIEW")
    monkeypatch.setenv("COLUMNS", "110")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    (tmp_path / "gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    (tmp_path / "fleet-rlm").symlink_to(ROOT)

    blocks = BLOCK.findall((ROOT / "docs/tutorial.md").read_text())
    script = "exec 2>&1\n"
    for commands, shown in blocks:
        stop_on_error = "set +e" if "✗" in shown else "set -e"  # The page shows a check of doctor's that fails.
        script += f"{stop_on_error}\n{commands}echo '{SEPARATOR}'\n"
    ran = subprocess.run(["bash", "-c", script], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    print(ran.stdout)

    assert ran.returncode == 0
    for (commands, shown), printed in zip(blocks, ran.stdout.split(SEPARATOR)[:-1], strict=True):
        assert pattern_for(shown).search(printed), f"{commands}printed:\n{printed}"
    assert ran.stdout.endswith(f"criteria criterion\n{SEPARATOR}\n")
