"""Which model to call, where, with which key and at what price."""

import copy
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import dspy
from dspy.clients import costs
from dspy.clients.model_metadata import model_info
from dspy.lm15 import Request, Response
from pydantic import SecretStr

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.step import Usage
from fleet_rlm.runtime.config import Settings
from fleet_rlm.runtime.model.providers import PROVIDERS, default_model, is_http_url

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

    @classmethod
    def of(cls, settings: Settings) -> "Endpoint":
        """Looks at settings alone, and calls nothing."""
        # Otherwise DSPy's first look at its price list is a download.
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        costs.model_info = _model_info
        logging.getLogger("dspy.clients.lm").addFilter(_is_not_ours_to_tell)
        provider, _, name = (settings.model or default_model(settings.api_base)).strip().partition("/")
        provider = provider.removesuffix("_chat")
        if provider not in PROVIDERS or not name:
            raise FleetError(
                f"FLEET_RLM_MODEL is {settings.model!r}, and should be provider/name with one of these providers: "
                f"{', '.join(PROVIDERS)}. For any other server, use openai/NAME and set FLEET_RLM_API_BASE."
            )
        if settings.api_base and not is_http_url(settings.api_base):
            raise FleetError("FLEET_RLM_API_BASE is not a URL. Write it like http://localhost:8000/v1.")
        if (settings.input_price is None) != (settings.output_price is None):
            raise FleetError("Only one of FLEET_RLM_INPUT_PRICE and FLEET_RLM_OUTPUT_PRICE is set. Set both.")
        if settings.api_key is NO_KEY:
            return cls(settings, provider, name, "", "that FLEET_RLM_API_BASE names this server: no other gets a key")
        usual = PROVIDERS[provider].keys
        own = "FLEET_RLM_API_KEY" if "FLEET_RLM_API_KEY" in os.environ else "the api_key of your settings"
        keys = {own: settings.api_key and settings.api_key.get_secret_value()}
        keys |= {variable: os.environ.get(variable) for variable in usual}
        source, key = next(((source, key.strip()) for source, key in keys.items() if key), ("FLEET_RLM_API_KEY", ""))
        if not key and usual and not settings.api_base:
            raise FleetError(f"There is no key for {provider}/{name}. Set {usual[0]} or FLEET_RLM_API_KEY.")
        if not (key.isascii() and key.isprintable()):
            raise FleetError(f"The key in {source} holds a character that no key has. Copy it again.")
        return cls(settings, provider, name, key, source)

    @property
    def model(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def where(self) -> str:
        """For messages: without any password in the URL."""
        return (
            f"{self.model} at {urlsplit(base).netloc.rpartition('@')[2]}"
            if (base := self.settings.api_base)
            else self.model
        )

    @property
    def catalogue(self) -> dict[str, Any]:
        return dict(model_info(self.provider, self.name))

    @property
    def priced(self) -> bool:
        """OpenRouter sends the cost with each reply."""
        return (
            self.provider == "openrouter"
            or self.settings.input_price is not None
            or "input_cost_per_token" in self.catalogue
        )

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
        """Estimated where a server reports none, so that a budget still ends."""
        read, written = response.usage.input_tokens, response.usage.output_tokens
        read = len(str(request)) // 4 if read is None else read
        written = len(str(response.message)) // 4 if written is None else written
        reported = (response.provider_data or {}).get("usage")
        billed = reported.get("cost") if isinstance(reported, dict) else None
        if self.settings.input_price is not None and self.settings.output_price is not None:
            cost = (read * self.settings.input_price + written * self.settings.output_price) / 1e6
        elif isinstance(billed, int | float):
            cost = billed
        else:
            cost = costs.estimate_cost(response, provider=self.provider, requested_model=self.name)[0]
        return Usage(input_tokens=read, output_tokens=written, cost=cost)

    def redact(self, text: str) -> str:
        return text.replace(self.key, "[key]") if len(self.key) >= 8 else text


def _is_not_ours_to_tell(record: logging.LogRecord) -> bool:
    """Of a cut reply DSPy says to inspect its history. We keep none, and tell of the cut ourselves."""
    return not (dspy.settings.disable_history and "truncated" in str(record.msg))


@lru_cache(256)
def _listed(provider: str, name: str, namespaces: tuple[str, ...] | None) -> dict[str, Any]:
    return dict(model_info(provider, name, namespaces=namespaces))


def _model_info(provider: str, model: str, *, namespaces: Sequence[str] | None = None) -> dict[str, Any]:
    """For an unlisted model DSPy searches its whole catalogue at every call: a third of our time in a step."""
    return copy.deepcopy(_listed(provider, model, None if namespaces is None else tuple(namespaces)))
