"""The set-up phase for several projects, other interpreters, package managers and builds. It needs no network."""

import json
import shutil
import zipfile
from contextlib import ExitStack, closing

import pytest
from support.repos import Repo, build_wheel

from fleet_rlm import Fleet
from fleet_rlm.workspace.environments import InstallError
from fleet_rlm.workspace.home_manifest import HomeManifest
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository

IGNORED = {".gitignore": ".venv/\nnode_modules/\ndist/\n"}
BUILT = {"a.js": "one", "test/a.js": "require('../dist/a.js')"}
BUILD = "mkdir -p dist && cp a.js dist"


def package(scripts=(), **more):
    return json.dumps({"name": "a", "version": "1.0.0", "scripts": {"test": "node --test", **dict(scripts)}} | more)


class Session:
    """What one process sees of a repository."""

    def __init__(self, stack, repo):
        app, self.repo, self.installs = Fleet()._app, repo, []
        checkout, folder = Repository.at(str(repo.path)), stack.enter_context(app.work_folder())
        base = repo.git("rev-parse", "HEAD")
        mirror = Mirror.create(folder / "mirror.git", checkout, base)
        self.environments = app.verifier(mirror, base, "local", self._hear).environments

    def _hear(self, event):
        self.installs += [event.command] if event.kind == "check" else []

    def commit(self, files=None):
        base = self.environments.mirror.tree(self.environments.base)
        return base.edited({path: text.encode() for path, text in (files or {}).items()}).commit

    def run(self, command, files=None):
        with closing(self.environments.open(self.commit(files))) as sandbox:
            return sandbox.run(command, timeout=60).output.strip()

    def failures(self):
        return self.environments.install_failures(self.environments.for_commit(self.commit()))


@pytest.fixture
def start(tmp_path, monkeypatch):
    (tmp_path / "wheels").mkdir()
    for name, value in (("PIP_NO_INDEX", "1"), ("PIP_FIND_LINKS", tmp_path / "wheels"), ("npm_config_offline", "true")):
        monkeypatch.setenv(name, str(value))
    with ExitStack() as stack:
        yield lambda repo: Session(stack, repo if isinstance(repo, Repo) else Repo(tmp_path / "repo", IGNORED | repo))


@pytest.mark.thorough
def test_a_project_that_fails_hides_no_other_and_is_tried_again_later(start, tmp_path):
    build_wheel(tmp_path / "wheels", "pytest")
    first = start({"api/requirements.txt": "late", "api/test_a.py": "", "web/package.json": package()})
    assert list(first.failures()) == [("api", "python")] and "late" in first.failures()["api", "python"]
    with pytest.raises(InstallError, match="absent"):
        first.run("true", {"web/package.json": package(dependencies={"absent": "1"})})
    build_wheel(tmp_path / "wheels", "late")
    later = start(first.repo)
    assert not later.failures() and later.run("api/.venv/bin/python -c 'import late; print(late.VALUE)'") == "4"


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": package({"prepare": BUILD})},
        {
            "package.json": package({"make": BUILD}),
            ".factory/services.yaml": "commands: {install: npm install && npm run make, test: npm test}",
        },
    ],
    ids=["inferred", "declared"],
)
def test_an_install_that_builds_runs_once_and_each_tree_gets_its_own_build(start, files):
    session = start(BUILT | files)
    assert (session.run("cat dist/a.js"), session.run("cat dist/a.js", {"a.js": "two"})) == ("one", "two")
    assert len(session.installs) == 1


def test_a_build_that_needs_the_set_up_phase_is_installed_for_each_tree(start):
    session = start(BUILT | {".factory/init.sh": f'test -n "$PIP_FIND_LINKS" && {BUILD}'})
    assert (session.run("cat dist/a.js"), session.run("cat dist/a.js", {"a.js": "two"})) == ("one", "two")
    assert len(session.installs) == 2


