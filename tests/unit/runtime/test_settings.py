import pytest
from pydantic import ValidationError

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.integrations.sandbox import indexes
from fleet_rlm.runtime import config_writing
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.resolve import resolve_model
from fleet_rlm.runtime.settings import load_settings


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config/fleet-rlm").mkdir(parents=True)
    return tmp_path / "config/fleet-rlm/config.toml"


def test_an_argument_beats_a_variable_which_beats_the_file(config, monkeypatch):
    config.write_text('model = "a/file"\n')
    assert load_settings().model == "a/file"
    monkeypatch.setenv("FLEET_RLM_MODEL", "a/variable")
    assert (load_settings(model=None).model, load_settings(model="a/flag").model) == ("a/variable", "a/flag")


WINDOWS = '# Für das Café\r\nmodel = "ollama/x"\r\n[repositories."~/Bücher"]\r\ncopy = ["größe.env"]\r\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_is_read_and_changed_like_a_clean_one(config, encoding):
    config.write_bytes(WINDOWS.encode(encoding))
    assert load_settings().repositories["~/Bücher"].files == ("größe.env",)
    config_writing.save({}, {"workers": 2})
    assert (load_settings().model, load_settings().workers) == ("ollama/x", 2)
    assert "Für das Café" in config.read_text("utf-8")


def test_a_file_in_an_unclear_encoding_is_refused_with_the_cause(config):
    config.write_bytes(WINDOWS.encode("utf-16-le"))
    with pytest.raises(FleetError, match=r"config\.toml .*UTF-16 without a byte order mark"):
        load_settings()


def test_a_changed_copy_is_checked_and_reads_no_source_again(config):
    settings = load_settings(model="a/b")
    config.write_text("not TOML")
    changed = settings.replace(review="no")
    assert (changed.model, changed.review) == ("a/b", "off") and "workers" not in changed.model_fields_set
    for change in ({"netwrk": True}, {"workers": 0}):
        with pytest.raises(ValidationError):
            settings.replace(**change)


OURS, STORED = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"


@pytest.mark.parametrize(
    ("given", "model", "stored_base", "expected"),
    [
        ({"model": "openai/a", "api_key": "own", "api_base": OURS}, "openai/b", None, ("own", OURS)),
        ({"model": "openai/a", "api_key": "own", "api_base": OURS}, "openai/b", STORED, ("own", OURS)),
        ({"model": "openai/a", "api_key": "own", "api_base": OURS}, "anthropic/b", None, ("anthropic's", None)),
        ({"model": "openai/a", "api_key": "own"}, "anthropic/b", None, ("anthropic's", None)),
        ({"model": "openai/a", "api_key": "own"}, "anthropic/b", STORED, ("", STORED)),
        ({"model": "openai/a", "api_key": "own"}, "openai/b", STORED, ("", STORED)),
        ({}, "anthropic/b", STORED, ("", STORED)),
        ({"api_key": "own"}, "openai/b", STORED, ("own", STORED)),
    ],
)
def test_a_key_goes_only_to_the_server_that_it_was_given_for(monkeypatch, given, model, stored_base, expected):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic's")
    endpoint = Endpoint.of(resolve_model(load_settings(**given), model, stored_base))
    assert (endpoint.model, endpoint.key, endpoint.settings.api_base) == (model, *expected)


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
        ({"model": "mistral/x"}, "FLEET_RLM_API_BASE"),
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
