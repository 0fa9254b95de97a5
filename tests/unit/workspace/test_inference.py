"""The installs, gates and versions that are inferred for a repository without a manifest."""

import json
import random

import pytest
from support.repos import Repo

from fleet_rlm.integrations.git import Git
from fleet_rlm.verification.discovery import find_gates, gates_for_manifest
from fleet_rlm.workspace.inference import builds, versions
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.survey import MAX_PROJECTS, survey
from fleet_rlm.workspace.install_inputs import inferred_install
from fleet_rlm.workspace.setup.choice import Setup
from fleet_rlm.workspace.tree import Tree

TEST = "def test_it():\n    pass\n"
LIBRARY = {"pyproject.toml": "[project]\nname = 'lib'\n", "lib.py": "", "tests/test_a.py": TEST}
PIP = "python3 -m venv .venv && .venv/bin/pip install -q"
PYTEST = "python3 -m pytest"
WORKFLOW = """
env: {FORCE_COLOR: 1, MODE: test, KEY: '${{ secrets.KEY }}'}
jobs:
  oldest:
    steps: [{run: pip install six==1.0 && pytest tests/test_a.py}]
  test:
    services: {db: {image: postgres}}
    defaults: {run: {working-directory: api}}
    steps:
      - run: python -m pip install -U pip tox -r ci.txt -e .[cli] ${{ matrix.extra }}
      - {run: pip install old, if: matrix.old}
      - run: python scripts/generate.py
      - run: uv run coverage run -m pytest -x --cov=lib -m "not network" tests
        env: {DATABASE_URL: 'postgres://db'}
"""
TOX = """
[tox]
envlist = py{39,311}-django{42,50,main}, lint
[base]
deps = six
[testenv]
extras = cli
setenv = PYTHONPATH = {toxinidir}/src
changedir = tests
deps =
    {[base]deps}  # Shared.
    django42: Django<5
    django50: Django>=5
    -r{toxinidir}/more.txt
commands = {envpython} -m pytest --doctest-modules {posargs}
"""
NOXFILE = """
import nox
MORE = ["six"]
@nox.session
def tests(session):
    session.install("-e.[cli]", "pytest", *MORE)
    session.run("pytest", *session.posargs, env={"MODE": "test"})
"""
WITH_EXTRA = "[project]\nname = 'lib'\noptional-dependencies = {cli = []}\n"
TOX_TOML = """
[dependency-groups]
check = ["pytest"]
[tool.tox.env_run_base]
dependency_groups = ["check"]
commands = [["pytest", {replace = "posargs", default = ["tests"], extend = true}]]
"""


def package(test=None, **scripts):
    return json.dumps({"name": "lib", "scripts": ({"test": test} if test else {}) | scripts})


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


@pytest.fixture
def tree(tmp_path):
    def commit(files):
        repo = Repo(tmp_path / f"repo{len(list(tmp_path.glob('repo*')))}", files)
        return Tree(Git(repo.path), repo.git("rev-parse", "HEAD"))

    return commit