def test_the_checkouts_own_build_is_never_tested(start):
    session = start(
        BUILT | {"package.json": package({"build": BUILD}), ".factory/services.yaml": "commands: {test: npm test}"}
    )
    session.repo.write({"node_modules/own": "", "dist/a.js": "stale"})
    assert session.run("ls node_modules; cat dist/a.js", {"a.js": "two"}) == "own\ntwo" and not session.installs


def test_only_the_project_without_an_environment_is_installed(start):
    web = {"web/package.json": package(dependencies={"b": "file:../.b"}), ".b/package.json": '{"name": "b"}'}
    session = start(web | {"requirements.txt": "absent", "test_a.py": ""})
    session.repo.write({".venv/own": ""})
    assert session.run("ls .venv/own web/node_modules/b/package.json").split() == [
        ".venv/own",
        "web/node_modules/b/package.json",
    ]
    assert session.installs == ["cd web && npm install --no-package-lock"]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"requirements.txt": "", ".python-version": "3.99\n"}, r"Python 3\.99 \(\.python-version\) is needed.*pyenv"),
        ({"package.json": package(engines={"node": ">=99"})}, r"Node >=99 \(package\.json\) is needed.*nvm"),
    ],
)
def test_a_missing_interpreter_is_named(start, files, named):
    with pytest.raises(InstallError, match=named):
        start(files).run("true")


def test_each_project_gets_the_node_that_it_asks_for(start, tmp_path, monkeypatch):
    node = tmp_path / "nvm/versions/node/v98.1.0/bin/node"
    node.parent.mkdir(parents=True)
    node.write_text(f'#!/bin/sh\n[ "$1" = -p ] && printf "98.1.0\\n$0\\n" && exit\nexec {shutil.which("node")} "$@"\n')
    node.chmod(0o755)
    monkeypatch.setenv("NVM_DIR", str(tmp_path / "nvm"))
    session = start({"a/package.json": package(), "b/package.json": package(), "b/.nvmrc": "v98.0.5\r\n"})
    assert session.run("cd b; node -p 1").startswith("98.1.0") and session.run("cd a; node -p 1") == "1"


@pytest.mark.thorough
def test_a_declared_install_gets_its_package_manager_and_so_do_the_gates(start, tmp_path):
    build_wheel(tmp_path / "wheels", "pdm", text="def main():\n    print('I am pdm')\n")
    with zipfile.ZipFile(next((tmp_path / "wheels").iterdir()), "a") as wheel:
        wheel.writestr("pdm-1.0.dist-info/entry_points.txt", "[console_scripts]\npdm = pdm:main\n")
    session = start({".factory/services.yaml": "commands: {install: pdm install, test: pdm run test}"})
    assert session.run("pdm") == "I am pdm"


def test_a_lock_file_is_updated_only_with_what_it_locks(start):
    manifest = "commands: {install: echo new | tee a/yarn.lock b/yarn.lock, test: 'true'}"
    session = start(
        {f"{folder}/{name}": "{}" for folder in "ab" for name in ("package.json", "yarn.lock")}
        | {".factory/services.yaml": manifest}
    )
    environment = session.environments.for_commit(session.commit({"b/package.json": package()}))
    assert session.environments.sandboxes.installation(environment).locks == {"b/yarn.lock": "new\n"}


@pytest.mark.parametrize("is_in_home", [False, True])
def test_a_failed_install_names_the_manifest_that_is_in_use(start, tmp_path, is_in_home):
    manifest = "commands: {install: exit 3, test: 'true'}"
    repo = Repo(tmp_path / "repo", {".factory/services.yaml": manifest})
    kept = HomeManifest.of(Fleet()._app.home, Repository.at(repo.path)).file
    if is_in_home:
        kept.parent.mkdir(parents=True)
        kept.write_text(manifest)
    with pytest.raises(InstallError) as raised:
        start(repo).run("true")
    assert f"in {kept if is_in_home else '.factory/services.yaml and commit it'}, or install" in str(raised.value)
