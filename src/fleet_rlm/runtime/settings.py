"""Reads each setting from an argument, a FLEET_RLM_ variable or the user's config file, never from a repository."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from fleet_rlm.domain.base import Lines, explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mission import MAX_WORKERS, Limits
from fleet_rlm.formats.source import read_text
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.workspace.repository import is_url

MASK = "*" * 10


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
    review: Literal["on", "off", "unattended"] = "on"
    review_model: str | None = None
    model_patience: float = Field(900, ge=0, allow_inf_nan=False)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("fleet-rlm"), validate_default=True)
    database_url: SecretStr | None = None
    lease_seconds: float = Field(30, ge=1, le=3600)
    verifiers: int | None = Field(None, ge=1)
    mutants: int = Field(12, ge=0, le=1000)
    surviving_mutants: Literal["note", "review"] = "note"
    token: SecretStr | None = None
    sandbox: Literal["local", "daytona", "none"] = "local"
    network: bool = False
    memory_mb: int = Field(8192, ge=64)
    processes: int = Field(1024, ge=16)
    gate_timeout: int = Field(1800, ge=1, le=86_400)
    setup: bool = True
    setup_credentials: bool = False
    volume: str | None = None
    batch_concurrency: int = Field(8, ge=1, le=64)
    repositories: dict[str, RepositorySettings] = Field(default_factory=dict)

    workers: int | None = Field(None, ge=1, le=MAX_WORKERS)
    attempts: int | None = Field(None, ge=1)
    max_steps: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    max_cost: float | None = Field(None, gt=0, allow_inf_nan=False)

    daytona_image: str = "python:3.12"
    daytona_cpu: int = Field(2, ge=1)
    daytona_disk_mb: int = Field(10_240, ge=1024)

    def replace(self, **changes: object) -> Self:
        """Return a copy with these fields changed. Pydantic checks each name and value."""
        checked = object.__new__(Settings)
        BaseModel.__init__(checked, **dict(self) | changes)  # Our own `__init__` would read the sources again.
        return self.model_copy(update={name: getattr(checked, name) for name in changes})

    def limits(self, **given: float | None) -> Limits:
        """Return the given limits, with those of the settings for the rest."""
        return Limits().with_changes(self.model_dump(include=set(Limits.model_fields))).with_changes(given)

    def masked(self) -> dict[str, Any]:
        """Return the settings as JSON, without what is lent to each repository.

        A secret that is set shows as asterisks, and so do the parts of a URL that may hold one.
        """
        base = self.api_base and re.sub(r"(?s)(?<=//).*(?=@)|(?<=[?#]).+", MASK, self.api_base)
        return self.model_dump(mode="json", exclude={"repositories"}) | {"api_base": base}

    @field_validator("sandbox", mode="before")
    @classmethod
    def _sandbox_alias(cls, value: object) -> object:
        return "daytona" if value == "daytona_pilot" else value

    @field_validator("review", mode="before")
    @classmethod
    def _review_from_boolean(cls, value: object) -> object:
        word = str(value).strip().lower()
        return "off" if word in ("false", "0", "no") else "on" if word in ("true", "1", "yes") else word

    @field_validator("repositories")
    @classmethod
    def _has_absolute_keys(cls, value: dict[str, RepositorySettings]) -> dict[str, RepositorySettings]:
        """Refuse a relative path, which would lend to whichever repository is the current folder."""
        for key in value:
            if not (key.isprintable() and (is_url(key) or expanded(key).is_absolute())):
                raise ValueError(f"{key!r} is neither a URL nor a path that starts with / or ~")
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
    except SettingsError:
        raise FleetError(f"FLEET_RLM_REPOSITORIES is not JSON. Unset it, and use {file}.") from None
    except (tomllib.TOMLDecodeError, OSError) as error:
        raise FleetError(f"Cannot read {file}: {error}. Correct or remove it.") from None
