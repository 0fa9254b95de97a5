"""What is found in a commit: gates, installs and skills."""

import pytest
from support.repos import Repo

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.sandbox import Result
from fleet_rlm.integrations.git import Git
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.verification.discovery import find_gates
from fleet_rlm.verification.results import GateRun
from fleet_rlm.workspace.install_inputs import dependency_digest, inferred_install
from fleet_rlm.workspace.tree import Tree


@pytest.fixture
def tree(tmp_path):
    """Each call commits more files."""
    repo = Repo(tmp_path / "repo", {})
    return lambda files: Tree(Git(repo.path), repo.commit(files))


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({".factory/services.yaml": "commands: {lint: own, build: b}", "Makefile": "test:\n"}, ["own"]),
        ({".factory/services.yaml": "commands: {install: i}", "Makefile": "test:\n"}, ["make test"]),
        ({"Makefile": "lint := x\nall test: dep\n", "pyproject.toml": "[tool.ruff]"}, ["make test", "ruff check ."]),
        ({"pyproject.toml": "[tool.mypy]\nfiles = 'a'", "a/test_b.py": ""}, ["python3 -m pytest", "mypy"]),
        (
            {"package.json": '{"scripts": {"test": "t", "type-check": "t"}}', "yarn.lock": ""},
            ["yarn run test", "yarn run type-check"],
        ),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, []),
        ({"package.json": "[", "pyproject.toml": "tool = 3"}, []),
    ],
)
def test_gates(tree, files, commands):
    assert [gate.command for gate in find_gates(tree(files))] == commands


@pytest.mark.parametrize(
    ("files", "ending"),
    [
        (
            {"pyproject.toml": "[build-system]\n[project]\noptional-dependencies = {docs = [], test = []}"},
            "-e '.[test]' pytest",
        ),
        (
            {"pyproject.toml": "[build-system]\n[dependency-groups]\ndev = [{include-group = 'x'}]\nx = ['a>1']"},
            "-e . 'a>1' pytest",
        ),
        ({"requirements-dev.txt": ""}, "-r requirements-dev.txt pytest"),
        ({"pyproject.toml": "[project]", "uv.lock": ""}, "uv sync --all-extras && uv pip install -q pytest"),
        ({"package.json": "{}", "package-lock.json": "{}"}, "npm install"),
    ],
)
def test_inferred_installs(tree, files, ending):
    assert inferred_install(tree(files)).endswith(ending)


def test_only_what_an_install_reads_changes_the_digest(tree):
    first = dependency_digest(tree({"pyproject.toml": "[project]\n", "setup.py": "ext_modules = []", "a.c": ""}))
    assert dependency_digest(tree({"pyproject.toml": "[project]\n[tool.ruff]\n", "a.py": ""})) == first
    changes = [{"pyproject.toml": "[project]\ndependencies = ['a']"}, {"web/package.json": "{}"}, {"a.c": "int a;"}]
    assert len({first, *(dependency_digest(tree(files)) for files in changes)}) == 4


def test_each_place_for_skills_beats_the_ones_after_it(tree, tmp_path):
    assert "Red" in Skills(tree({})).get("backend-worker").body
    own = tmp_path / "config/fleet-rlm/skills/backend-worker"
    own.mkdir(parents=True)
    (own / "SKILL.md").write_text("The user's")
    assert Skills(tree({})).get("backend-worker").body == "The user's"
    for place in (".agents", ".claude", ".factory"):
        folder = f"{place}/skills/backend-worker"
        skill = Skills(tree({f"{folder}/SKILL.md": place, f"{folder}/references/a.md": place})).get("backend-worker")
        assert (skill.body, skill.files["references/a.md"]()) == (place, place.encode())


def test_a_broken_skill_matters_only_when_it_is_used(tree):
    skills = Skills(tree({".claude/skills/broken/SKILL.md": b"a\0b"}))
    assert skills.get("worker-base").name == "worker-base"
    with pytest.raises(FleetError, match=r"broken/SKILL\.md is binary"):
        skills.get("broken")


@pytest.mark.parametrize(
    ("link", "target"), [(".claude/skills", "../skills"), (".claude/skills/own", "../../skills/own/"), (".claude", ".")]
)
def test_skills_are_found_behind_a_committed_link(tree, tmp_path, link, target):
    (tmp_path / "repo" / link).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "repo" / link).symlink_to(target)
    assert Skills(tree({"skills/own/SKILL.md": "Linked."})).get("own").body == "Linked."


def test_links_to_skills_may_be_chained_and_nested_and_may_not_leave_the_repository(tree, tmp_path):
    links = {
        ".claude/skills/own": "../../shared/own",
        ".claude/skills/outside": "../../../elsewhere",
        ".claude/skills/circle": "circle",
        "shared": "tools/skills",
        "tools/skills/own/references": "../../../docs",
        "tools/skills/own/again": ".",
    }
    for link, target in links.items():
        (tmp_path / "repo" / link).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "repo" / link).symlink_to(target)
    skills = Skills(tree({"tools/skills/own/SKILL.md": "Linked.", "docs/api.md": "The API."}))
    assert {name: read() for name, read in skills.get("own").files.items()} == {"references/api.md": b"The API."}
    for name in ("outside", "circle"):
        with pytest.raises(FleetError, match=f"skills/{name} is behind a link"):
            skills.get(name)


@pytest.mark.parametrize(
    ("said", "absent"),
    [("/usr/bin/python3: No module named pytest", True), ("E   ModuleNotFoundError: No module named 'extra'", False)],
)
def test_an_import_that_the_project_lacks_is_no_missing_tool(said, absent):
    assert GateRun(Result(4, said)).lacks_tool_of(Gate("test", "python3 -m pytest", "pyproject.toml", "true")) is absent
