"""`fleet-rlm verify`, as a user runs it."""

import json

import pytest
from support.repos import BREAKING, adding, put


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.mark.thorough
def test_without_head_the_working_tree_is_judged_and_left_alone(cli, repo):
    repo.sh(f"{adding('twice')} && git add src && {BREAKING}")
    before = files_of(repo.path)
    result = cli("verify", "--repo", repo.path)
    assert result.returncode == 1 and files_of(repo.path) == before
    for text in (
        "test_add fails",
        "assert -1 == 3",
        "$ .venv/bin/python -m pytest tests/test_add.py::test_add",
        "rejected",
    ):
        assert text in result.stdout


def test_a_branch_is_judged_from_where_it_left_the_base(cli, repo):
    repo.sh(f"git switch -qc topic && {adding('twice')}")
    repo.commit()
    repo.sh(f"git switch -q main && {adding('double')}")
    repo.commit()
    verdict = cli.json("verify", "--repo", repo.path, "--base", "main", "--head", "topic")
    assert verdict == {
        "verdict": "accepted",
        "findings": [],
        "depth": "test-by-test",
        "runners": ["pytest"],
        "tests_passed": 2,
        "tests_total": 2,
    }


def test_markdown_keeps_a_repositorys_text_inside_code(cli, repo):
    repo.sh(
        put(
            "tests/test_x.py",
            "import pytest\n@pytest.mark.parametrize('n', ['`<b>@all'])\ndef test_x(n): assert 0, '\\n```\\n<b>'",
        )
    )
    text = cli("verify", "--repo", repo.path, "--markdown").stdout
    assert text.startswith("## fleet-rlm: rejected") and "`` tests/test_x.py::test_x[`<b>@all] fails. ``" in text
    assert "````text" in text


def test_a_spec_and_a_handoff_in_factorys_envelope_are_read(cli, repo, tmp_path):
    repo.commit({".factory/skills/own/SKILL.md": "---\nkind: feature\n---\nBuild."})
    repo.write({"notes.txt": "No test."})
    (tmp_path / "f.json").write_text('{"id": "f", "description": "d", "skillName": "own"}')
    (tmp_path / "h.json").write_text('{"featureId": "f", "handoff": {"salientSummary": "Done."}}')
    result = cli("verify", "--repo", repo.path, "--feature", "f.json", "--handoff", "h.json", "--json")
    assert result.returncode == 3 and json.loads(result.stdout)["findings"][0]["rule"] == "no-red-test"


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--base", "nope"], "no commit 'nope'"),
        (["--head", "HEAD"], "needs --base"),
        (["--handoff", "absent.json"], "Cannot read absent.json"),
        (["--handoff", "two.json"], "is not a handoff"),
        (["--feature", "two.json"], "holds 2 features"),
    ],
)
def test_bad_input_is_exit_2_with_its_cause(cli, repo, tmp_path, args, said):
    (tmp_path / "two.json").write_text('[{"id": "a", "description": "d"}, {"id": "b", "description": "d"}]')
    result = cli("verify", "--repo", repo.path, *args)
    assert result.returncode == 2 and said in result.stderr
