import pytest
from support.repos import LIGHT, Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)
