"""Reads each setting from an argument, a FLEET_RLM_ variable or the user's config file, never from a repository."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, JsonValue, PrivateAttr, SecretStr, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from fleet_rlm.domain.base import Lines, explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import DEFAULT_AGENT
from fleet_rlm.domain.mission import MAX_WORKERS, Limits
from fleet_rlm.formats.mcp_config import ServerEntry
from fleet_rlm.formats.source import read_text
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.integrations.forges.addresses import normalized
from fleet_rlm.runtime.agent_settings import AgentSettings
from fleet_rlm.workspace.repository import is_url

MASK = "*" * 10
_OWN_FIELDS = frozenset({
    "model", "messages", "input", "contents", "system", "tools", "stream", "stream_options", "n", "api_key", "api_base",
    "base_url", "headers", "extra_headers", "timeout", "cache", "caching", "num_generations", "num_retries",
    "max_retries", "retry_strategy", "rollout_id",
})  # fmt: skip
"""What `extra_body` may not hold, since fleet-rlm or DSPy decides it."""


def config_folder() -> Path:
    return platformdirs.user_config_path("fleet-rlm")


def config_file() -> Path:
    return config_folder() / "config.toml"


def config_text() -> str:
    return read_text(file) if (file := config_file()).is_file() else ""


class RepositorySettings(BaseModel):
    """What the user lends to the sandboxes of one repository, as `--copy` and `--env` do."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    files: Lines = Field((), alias="copy")
    copy_from: str | None = None
    """The folder that holds the files, if not the checkout."""
    env: tuple[SecretStr, ...] = ()

    @field_validator("env", mode="before")
    @classmethod
    def _as_flags(cls, value: object) -> object:
        if isinstance(value, dict):
            return [f"{name}={str(item).lower() if isinstance(item, bool) else item}" for name, item in value.items()]
        return [value] if isinstance(value, str) else value

    @field_validator("copy_from")
    @classmethod
    def _is_absolute(cls, value: str | None) -> str | None:
        if value and not expanded(value).is_absolute():
            raise ValueError("it must start with / or ~")
        return value


