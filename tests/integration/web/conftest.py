import pytest
from support.browser import CHROMIUM, Person, chromium, site
from support.repos import LIGHT, Repo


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
