"""New suppressions, and new imports of development dependencies, in real commits."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.repos import Repo

from fleet_rlm.integrations.git import Git
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.gathering import development_imports, suppressions
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.sources import imports
from fleet_rlm.verification.sources.syntax import SourceFile
from fleet_rlm.workspace.tree import Tree

PACKAGE = json.dumps({"dependencies": {"both": "1"}, "devDependencies": {"both": "1", "dev": "1", "@scope/dev": "1"}})


@pytest.fixture
def found(tmp_path):
    def found_(module, before, after, removed=()):
        repo = Repo(tmp_path / "repo", before)
        base = repo.git("rev-parse", "HEAD")
        for path in removed:
            repo.git("rm", "-q", path)
        head, git = repo.commit(after), Git(repo.path)
        return module.added(Change(Tree(git, base), Tree(git, head)), Roles(frozenset()))

    return found_


def test_each_kind_of_suppression_is_quoted_at_its_line(found):
    comments = {
        "a.py": ["# noqa", "# NOQA: E501", "# type: ignore[misc]", "# pragma: no cover", "# pylint: disable=all"],
        "a.ts": ["// eslint-disable-next-line", "// @ts-ignore", "// @ts-expect-error", "// @ts-nocheck"],
        "test/a.js": ["/* istanbul ignore next */", "/* c8 ignore start */", "/* eslint-disable no-undef */"],
        "a.go": ["//nolint:errcheck"],
        "a.rs": ["#[allow(dead_code)]", "#![allow(clippy::all)]"],
    }
    files = {path: "".join(f"f() {comment}\n" for comment in lines) for path, lines in comments.items()}
    expected = {(path, n, f"f() {text}") for path, lines in comments.items() for n, text in enumerate(lines, 1)}
    assert set(found(suppressions, {"a.txt": ""}, files)) == expected


def test_moved_edited_and_quoted_suppressions_are_not_new_but_a_wider_one_is(found):
    before = {"old.py": "import os  # noqa\n", "b.py": "x = 1  # type: ignore\ny = 1  # noqa: E501\n"}
    after = {
        "new.py": "import re  # noqa\nimport os  # noqa\nTEXT = '# nosec'\n",
        "b.py": "x = 2  # type: ignore\ny = 1  # noqa: E501, F821\n",
        "README.md": "Write `# noqa`.\n",
    }
    assert [place[:2] for place in found(suppressions, before, after, ["old.py"])] == [("b.py", 2), ("new.py", 1)]


@pytest.mark.parametrize(
    "project",
    [
        {"pyproject.toml": "[project]\ndependencies = ['both']\n[dependency-groups]\nqa = ['PyYAML>=6', 'both']\n"},
        {"pyproject.toml": "[project.optional-dependencies]\ntest = ['pyyaml', 'both']\nfast = ['both']\n"},
        {"pyproject.toml": "[tool.poetry]\ndependencies.both = '*'\ndev-dependencies = {pyyaml = '*', both = '*'}\n"},
        {"requirements.txt": "both==1\n", "requirements-dev.txt": "-r requirements.txt\npyyaml\nboth\n"},
        {"setup.py": "setup(install_requires=['both'], tests_require=['pyyaml', 'both'])\n"},
    ],
)
def test_a_python_import_of_a_development_dependency_is_found_in_code_alone(found, project):
    code = "import both, unknown\n\n\ndef load():\n    from yaml.loader import Loader\n    import yaml\n"
    files = dict.fromkeys(("app/a.py", "tests/test_a.py", "docs/conf.py", "conftest.py"), code)
    assert found(development_imports, project, files) == [("app/a.py", 5, "from yaml.loader import Loader")]


def test_a_javascript_import_is_found_unless_it_is_old_or_in_tooling(found):
    old = "require('dev');\n"
    before = {"web/package.json": PACKAGE, "web/old.js": old, "web/kept.js": old}
    after = {
        "web/a.ts": "import both from 'both';\nimport { b } from '@scope/dev/deep';\n",
        "web/renamed.js": old,
        "web/kept.js": "import dev from 'dev';\n",
        **dict.fromkeys(("web/vite.config.js", "web/scripts/build.js", "web/a.test.js"), "require('@scope/dev');\n"),
    }
    assert [place[:2] for place in found(development_imports, before, after, ["web/old.js"])] == [("web/a.ts", 2)]


NEEDED = {
    "a.py": ["import dev.sub as d", "from dev import a", "try:\n    pass\nexcept ImportError:\n    import dev"],
    "a.ts": [
        "import 'dev';",
        "import d, { type A } from 'dev';",
        "import { type A, b } from 'dev/sub';",
        "export * from 'dev';",
        "import d = require('dev');",
        "await import('dev');",
    ],
}
NOT_NEEDED = {
    "a.py": [
        "if typing.TYPE_CHECKING:\n    import dev",
        "try:\n    import dev\nexcept (OSError, ImportError):\n    pass",
        "from .dev import a",
        "TEXT = 'import dev'",
    ],
    "a.ts": [
        "import type { A } from 'dev';",
        "import { type A } from 'dev';",
        "export type { A } from 'dev';",
        "let a: import('dev').A;",
        "try { require('dev'); } catch {}",
        "// import 'dev';",
    ],
}


@given(st.sampled_from(list(NEEDED)), st.data())
def test_only_the_imports_that_run_are_listed(path, data):
    statements = data.draw(st.lists(st.sampled_from(NEEDED[path] + NOT_NEEDED[path]), max_size=6))
    packages = [package for package, _ in imports.at_run_time(SourceFile(path, "\n".join(statements).encode()))]
    assert packages == ["dev" for statement in statements if statement in NEEDED[path]]