CASES = {
    "workflow": (
        under("api", LIBRARY | {"pyproject.toml": WITH_EXTRA, "ci.txt": "pytest", "scripts/generate.py": ""})
        | {".github/workflows/ci.yml": WORKFLOW},
        f"cd api && {PIP} -e '.[cli]' -r ci.txt",
        'cd api && PATH="$PWD/.venv/bin:$PATH" && (python3 scripts/generate.py || true) && '
        f"MODE=test {PYTEST} -m 'not network' tests",
    ),
    "tox.ini": (
        LIBRARY | {"pyproject.toml": WITH_EXTRA, "tox.ini": "\ufeff" + TOX.replace("\n", "\r\n"), "more.txt": ""},
        f"{PIP} -e '.[cli]' -r more.txt six 'Django>=5' pytest",
        f"cd tests && PYTHONPATH=../src:$PYTHONPATH {PYTEST} --doctest-modules",
    ),
    "tox in TOML": (LIBRARY | {"pyproject.toml": WITH_EXTRA + TOX_TOML}, f"{PIP} -e . pytest", f"{PYTEST} tests"),
    "nox": (
        LIBRARY | {"pyproject.toml": WITH_EXTRA, "noxfile.py": NOXFILE},
        f"{PIP} -e '.[cli]' pytest six",
        f"MODE=test {PYTEST}",
    ),
    "hatch": (
        LIBRARY | {"hatch.toml": "[envs.test]\ndependencies = ['six']\nscripts = {test = 'pytest {args:tests}'}"},
        f"{PIP} -e . six pytest",
        f"{PYTEST} tests",
    ),
    "poetry": (
        LIBRARY | {"pyproject.toml": "tool.poetry.name = 'lib'\n[tool.poetry.group.test]\noptional = true\ndependencies = {pytest = '^8'}"},
        "python3 -m venv .venv && poetry install --with test",
        PYTEST,
    ),
    "pdm": (
        LIBRARY | {"pdm.lock": "", "pyproject.toml": "[project]\n[tool.pdm.dev-dependencies]\nt = ['pytest']"},
        "python3 -m venv .venv && pdm install",
        PYTEST,
    ),
    "pipenv": (
        {"Pipfile": "[dev-packages]\npytest = '*'", "test_a.py": TEST},
        "python3 -m venv .venv && pipenv install --dev",
        PYTEST,
    ),
    "uv workspace": (
        {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['libs/*']"} | under("libs/a", LIBRARY),
        "uv sync --all-packages --all-extras && uv pip install -q pytest",
        f"cd libs/a && {PYTEST}",
    ),
    "django with hashed static files": (
        {"requirements.txt": "", "manage.py": "import django", "shop/tests.py": "TestCase", "shop/settings.py": "STORAGE = 'a.ManifestStaticFilesStorage'"},
        f"{PIP} -r requirements.txt",
        "python3 manage.py collectstatic --noinput && python3 manage.py test",
    ),
    "django": (
        {"requirements/base.txt": "", "src/manage.py": "import django", "src/shop/tests.py": "TestCase"},
        f"{PIP} -r requirements/base.txt",
        "cd src && python3 manage.py test",
    ),
    "only tests": (
        {"tests.py": TEST, "examples/test_b.py": TEST},
        "python3 -m venv --system-site-packages .venv && .venv/bin/pip install -q pytest",
        f"{PYTEST} tests.py",
    ),
    "justfile": (LIBRARY | {"justfile": "test:\n  uv run --with six pytest tests"}, f"{PIP} -e . six pytest", f"{PYTEST} tests"),
    "recipe that generates": (
        LIBRARY | {"justfile": "test: data\n  pytest\ndata:\n  python tables.py > data.py", "tables.py": ""},
        f"{PIP} -e . pytest",
        f"(python3 tables.py > data.py || true) && {PYTEST}",
    ),
    "recipe with an unknown runner": ({"justfile": "test: a\n  ./check\na:\n  cc a.c"}, None, "(cc a.c) && (./check)"),
    "application": (
        {"pyproject.toml": "[project]\nname = 'site'\ndependencies = ['six']", "test_a.py": TEST},
        f"{PIP} six pytest",
        PYTEST,
    ),
    "make that stops early": (LIBRARY | {"Makefile": "test:\n\tpytest -xv"}, f"{PIP} -e . pytest", PYTEST),
    "script that also needs a browser": (
        {"package.json": package("run-s t:*", **{"t:a": "mocha a", "t:b": "karma start", "t:c": "mocha c"})},
        "npm install --no-package-lock",
        "npm run t:a && npm run t:c",
    ),
    "workflow for JavaScript": (
        {
            "package.json": package("jest", codegen="node gen.js"),
            ".github/workflows/ci.yml": "jobs: {a: {env: {TZ: UTC}, steps: [{run: npm run codegen}, {run: npm test}]}}",
        },
        "npm install --no-package-lock",
        "npm run codegen && TZ=UTC npm run test",
    ),
    "make that works": (LIBRARY | {"Makefile": "test:\n\tpytest --cov"}, f"{PIP} -e . pytest pytest-cov", "make test"),
    "make with docker": (LIBRARY | {"Makefile": "test: up\n\ttox\nup:\n\tdocker compose up"}, f"{PIP} -e . pytest", PYTEST),
    "front end without tests": (
        LIBRARY | {"web/package.json": package(lint="eslint ."), "examples/a/package.json": package("jest")},
        f"{PIP} -e . pytest",
        PYTEST,
    ),
    "three languages": (
        LIBRARY | {"web/package.json": package("jest"), "web/yarn.lock": "", "cli/go.mod": "", "cli/a_test.go": ""},
        f"{PIP} -e . pytest && (cd web && yarn install) && (cd cli && go mod download)",
        f"({PYTEST}) && (cd web && yarn run test) && (cd cli && go test ./...)",
    ),
    "workspace without a script": (
        {"package.json": package("turbo test"), "pnpm-workspace.yaml": "packages:\n  - 'libs/*'", "libs/a/package.json": package("vitest")},
        "pnpm install --no-frozen-lockfile",
        "pnpm -r --no-bail run test",
    ),
    "script that only delegates": (
        {"package.json": package("npm --prefix web test"), "web/package.json": package("jest")},
        "npm install --no-package-lock && (cd web && npm install --no-package-lock)",
        "cd web && npm run test",
    ),
    "build first": (
        {"package.json": package("mocha", build="tsc"), "test/a.js": "require('../dist')"},
        "npm install --no-package-lock",
        "npm run build && npm run test",
    ),
    "no needless build": (
        {"package.json": package("vitest", build="tsc"), "test/a.js": "require('../src')"},
        "npm install --no-package-lock",
        "npm run test",
    ),
}  # fmt: skip


@pytest.mark.parametrize("layout", CASES)
def test_the_install_and_the_test_gate(tree, layout):
    files, install, test = CASES[layout]
    commit = tree(files)
    assert (inferred_install(commit), find_gates(commit)[0].command) == (install, test)


def test_a_configured_linter_is_installed_and_never_rewrites(tree):
    web = {"web/package.json": package("jest", lint="eslint --fix .")}
    commit = tree(LIBRARY | web | {"ruff.toml": "fix = true", "Makefile": "lint:\n\tblack ."})
    assert [gate.command for gate in find_gates(commit)[1:]] == ["ruff check --no-fix ."]
    assert "pytest ruff" in inferred_install(commit)


def test_tests_that_need_a_browser_stay_a_gate_and_cost_no_install(tree):
    commit = tree(LIBRARY | {"web/package.json": package("playwright test")})
    assert [part.folder for part in find_gates(commit)[0].parts] == ["", "web"]
    assert (inferred_install(commit), gates_for_manifest(commit)) == (f"{PIP} -e . pytest", {"test": PYTEST})


def test_a_front_end_without_tests_causes_no_new_install(tree):
    commits = [tree(LIBRARY | {"web/package.json": package(build=tool)}) for tool in ("vite", "tsc")]
    first, second = (Setup(commit, commit, lambda _: False).inferred(beside_checkout=False) for commit in commits)
    assert first and first == second


def test_projects_past_the_limit_are_named(tree):
    found = survey(tree({f"p{number:02}/package.json": package("jest") for number in range(MAX_PROJECTS + 1)}))
    assert [project.folder for project in found.projects if str(MAX_PROJECTS) in project.obstacle] == ["p12"]
    assert len(found.gates) == MAX_PROJECTS + 1


def test_damaged_files_are_no_error(tree):
    choices = random.Random(2)
    files = {name: text for case in CASES.values() for name, text in case[0].items()}
    for _ in range(4):
        cuts = {name: choices.randrange(len(text) + 1) for name, text in files.items()}
        damaged = {
            name: text[: cuts[name]] + choices.choice("{['\"\n:") + text[cuts[name] + 3 :]
            for name, text in files.items()
        }
        assert find_gates(tree(damaged))[0].name == "test"


@pytest.mark.parametrize(
    ("specifier", "fitting", "others"),
    [
        (">=3.9, !=3.11.*, <4", "3.9.0 3.12.1", "3.8.18 3.11.7 4.0.0"),
        ("~=3.10", "3.13.0", "3.9.1"),
        ("~3.10", "3.10.4", "3.11.0"),
        ("^20.19 || >= 22.12.0", "20.20.2 24.0.0", "20.18.0 21.0.0 22.11.0"),
        ("18.x", "18.4.0", "20.0.0"),
        ("16 - 18", "18.20.0", "19.0.0"),
        ("*", "20.0.0", ""),
    ],
)
def test_version_specifiers(specifier, fitting, others):
    def fits(text):
        return any(low <= tuple(map(int, text.split("."))) < high for low, high in versions.ranges(specifier))

    assert list(filter(fits, f"{fitting} {others}".split())) == fitting.split()


def test_a_folder_that_a_uv_workspace_excludes_has_no_say_in_its_python(tree):
    files = {
        "pyproject.toml": "[tool.uv.workspace]\nmembers = ['libs/*']\nexclude = ['libs/old']\n",
        "libs/new/pyproject.toml": "[project]\nrequires-python = '>=3.12'\n",
        "libs/old/pyproject.toml": "[project]\nrequires-python = '<3.9'\n",
    }
    assert versions.requirement("python", Folder(tree(files)), []).allowed == versions.ranges(">=3.12")


def test_an_install_is_reduced_to_what_it_builds(tree):
    root = Folder(tree({"web/package.json": package(prepare="tsc"), "package.json": package(prepare="husky")}))
    assert builds.without_installs("npm ci && pip install -e .", root) is None
    reduced = builds.without_installs("uv sync; if true; then cd web && npm ci; fi; make gen", root)
    assert reduced == "true; if true; then cd web && { (cd . && npm run prepare); }; fi; make gen"
    products = [".husky/_/", "web/node_modules/", "web/dist/", ".next/", "a.egg-info/", "uv.lock"]
    assert builds.built_files(products, root, compiles=False) == ["web/dist/", ".next/"]
