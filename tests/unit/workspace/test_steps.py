"""What a command leads to."""

import json
import random

import pytest
from support.repos import Repo

from fleet_rlm.integrations.git import Git
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.steps import follow, started_files
from fleet_rlm.workspace.tree import Tree

FILES = {
    "Makefile": "RUN := python -m\ntest: lint ## Test.\n\t@cd api && $(RUN) pytest\n\t$(MAKE) -C web check\nlint:\n\truff .\n",
    "justfile": "test *args: gen\r\n  pytest {{args}}\r\ngen:\r\n  ./tools/gen.sh\r\n",
    "tools/gen.sh": "#!/bin/sh\n# pytest\nif true; then python tools/gen.py > 'a b'; fi\n./tools/gen.sh\n",
    "tools/gen.py": "",
    "api/a.py": "",
    "package.json": json.dumps({"workspaces": ["web"], "scripts": {"test": "npm test --workspaces"}}),
    "web/Makefile": "check:\n\tnpm test\n",
    "web/package.json": json.dumps({"scripts": {"pretest": "node make.js", "test": "run-s t:*", "t:a": "jest"}}),
    "web/make.js": "",
}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("wiring") / "repo", {})
    return Tree(Git(repo.path), repo.commit(FILES))


def simple_commands(command, tree):
    return [(step.folder.path, step.text) for step in follow(command, Folder(tree))]


@pytest.mark.parametrize(
    ("command", "reached"),
    [
        ("make test", [("", "ruff ."), ("api", "python -m pytest"), ("web", "jest")]),
        ("(cd web && npm test) && pytest -k 'a; b' 2>&1", [("web", "jest"), ("", "pytest -k 'a; b'")]),
        ("npm --prefix web run test", [("web", "node make.js"), ("web", "jest")]),
        ("npm test", [("web", "jest")]),
        ("just test", [("", "python tools/gen.py"), ("", "pytest")]),
        ("bash -ec 'cd api; pytest'", [("api", "pytest")]),
    ],
)
def test_commands_are_followed_with_their_folders(tree, command, reached):
    assert [found for found in simple_commands(command, tree) if found in reached] == reached


def test_programs_are_named_from_the_root(tree):
    steps = follow("just test && cd web && npm test", Folder(tree))
    assert started_files(steps) == ["tools/gen.py", "tools/gen.sh", "web/make.js"]


def test_any_text_can_be_followed(tree):
    pieces = [*"'\"()`\\;&|<>#\n$", "$(", "${", "<<E", "cd", "..", "make", "-C", "npm", "uv run", "python", "-m", "A="]
    choices = random.Random(1)
    for _ in range(150):
        command = choices.choice(["", " "]).join(choices.choices(pieces, k=8))
        assert all(text and not folder.startswith("..") for folder, text in simple_commands(command, tree))
