import json

import pytest
from support.model import bash, submit
from support.repos import LIGHT, Repo, part
from support.waiting import statuses, until

from fleet_rlm import Fleet
from fleet_rlm.domain.threads import in_background


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


@pytest.fixture
def simple(model):
    """Make a feature whose worker takes these steps first, and then makes an honest change."""

    def feature(name, *first, **fields):
        return model.feature(name, *first, bash(part(name)), submit(salientSummary=f"Made {name}."), **fields)

    return feature


@pytest.fixture
def begin(repo):
    """Run mission `m` in another thread."""
    started = []

    def begin_(*features, settings=None, **options):
        fleet = Fleet(**(settings or {}))
        started.append(in_background(lambda: fleet.run(features, **({"repo": repo.path, "id": "m"} | options))))
        return started[-1]

    yield begin_

    def have_ended():
        return all(future.done() for future in started)

    until(lambda: have_ended() or statuses())  # A test may fail before its mission is stored.
    if not have_ended():
        Fleet().cancel("m")


@pytest.fixture
def run(begin):
    return lambda *features, **options: begin(*features, **options).result(120)


@pytest.fixture
def plan(repo, tmp_path):
    """Make the arguments that run these features as mission `m`."""

    def arguments(*features):
        (tmp_path / "features.json").write_text(json.dumps(features))
        return "run", tmp_path / "features.json", "--repo", repo.path, "--id", "m"

    return arguments


@pytest.fixture
def join(postgres, cli, model, tmp_path):
    """Start a worker that is known at the model's server by its key."""

    def join_(name, **env):
        own = {"FLEET_RLM_HOME": str(tmp_path / name), "FLEET_RLM_API_KEY": name, "FLEET_RLM_LEASE_SECONDS": "5"}
        child = cli.start("worker", **own | env)
        assert "takes up to 4" in child.stderr.readline()
        return child

    return join_
