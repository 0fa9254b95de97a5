import pytest

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.integrations.sandbox.local import indexes
from fleet_rlm.runtime.config import load_settings
from fleet_rlm.runtime.model.endpoint import Endpoint


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config/fleet-rlm").mkdir(parents=True)
    return tmp_path / "config/fleet-rlm/config.toml"


def test_an_argument_beats_a_variable_which_beats_the_file(config, monkeypatch):
    config.write_text('model = "a/file"\n')
    assert load_settings().model == "a/file"
    monkeypatch.setenv("FLEET_RLM_MODEL", "a/variable")
    assert (load_settings(model=None).model, load_settings(model="a/flag").model) == ("a/variable", "a/flag")


def test_a_repositorys_files_choose_nothing(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("FLEET_RLM_SANDBOX=none\n")
    (tmp_path / "config.toml").write_text('sandbox = "none"\n')
    monkeypatch.chdir(tmp_path)
    assert load_settings().sandbox == "local"


@pytest.mark.parametrize(
    ("text", "said"),
    [("model = ", "config.toml"), ("memory_mb = 1", "FLEET_RLM_MEMORY_MB"), ("apikey = 'dummy-secret'", "apikey")],
)
def test_a_bad_setting_is_named_without_its_value(config, text, said):
    config.write_text(text)
    with pytest.raises(FleetError, match=said) as raised:
        load_settings()
    assert "dummy-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "FLEET_RLM_MODEL"),
        ({"model": "anthropic/x"}, "ANTHROPIC_API_KEY"),
        ({"model": "bedrock/x"}, "FLEET_RLM_API_BASE"),
        ({"model": "openai/x", "api_base": "localhost:8000"}, "not a URL"),
        ({"model": "openai/x", "api_key": "one\nX-Header: two"}, "Copy it again"),
        ({"model": "ollama/x", "input_price": 1}, "Set both"),
    ],
)
def test_a_model_that_is_not_set_up_is_refused(settings, said):
    with pytest.raises(FleetError, match=said):
        Endpoint.of(load_settings(**settings))


def test_index_settings_come_from_files_and_lose_their_credentials(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HTTPS_PROXY", "http://me:dummy-secret@proxy.invalid:3128")
    (tmp_path / ".npmrc").write_text("@own:registry=https://npm.invalid/\n//npm.invalid/:_authToken=dummy-secret\n")
    (tmp_path / "config/uv").mkdir(parents=True)
    (tmp_path / "config/uv/uv.toml").write_text(
        '[[index]]\nurl = "https://me:dummy-secret@uv.invalid"\ndefault = true\n'
    )
    assert str(indexes.variables(credentials=True)).count("dummy-secret") == 3
    public = indexes.variables(credentials=False)
    assert "dummy-secret" not in str(public) and public["npm_config_@own:registry"] == "https://npm.invalid/"
    assert (public["HTTPS_PROXY"], public["UV_DEFAULT_INDEX"]) == ("http://proxy.invalid:3128", "https://uv.invalid")
