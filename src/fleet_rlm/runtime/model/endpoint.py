"""Which model to call, where, with which key and at what price."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import dspy
from dspy.lm15 import Request, Response
from pydantic import SecretStr

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.step import Usage
from fleet_rlm.runtime.model.dspy_internals import catalogue_entry, listed_cost
from fleet_rlm.runtime.model.providers import PROVIDERS, default_model, is_http_url, provider_of
from fleet_rlm.runtime.settings import Settings

REQUEST_TIMEOUT = 900
NO_KEY = SecretStr("withheld")
"""As `api_key`, this sends no key at all, not even the provider's usual one."""


@dataclass(frozen=True)
class Endpoint:
    settings: Settings
    provider: str
    name: str
    key: str = field(repr=False)
    key_source: str
    """What to check if the server refuses the key."""
    catalogue: Mapping[str, Any] = field(repr=False)

    @classmethod
    def of(cls, settings: Settings) -> "Endpoint":
        """Check the settings and choose the key, without calling the model. Raises `FleetError`."""
        model = (settings.model or default_model(settings.api_base)).strip()
        provider, name = provider_of(model), model.partition("/")[2]
        if provider not in PROVIDERS or not name:
            raise FleetError(
                f"FLEET_RLM_MODEL is {settings.model!r}, and should be provider/name with one of these providers: "
                f"{', '.join(PROVIDERS)}. For any other server, use openai/NAME and set FLEET_RLM_API_BASE."
            )
        if settings.api_base and not is_http_url(settings.api_base):
            raise FleetError("FLEET_RLM_API_BASE is not a URL. Write it like http://localhost:8000/v1.")
        if (settings.input_price is None) != (settings.output_price is None):
            raise FleetError("Only one of FLEET_RLM_INPUT_PRICE and FLEET_RLM_OUTPUT_PRICE is set. Set both.")
        return cls(settings, provider, name, *_key(settings, provider, name), catalogue_entry(provider, name))

    @property
    def model(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def where(self) -> str:
        """The model and its host for messages, without any password in the URL."""
        base = self.settings.api_base
        return f"{self.model} at {urlsplit(base).netloc.rpartition('@')[2]}" if base else self.model

    @property
    def priced(self) -> bool:
        """Whether the cost of a call will be known. OpenRouter sends it with each reply."""
        is_listed = "input_cost_per_token" in self.catalogue
        return is_listed or self.provider == "openrouter" or self.settings.input_price is not None

    def lm(self, retries: int = 0) -> dspy.LM:
        base = (self.settings.api_base or "").rstrip("/").removesuffix("/chat/completions")
        if base and not urlsplit(base).path:
            base += "/v1beta" if self.provider == "gemini" else "/v1"
        return dspy.LM(
            self.model,
            model_type="chat" if base and self.provider == "openai" else "auto",
            engine="lm15",
            cache=False,
            num_retries=retries,
            timeout=REQUEST_TIMEOUT,
            api_key=self.key or "none",
            api_base=base or None,
        )

    def usage(self, request: Request, response: Response) -> Usage:
        """Return a call's usage. Tokens are estimated where a server reports none, so that a budget still ends."""
        read, written = response.usage.input_tokens, response.usage.output_tokens
        read = len(str(request)) // 4 if read is None else read
        written = len(str(response.message)) // 4 if written is None else written
        reported = (response.provider_data or {}).get("usage")
        billed = reported.get("cost") if isinstance(reported, dict) else None
        cost: float | None
        if self.settings.input_price is not None and self.settings.output_price is not None:
            cost = (read * self.settings.input_price + written * self.settings.output_price) / 1e6
        elif isinstance(billed, int | float):
            cost = billed
        else:
            cost = listed_cost(response, self.provider, self.name)
        return Usage(input_tokens=read, output_tokens=written, cost=cost)

    def redact(self, text: str) -> str:
        return text.replace(self.key, "[key]") if len(self.key) >= 8 else text


def _key(settings: Settings, provider: str, name: str) -> tuple[str, str]:
    """Return the key, which is empty where none is needed, and where it came from."""
    if settings.api_key is NO_KEY:
        return "", "that FLEET_RLM_API_BASE names this server: no other gets a key"
    usual = PROVIDERS[provider].keys
    own = "FLEET_RLM_API_KEY" if "FLEET_RLM_API_KEY" in os.environ else "the api_key of your settings"
    keys = {own: settings.api_key and settings.api_key.get_secret_value()}
    keys |= {variable: os.environ.get(variable) for variable in usual}
    key, source = next(((key.strip(), source) for source, key in keys.items() if key), ("", "FLEET_RLM_API_KEY"))
    if not key and usual and not settings.api_base:
        raise FleetError(f"There is no key for {provider}/{name}. Set {usual[0]} or FLEET_RLM_API_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise FleetError(f"The key in {source} holds a character that no key has. Copy it again.")
    return key, source