class Settings(BaseSettings):
    """All of the user's settings. docs/settings.md describes each field."""

    model_config = SettingsConfigDict(env_prefix="FLEET_RLM_", env_ignore_empty=True, frozen=True)

    model: str | None = None
    api_base: str | None = None
    api_key: SecretStr | None = None
    tool_calls: Literal["auto", "native", "text"] = "auto"
    reasoning: Literal["off", "minimal", "low", "medium", "high"] | None = None
    context_tokens: int | None = Field(None, ge=1000)
    input_price: float | None = Field(None, ge=0, allow_inf_nan=False)
    output_price: float | None = Field(None, ge=0, allow_inf_nan=False)
    cached_input_price: float | None = Field(None, ge=0, allow_inf_nan=False)
    cache_write_price: float | None = Field(None, ge=0, allow_inf_nan=False)
    max_reply_tokens: int | None = Field(None, ge=16)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    vision: bool | None = None
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    review: Literal["on", "off", "unattended"] = "on"
    review_model: str | None = None
    model_patience: float = Field(900, ge=0, allow_inf_nan=False)
    agent: str = DEFAULT_AGENT
    agents: dict[str, AgentSettings] = Field(default_factory=dict)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("fleet-rlm"), validate_default=True)
    database_url: SecretStr | None = None
    database_patience: float = Field(900, ge=0, allow_inf_nan=False)
    temporal_address: str | None = Field(None, pattern=r"^[^\s/@]+:\d+$")
    temporal_namespace: str = "default"
    temporal_api_key: SecretStr | None = None
    temporal_tls: bool | None = None
    temporal_ca_file: Path | None = None
    temporal_cert_file: Path | None = None
    temporal_key_file: Path | None = None
    lease_seconds: float = Field(30, ge=1, le=3600)
    verifiers: int | None = Field(None, ge=1)
    mutants: int = Field(12, ge=0, le=1000)
    surviving_mutants: Literal["note", "review"] = "note"
    token: SecretStr | None = None
    notify: SecretStr | None = None
    sandbox: Literal["local", "daytona", "none"] = "local"
    network: bool = False
    memory_mb: int = Field(8192, ge=64)
    processes: int = Field(1024, ge=16)
    gate_timeout: int = Field(1800, ge=1, le=86_400)
    setup: bool = True
    setup_credentials: bool = False
    volume: str | None = None
    batch_concurrency: int = Field(8, ge=1, le=64)
    forge_url: str | None = None
    forge_token: SecretStr | None = None
    repositories: dict[str, RepositorySettings] = Field(default_factory=dict)
    mcp_servers: dict[str, ServerEntry] = Field(default_factory=dict)
    mcp_config: Path | None = None

    workers: int | None = Field(None, ge=1, le=MAX_WORKERS)
    attempts: int | None = Field(None, ge=1)
    max_steps: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    max_cost: float | None = Field(None, gt=0, allow_inf_nan=False)

    daytona_image: str = "python:3.12"
    daytona_cpu: int = Field(2, ge=1)
    daytona_disk_mb: int = Field(10_240, ge=1024)

    _lm: Any = PrivateAttr(None)

    @property
    def lm(self) -> Any:
        """A program's own `dspy.LM`, if it gave one."""
        return self._lm

    def with_lm(self, lm: Any) -> Self:
        """Return a copy in which this LM stands for the model, its base and its key."""
        own = self.replace(
            model=lm.model, api_base=lm.kwargs.get("api_base") or lm.kwargs.get("base_url"), api_key=None
        )
        own._lm = lm
        return own

    def replace(self, **changes: object) -> Self:
        """Return a copy with these fields changed. Pydantic checks each name and value."""
        checked = object.__new__(Settings)
        BaseModel.__init__(checked, **dict(self) | changes)  # Our own `__init__` would read the sources again.
        return self.model_copy(update={name: getattr(checked, name) for name in changes})

    def signs_in(self, agent: str | None) -> bool:
        """Tell whether an agent uses the user's subscription, and not the model that these settings name."""
        return agent in self.agents and self.agents[agent].sign_in

    def limits(self, **given: float | None) -> Limits:
        """Return the given limits, with those of the settings for the rest."""
        return Limits().with_changes(self.model_dump(include=set(Limits.model_fields))).with_changes(given)

    def masked(self) -> dict[str, Any]:
        """Return the settings as JSON, without the agents, the MCP servers and what is lent to each repository.

        A secret that is set shows as asterisks, and so do the parts of a URL that may hold one.
        """
        base = self.api_base and re.sub(r"(?s)(?<=//).*(?=@)|(?<=[?#]).+", MASK, self.api_base)
        return self.model_dump(mode="json", exclude={"repositories", "agents", "mcp_servers"}) | {"api_base": base}

    @field_validator("sandbox", mode="before")
    @classmethod
    def _sandbox_alias(cls, value: object) -> object:
        return "daytona" if value == "daytona_pilot" else value

    @field_validator("review", mode="before")
    @classmethod
    def _review_from_boolean(cls, value: object) -> object:
        word = str(value).strip().lower()
        return "off" if word in ("false", "0", "no") else "on" if word in ("true", "1", "yes") else word

    @field_validator("notify", mode="before")
    @classmethod
    def _urls_from_list(cls, value: object) -> object:
        return " ".join(map(str, value)) if isinstance(value, list | tuple) else value

    @field_validator("repositories")
    @classmethod
    def _has_absolute_keys(cls, value: dict[str, RepositorySettings]) -> dict[str, RepositorySettings]:
        """Refuse a relative path, which would lend to whichever repository is the current folder."""
        for key in value:
            if not (key.isprintable() and (is_url(key) or expanded(key).is_absolute())):
                raise ValueError(f"{key!r} is neither a URL nor a path that starts with / or ~")
        return value

    @field_validator("mcp_config")
    @classmethod
    def _is_not_relative(cls, value: Path | None) -> Path | None:
        """Refuse a relative path, which would run the commands of whichever repository is the current folder."""
        if value and not (value := expanded(value)).is_absolute():
            raise ValueError("it must start with / or ~")
        return value

    @field_validator("headers")
    @classmethod
    def _are_headers(cls, value: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, secret in value.items():
            text = secret.get_secret_value()
            if not (re.fullmatch(r"[A-Za-z0-9_.-]+", name) and text.isascii() and text.isprintable()):
                raise ValueError(f"{name!r} or its value holds a character that no header can")
            if name.lower() in ("content-length", "transfer-encoding", "connection"):
                raise ValueError(f"{name} is set for each request, so leave it out")
        return value

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_request_alone(cls, value: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := value.keys() & _OWN_FIELDS:
            raise ValueError(f"fleet-rlm sets {min(taken)} itself, so leave it out")
        return value

    @field_validator("forge_url")
    @classmethod
    def _is_a_forge(cls, value: str | None) -> str | None:
        if value and not (value := normalized(value.strip())):
            raise ValueError("it must be the address of the forge's front page, such as https://git.example.com")
        return value

    @field_validator("home")
    @classmethod
    def _absolute(cls, value: Path) -> Path:
        return expanded(value).resolve()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, InitSettingsSource(settings_cls, tomllib.loads(config_text()))


def load_settings(**overrides: Any) -> Settings:
    """Read the settings, or raise `FleetError`. An override of None counts as not given."""
    file = config_file()
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        variable = f"FLEET_RLM_{str(error.errors()[0]['loc'][0]).upper()}"
        raise FleetError(f"Bad setting {explain(error)}. Correct its flag, {variable} or {file}.") from None
    except SettingsError as error:
        tables = ("headers", "extra_body", "agents", "mcp_servers")
        name = next((name for name in tables if f'"{name}"' in str(error)), "repositories")
        raise FleetError(f"FLEET_RLM_{name.upper()} is not JSON. Correct it, or unset it and use {file}.") from None
    except (tomllib.TOMLDecodeError, OSError) as error:
        raise FleetError(f"Cannot read {file}: {error}. Correct or remove it.") from None
