"""The set-up phase, against a package index that is a folder."""

import shutil

import pytest
from support.model import bash, call, submit
from support.repos import BREAKING, adding, append, build_wheel, put

from fleet_rlm import Fleet, FleetError
from fleet_rlm.workspace.environments import Environments

HONEST = bash(adding("twice"))
UNITTEST = "import unittest, {0}\nclass T(unittest.TestCase):\n    def test_it(self): assert {0}.VALUE == 4"


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    for name in ("first", "second", "pytest"):
        build_wheel(tmp_path / "wheels", name)
    (tmp_path / "config/pip").mkdir(parents=True)
    (tmp_path / "config/pip/pip.conf").write_text("[global]\nno-index = true\n")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))


@pytest.fixture
def bare(repo):
    """With no environment of its own."""
    shutil.rmtree(repo.path / ".venv")
    repo.git("rm", "-rq", "tests")
    manifest = "commands:\n  test: python3 -m unittest\n"
    repo.commit(
        {".factory/services.yaml": manifest, "requirements.txt": "first\n", "test_first.py": UNITTEST.format("first")}
    )
    return repo


def installs(mission="m"):
    return sum(event.data.kind == "check" and event.data.what == "set-up" for event in Fleet().events(mission))


@pytest.mark.thorough
def test_an_install_is_inferred_cached_and_redone_for_a_new_dependency(run, model, bare):
    change = f"{append('requirements.txt', 'second')} && {put('test_second.py', UNITTEST.format('second'))}"
    script = (
        bash(change),
        bash("python3 -m unittest"),
        call("install_dependencies"),
        bash("python3 -m unittest"),
        submit(),
    )
    assert run(*script).status == "completed"
    assert model.seen[2].last.endswith("[exit 1]") and model.seen[4].last.endswith("[exit 0]")
    assert bare.changed() == ["requirements.txt", "test_second.py"] and not (bare.path / ".venv").exists()
    assert run(*script, id="again").status == "completed"
    assert (installs(), installs("again")) == (2, 0)


def test_a_workers_install_runs_the_bases_script_and_gets_no_credentials(run, model, repo, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://name:dummy-secret@index.invalid/simple")
    monkeypatch.setenv("UV_INDEX_OWN_PASSWORD", "dummy-secret")
    repo.commit({".factory/init.sh": "echo the base script; env; exit 1"})
    change = f"{put('requirements.txt', 'second')} && {put('.factory/init.sh', 'echo the changed script')}"
    run(bash(change), call("install_dependencies"), submit(), submit(successState="failure"), attempts=1)
    for said in (model.seen[2].last, model.seen[3].last):
        assert "the base script" in said and "dummy-secret" not in said
    assert "install-failed" in model.seen[3].last


@pytest.mark.parametrize("consent", [False, True])
def test_index_credentials_follow_the_users_consent(run, model, repo, monkeypatch, consent):
    monkeypatch.setenv("PIP_INDEX_URL", "https://name:dummy-secret@index.invalid/simple")
    repo.commit({".factory/init.sh": "echo $PIP_INDEX_URL; exit 1"})
    script = bash(put("requirements.txt", "second")), call("install_dependencies"), submit(successState="failure")
    run(*script, attempts=1, settings={"setup_credentials": consent})
    assert "index.invalid" in model.seen[2].last and ("dummy-secret" in model.seen[2].last) is consent


@pytest.mark.parametrize("why", ["no command", "turned off"])
def test_an_existing_environment_is_kept_with_a_note(run, repo, why):
    if why == "turned off":
        repo.commit({".factory/init.sh": "exit 1"})
    mission = run(HONEST, bash(put("requirements.txt", "second")), submit(), settings={"setup": why != "turned off"})
    assert mission.status == "completed" and installs() == 0
    assert any("none is installed" in getattr(event.data, "text", "") for event in Fleet().events("m"))


def test_a_failing_install_stops_before_any_model_call(run, model, bare):
    bare.commit({".factory/init.sh": "echo no such package; exit 4"})
    with pytest.raises(FleetError, match=r"(?s)exited 4.*no such package.*commands\.install"):
        run()
    assert not model.seen and not Fleet().missions()


def test_a_link_that_an_install_leaves_brings_no_host_folder_in(run, model, bare, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("dummy-secret")
    links = "; ".join(f"ln -s {tmp_path}/private {name}" for name in (".venv", "~/go", "out"))
    bare.commit({".factory/init.sh": f"{links}; touch made"})
    run(bash("ls made; cat .venv/key ~/go/key out/key"), submit(successState="failure"), attempts=1)
    assert model.seen[1].last.startswith("made\n") and "dummy-secret" not in model.seen[1].last


@pytest.mark.thorough
def test_a_copy_of_the_project_in_the_environment_does_not_stand_in_for_the_change(run, repo):
    site = next(repo.path.glob(".venv/lib/*/site-packages"))
    (site / "editable.pth").unlink()
    shutil.copytree(repo.path / "src/calc", site / "calc")
    assert run(bash(BREAKING), *[submit()] * 4, attempts=1).status == "failed"


@pytest.mark.thorough
def test_what_the_install_builds_is_built_again_from_the_change(run, model, bare):
    test = "import unittest\nfrom dist import calc\nclass T(unittest.TestCase):\n    def test_it(self): assert calc.add(1, 2) == 3"
    bare.commit({".factory/init.sh": "cp -r src dist", "test_first.py": test})
    run(bash(BREAKING), submit(), submit(successState="failure"), attempts=1)
    assert "test-failed" in model.seen[2].last


def test_an_install_that_is_removed_before_its_build_is_tried_is_made_again(run, bare, monkeypatch):
    builds_offline, removed = Environments._builds_offline, []

    def after_gc(self, *args):
        removed.extend(() if removed else self.sandboxes.prune(0, dry_run=False))
        return builds_offline(self, *args)

    monkeypatch.setattr(Environments, "_builds_offline", after_gc)
    bare.commit({".factory/init.sh": "cp -r src dist"})
    run(submit(successState="failure"), attempts=1)
    assert len(removed) == 1 and installs() == 2


def test_a_lock_file_that_the_install_updates_joins_the_change(run, repo):
    repo.commit({".factory/init.sh": "cp requirements.txt deps.lock", "deps.lock": "old"})
    run(
        bash(put("requirements.txt", "second")),
        call("install_dependencies"),
        submit(successState="partial"),
        attempts=1,
    )
    assert repo.git("show", "refs/fleet/m/1-f:deps.lock") == "second"


@pytest.mark.thorough
def test_backend_refactor_upgrades_a_dependency_that_renamed_something(run, model, bare, tmp_path):
    build_wheel(tmp_path / "wheels", "first", "2.0", "value = 4\n")
    files = {"requirements.txt": "first==1.0\n", "app.py": "import first\nVALUE = first.VALUE\n"}
    bare.commit(files | {"test_first.py": UNITTEST.format("app")})
    upgrade = bash(put("requirements.txt", "first==2.0")), call("install_dependencies"), submit()
    mission = run(*upgrade, bash("sed -i s/first.VALUE/first.value/ app.py"), submit(), skill="backend-refactor")
    assert "has no attribute 'VALUE'" in model.seen[3].last and mission.status == "completed"
    assert bare.changed() == ["app.py", "requirements.txt"]
