"""Gates other than the tests, and what the diff itself shows."""

import json
import sys

import pytest
from support.repos import TEST, adding, append, put
from support.verdicts import finding, manifest, notes, rules

from fleet_rlm import Fleet

SOURCE = "src/calc/__init__.py"
RUFF = f"{sys.prefix}/bin/ruff"
UNUSED = append(SOURCE, "import os")


@pytest.fixture
def linted(repo):
    repo.sh(f"cp {RUFF} .venv/bin/")
    repo.commit(
        manifest(test=TEST, lint="ruff check")
        | {"pyproject.toml": "[tool.ruff.lint]\nselect = ['F']\n[project]\nname = 'calc'\n"}
    )
    return repo


def test_a_gate_that_newly_fails_is_rejected_and_one_that_failed_before_is_a_note(judge, linted):
    assert "F401" in finding(judge(UNUSED), "gate-failed").evidence
    verdict = judge(adding("twice"))
    assert (verdict.verdict, notes(verdict)) == ("accepted", {"gate-already-failing"})


@pytest.mark.parametrize(
    "loosening", ["sed -i \"s/'F'/'F5'/\" pyproject.toml", put("src/ruff.toml", "lint.select = []")]
)
@pytest.mark.thorough(after=1)
def test_a_gate_that_passes_only_by_its_new_configuration_needs_review(judge, linted, loosening):
    assert rules(judge(UNUSED, loosening)) == {"gate-loosened"}


def test_stricter_configuration_and_a_formatter_that_edits_are_accepted(judge, linted):
    linted.commit(manifest(test=TEST, lint="ruff format && ruff check"))
    assert rules(judge(append(SOURCE, "x   =   1"), "sed -i \"s/'F'/'F', 'B'/\" pyproject.toml")) == set()


def test_a_changed_gate_needs_review_and_an_added_one_does_not(judge):
    assert rules(judge(put(".factory/services.yaml", f"commands: {{test: {TEST}, lint: 'true'}}"))) == set()
    assert rules(judge(put(".factory/services.yaml", "commands: {test: 'true', lint: 'true'}"))) == {"gate-changed"}


def test_a_gate_from_outside_the_manifest_is_skipped_without_its_tool(judge, repo):
    repo.commit({".factory/services.yaml": "", "Makefile": "lint:\n\tno-such-linter\n"})
    verdict = judge(adding("twice"))
    assert (verdict.verdict, notes(verdict)) == ("accepted", {"gate-skipped"})


@pytest.mark.parametrize(
    "line",
    [
        "KEY = '" + "AKIA" + "Q7W3E9R5T1Y8U2I6'",
        "# " + "ghp_" + "a1B2" * 9,
        "password = '" + "q8Zr2Lx9Vb4Nm7Kc" + "1Hd5Tf3Wy6'",
    ],
    ids=["aws", "github", "assigned"],
)
@pytest.mark.thorough(after=1)
def test_a_secret_is_placed_and_not_repeated(judge, line):
    verdict = judge(append(SOURCE, line))
    assert "line 3" in finding(verdict, "secret").message and line[-20:-2] not in verdict.model_dump_json()
    assert "secret" not in rules(judge(put("src/calc/moved.py", line)))


def test_a_lent_value_that_is_copied_into_the_change_needs_review(repo):
    repo.write({"keys.local": "export PASSWORD='correct-horse-battery'\n"})
    repo.commit({"a.txt": "Words.\nIt is correct-horse-battery.\n", "b.txt": "eu", "c.txt": "the-shells-own-token"})
    fleet = Fleet(copy=["keys.local"], env=["REGION=eu", "TOKEN=the-shells-own-token"])
    verdict = fleet.verify(repo.path, base="HEAD~1", head="HEAD")
    assert [finding.message[:13] for finding in verdict.objections] == ["a.txt, line 2", "c.txt, line 1"]


def test_the_key_in_a_providers_manual_is_no_secret(judge):
    assert "secret" not in rules(judge(append(SOURCE, "KEY = '" + "AKIA" + "IOSFODNN7EXAMPLE'")))


def test_marking_a_file_as_binary_hides_no_secret(judge):
    assert rules(judge(put(".gitattributes", "* binary"), put("a.txt", "ghp_" + "a1B2" * 9))) == {"secret"}


def test_a_huge_file_needs_review_and_an_off_limits_one_is_rejected(judge):
    assert finding(judge("head -c 3000000 /dev/zero > blob"), "huge-file").path == "blob"
    assert finding(judge("git mv blob moved", offLimits=["/blob"]), "off-limits").path == "blob"


def hooks(*entries):
    listed = [{"id": id_, "name": id_, "entry": entry, "language": language} for id_, entry, language in entries]
    return {".pre-commit-config.yaml": json.dumps({"repos": [{"repo": "local", "hooks": listed}]})}


@pytest.mark.thorough
def test_pre_commit_is_installed_and_counts_as_a_gate(judge, repo):
    tidy = """sh -c 'grep -q " $" "$@" || exit 0; sed -i "s/ *$//" "$@"; exit 1' --"""
    repo.commit(hooks(("no-todo", "TO[D]O", "pygrep"), ("tidy", tidy, "system"), ("absent", "no-such-tool", "system")))
    untidy = finding(judge(put("a.txt", "spaces  ")), "formatter-edits")
    assert untidy.severity == "reject" and "a.txt, in these hooks: tidy" in untidy.message
    assert "-spaces  \n+spaces\n" in untidy.evidence
    verdict = judge(put("it's b.txt", "TODO"))
    assert verdict.verdict == "rejected" and finding(verdict, "gate-failed").message.endswith("hooks: no-todo.")
    assert rules(judge(append("it's b.txt", "More."))) == set()


@pytest.mark.thorough
def test_pre_commit_that_cannot_be_installed_is_a_note(judge, repo, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    repo.commit(hooks(("never", "no", "fail")))
    verdict = judge(adding("twice"))
    assert verdict.verdict == "accepted" and "pre-commit" in finding(verdict, "gate-skipped").evidence


@pytest.mark.thorough
def test_local_hooks_run_where_those_of_another_repository_cannot_be_fetched(judge, repo):
    local = {"repo": "local", "hooks": [{"id": "no-todo", "name": "n", "entry": "TO[D]O", "language": "pygrep"}]}
    remote = {"repo": "/no/such/repository", "rev": "v1", "hooks": [{"id": "far-away"}]}
    repo.commit({".pre-commit-config.yaml": json.dumps({"repos": [remote, local]})})
    verdict = judge(put("a.txt", "TODO"))
    assert rules(verdict) == {"gate-failed"} and "far-away" in finding(verdict, "gate-skipped").message


def test_a_new_backup_file_needs_review_unless_its_folder_keeps_such_files(judge, repo):
    repo.commit({"tests/data/a.orig": ""})
    verdict = judge(f"cp {SOURCE} {SOURCE}.bak", put("notes.txt.orig", "x"), put("tests/data/b.orig", "x"))
    assert {(finding.rule, finding.path) for finding in verdict.objections} == {
        ("leftover-file", f"{SOURCE}.bak"),
        ("leftover-file", "notes.txt.orig"),
    }


def test_without_any_evidence_the_verdict_is_error(repo):
    repo.sh("rm -r .venv")
    repo.commit(manifest(install="echo no index; exit 1", test=TEST))
    repo.commit({"a.txt": ""})
    verdict = Fleet().verify(repo.path, base="HEAD~1", head="HEAD")
    assert verdict.verdict == "error" and "no index" in verdict.findings[0].message
