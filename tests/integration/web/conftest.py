import pytest
from support.browser import CHROMIUM, Person, chromium, site
from support.model import KEY
from support.repos import LIGHT, Repo

from fleet_rlm import Fleet


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "root/my project", LIGHT)


@pytest.fixture
def server(repo):
    with site(repo.path.parent) as client:
        client.base_url = f"http://127.0.0.1:{client.port}"
        yield client


@pytest.fixture
def visit():
    """Playwright keeps an event loop in this thread while it lives, which other tests must not find."""
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    people = []
    with chromium() as browser:
        yield lambda port: people.append(Person(browser, port)) or people[-1]
    assert [fault for person in people for fault in person.faults] == []


@pytest.fixture
def person(server, visit):
    return visit(server.port)


@pytest.fixture
def saved_model(model, monkeypatch):
    """The model's settings are in the config file, where the page can change them. Ask for it before `person`."""
    for name in ("MODEL", "API_BASE", "API_KEY"):
        monkeypatch.delenv(f"FLEET_RLM_{name}")
    Fleet().save_settings(model="openai/stand-in", api_base=model.url, api_key=KEY)
    return model
