"""What `init` says about a package.json that is not JSON."""

import pytest
from support.repos import Repo


@pytest.mark.parametrize("scripts", ['{"test": "jest",}', '{"test": "jest"} // Unit tests.'])
def test_init_names_the_line_that_cost_the_test_gate(cli, tmp_path, scripts):
    repo = Repo(tmp_path / "app", {"web/package.json": f'{{\n"scripts": {scripts}\n}}'})
    said = cli.finish(cli.start("init", "--repo", repo.path)).stderr
    assert said.count("web/package.json is not JSON") == 1
    assert "line 2" in said and "no comments or trailing commas" in said


def test_a_broken_fixture_gets_no_warning(cli, tmp_path):
    repo = Repo(tmp_path / "app", {"package.json": "{}", "fixtures/broken/package.json": "{,}"})
    assert "not JSON" not in cli.finish(cli.start("init", "--repo", repo.path)).stderr
