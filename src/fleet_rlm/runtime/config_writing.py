"""Changes the user's config file, and keeps its comments."""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import SecretStr, ValidationError

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import flag
from fleet_rlm.integrations import folders
from fleet_rlm.runtime.model.providers import PROVIDERS, is_http_url, provider_of
from fleet_rlm.runtime.settings import MASK, Settings, config_file, config_text, load_settings
from fleet_rlm.workspace.volumes import checked_name

_READ_ONCE = ("home", "database_url", "lease_seconds", "token", "forge_url", "forge_token")
"""The settings that cannot change while a process runs."""


def fixed(given: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings that the config file cannot change, each with the variable or the flag that sets it."""
    variables = {name.upper() for name, value in os.environ.items() if value}
    found = {name: upper for name in Settings.model_fields if (upper := f"FLEET_RLM_{name.upper()}") in variables}
    return found | {name: flag(name) for name, value in given.items() if value is not None}


def reloaded(old: Settings, given: Mapping[str, Any]) -> Settings:
    return load_settings(**given).replace(**{name: getattr(old, name) for name in _READ_ONCE})


def save(given: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    """Write all of the changes or none. Only its owner can read the file afterwards, since it may hold a key."""
    import tomlkit

    new, file = changed(given, changes), config_file().resolve()
    try:
        document = tomlkit.parse(config_text())
        for name, change in changes.items():
            if change is None:
                document.pop(name, None)
            else:
                value = getattr(new, name)
                document[name] = value.get_secret_value() if isinstance(value, SecretStr) else value
        folders.replace(file, tomlkit.dumps(document).encode(), mode=0o600)
    except (OSError, ValueError) as error:
        raise FleetError(f"Cannot change {file}: {error}. Nothing was saved.") from None


def changed(given: Mapping[str, Any], changes: Mapping[str, Any]) -> Settings:
    """Return the settings with these changes. Refuses what could not work, or would send a key to another server."""
    old, overruled = load_settings(**given), fixed(given)
    for name in changes:
        if name == "repositories":
            raise FleetError(f"Only you can change what is lent to a repository. Edit {config_file()}.")
        if name in ("headers", "extra_body", "agents", "mcp_servers", "mcp_config"):
            raise FleetError(f"The setting {name} can be changed only in {config_file()}.")
        if name not in Settings.model_fields or name in _READ_ONCE:
            raise FleetError(f"{name!r} is no setting that can change while fleet-rlm runs. See docs/settings.md.")
        if name in overruled:
            raise FleetError(f"{name} is set by {overruled[name]}, which the config file cannot overrule. Unset that.")
    values = {name: Settings.model_fields[name].default if value is None else value for name, value in changes.items()}
    try:
        new = old.replace(**values)
    except ValidationError as error:
        raise FleetError(f"Bad setting {explain(error)}. Nothing was saved.") from None
    for name in ("model", "review_model"):
        if (model := changes.get(name)) and not (provider_of(model) in PROVIDERS and model.partition("/")[2].strip()):
            raise FleetError(f"{model!r} is not provider/name. The providers are {', '.join(PROVIDERS)}.")
    if changes.keys() & {"input_price", "output_price"} and (new.input_price is None) != (new.output_price is None):
        raise FleetError("A cost needs the prices of both input and output. Give both, or neither. Nothing was saved.")
    if changes.get("volume"):
        checked_name(changes["volume"])
    if changes.get("api_base") and not is_http_url(new.api_base or ""):
        raise FleetError("The API base is not a URL. Write it like http://localhost:8000/v1.")
    if MASK in (changes.get("api_base") or ""):
        raise FleetError("The API base still has asterisks in the place of its hidden parts. Enter it whole.")
    if old.headers and (new.api_base, provider_of(new.model or "")) != (old.api_base, provider_of(old.model or "")):
        raise FleetError(f"That would send your headers to another server. Change them with it, in {config_file()}.")
    if not changes.get("api_key") and (new_routes := _key_routes(new) - _key_routes(old)):
        raise FleetError(
            f"That would send {min(new_routes)[0]} to another server. Enter the key for the new one with this change; "
            "if it needs none, any word will do."
        )
    return new


def _key_routes(settings: Settings) -> set[tuple[str, str, str]]:
    """Return which key could go to which provider and base. A provider's usual key may always go to that provider."""
    provider, base = provider_of(settings.model or ""), settings.api_base or ""
    if settings.api_key:
        return {("the present key", provider, base)}
    if base and provider in PROVIDERS and PROVIDERS[provider].is_cloud:
        return {("your cloud credentials", provider, base)}
    usual = [key for name, known in PROVIDERS.items() if provider in (name, "") for key in known.keys]
    return {(key, "", base) for key in usual if base and os.environ.get(key)}
