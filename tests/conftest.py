import os
import signal
import sys
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from support.daytona import DaytonaServer
from support.gitea import GiteaServer
from support.github import GitHubSite
from support.model import KEY, ModelServer
from support.postgres import Server
from support.repos import Repo
from support.temporal import Temporal

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_works():
    """A shell starts a background job with SIGINT ignored, and the programs under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_settings(request, tmp_path, monkeypatch):
    """No test sees the developer's keys, config or missions."""
    if not request.node.get_closest_marker("live"):
        for name in os.environ:
            if name.startswith(
                (
                    "FLEET_RLM_",
                    "OPENAI_",
                    "ANTHROPIC_",
                    "GEMINI_",
                    "GOOGLE_",
                    "OPENROUTER_",
                    "OLLAMA_",
                    "DAYTONA_",
                    "AWS_",
                    "AZURE_",
                    "GH_",
                    "GITHUB_",
                )
            ):
                monkeypatch.delenv(name)
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    # A version manager's shim takes several times as long to start as Python does.
    monkeypatch.setenv("PATH", str(Path(sys.executable).resolve().parent), prepend=os.pathsep)
    monkeypatch.setenv("FLEET_RLM_HOME", str(tmp_path / "state"))
    # Small mutants give only notes, and cost seconds for each verdict. The tests that are about them turn them on.
    monkeypatch.setenv("FLEET_RLM_MUTANTS", "0")


@pytest.fixture
def model(monkeypatch):
    """Every test that uses it must also send nothing that a provider would refuse."""
    server = ModelServer()
    monkeypatch.setenv("FLEET_RLM_MODEL", "openai/stand-in")
    monkeypatch.setenv("FLEET_RLM_API_BASE", server.url)
    monkeypatch.setenv("FLEET_RLM_API_KEY", KEY)
    monkeypatch.setenv("FLEET_RLM_REVIEW", "off")
    yield server
    server.shutdown()
    server.server_close()
    assert not server.faults, "A provider would have refused a request."


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project").with_venv()


@pytest.fixture
def token():
    """A word that marks this test's processes. Other tests run at the same time, and so do this one's other cases."""
    return uuid.uuid4().hex


@pytest.fixture
def daytona(tmp_path, monkeypatch):
    """Every test that uses it must also leave no sandbox, and send nothing that the SDK's models refuse."""
    server = DaytonaServer(tmp_path / "daytona")
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    yield server
    left = list(server.boxes)
    server.close()
    assert (left, server.faults) == ([], [])


@pytest.fixture(scope="session")
def postgres_server():
    with Server() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    monkeypatch.setenv("FLEET_RLM_DATABASE_URL", postgres_server.new_database())
    return postgres_server


@pytest.fixture(scope="session")
def gitea_server():
    with GiteaServer() as server:
        yield server


@pytest.fixture
def gitea(gitea_server, tmp_path, monkeypatch):
    """A new repository on a real Gitea, which the settings name as the user's forge."""
    return gitea_server.new_site(tmp_path).signed_in(monkeypatch)


@pytest.fixture
def github(tmp_path, monkeypatch):
    """Every test that uses it must also send nothing that GitHub's published types refuse."""
    with closing(GitHubSite(tmp_path)) as site:
        yield site.signed_in(monkeypatch)
    assert not site.faults


@pytest.fixture(params=["gitea", "github"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def temporal_server():
    with Temporal() as server:
        yield server


@pytest.fixture
def temporal(postgres, temporal_server, monkeypatch):
    """Give the test a database and a namespace of its own."""
    namespace = f"n{uuid.uuid4().hex}"
    assert temporal_server.cli("operator", "namespace", "create", "-n", namespace).returncode == 0
    monkeypatch.setenv("TEMPORAL_NAMESPACE", namespace)
    monkeypatch.setenv("FLEET_RLM_TEMPORAL_NAMESPACE", namespace)
    monkeypatch.setenv("FLEET_RLM_TEMPORAL_ADDRESS", temporal_server.address)
    monkeypatch.setenv("FLEET_RLM_LEASE_SECONDS", "5")
    return temporal_server


@pytest.fixture(params=["postgres", "temporal"])
def either_engine(request):
    request.getfixturevalue(request.param)
    return request.param


@pytest.fixture(params=["sqlite", "postgres"])
def either_database(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")
