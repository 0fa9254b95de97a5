"""Fixtures for tests of the server: a repository under its root, and a client of the API."""

import pytest

from support.api import serving
from support.repos import LIGHT, Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "root/my project", LIGHT)


@pytest.fixture
def api(repo, model):
    with serving(repo.path.parent) as client:
        yield client
