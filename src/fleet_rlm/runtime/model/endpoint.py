"""Which model to call, through which API and with which key."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import dspy
from dspy.lm15 import LM15Error
from pydantic import SecretStr

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import one_line
from fleet_rlm.runtime.model import dspy_internals
from fleet_rlm.runtime.model.dspy_internals import catalogue_entry
from fleet_rlm.runtime.model.providers import PROVIDERS, default_model, is_http_url, provider_of, route_of
from fleet_rlm.runtime.settings import Settings

_SET_BY_AN_LM = (
    "model", "api_base", "api_key", "headers", "extra_body", "temperature", "top_p", "reasoning",
)  # fmt: skip
NO_KEY = SecretStr("withheld")
"""As `api_key`, this sends no key at all, not even the provider's usual one."""


@dataclass(frozen=True)
class Endpoint:
    settings: Settings
    provider: str
    name: str
    route: str
    """DSPy's name for the API, such as `openai-chat`."""
    key: str = field(repr=False)
    key_source: str
    """What to check if the server refuses the key."""
    catalogue: Mapping[str, Any] = field(repr=False)
    own_lm: dspy.LM | None = field(default=None, repr=False)
    """A program's own LM, which stands for the settings' model, base and key."""
    uses_our_transport: bool = True
    """False for an own LM that LiteLLM or a custom engine calls, where we never see the wire."""

    @classmethod
    def of(cls, settings: Settings) -> "Endpoint":
        """Check the settings and choose the key, without calling the model. Raises `FleetError`."""
        model = (settings.model or default_model(settings.api_base)).strip()
        provider, name = provider_of(model), model.partition("/")[2]
        if (settings.input_price is None) != (settings.output_price is None):
            raise FleetError("Only one of FLEET_RLM_INPUT_PRICE and FLEET_RLM_OUTPUT_PRICE is set. Set both.")
        if (lm := settings.lm) and lm.model == model:
            native = _native_route(lm)
            route, key = native or provider, _key_of_lm(lm, provider)
            return cls(settings, provider, name, route, *key, catalogue_entry(route, name), lm, bool(native))
        if provider not in PROVIDERS or not name:
            raise FleetError(
                f"FLEET_RLM_MODEL is {settings.model!r}, and should be provider/name with one of these providers: "
                f"{', '.join(PROVIDERS)}. For any other server, use openai/NAME and set FLEET_RLM_API_BASE."
            )
        if settings.api_base and not is_http_url(settings.api_base):
            raise FleetError("FLEET_RLM_API_BASE is not a URL. Write it like http://localhost:8000/v1.")
        route = route_of(provider, name, settings.api_base)
        return cls(settings, provider, name, route, *_key(settings, provider, name), catalogue_entry(route, name))

    @property
    def model(self) -> str:
        return self.own_lm.model if self.own_lm else f"{self.provider}/{self.name}"

    @property
    def where(self) -> str:
        """The model and its host for messages, without any password in the URL."""
        base = self.settings.api_base
        return f"{self.model} at {urlsplit(base).netloc.rpartition('@')[2]}" if base else self.model

    @property
    def speaks_messages(self) -> bool:
        """Whether it takes Anthropic's Messages API."""
        return self.route.endswith("anthropic")

    @property
    def speaks_responses(self) -> bool:
        """Whether it takes OpenAI's Responses API."""
        return self.route in ("openai", "azure") and self.uses_our_transport

    @property
    def is_claude(self) -> bool:
        return self.speaks_messages or "claude" in self.name.lower()

    @property
    def may_be_self_hosted(self) -> bool:
        """Whether it may be a server of the user's own, which can cut a prompt or drop its tools without an error."""
        return self.route in ("ollama", "openai-chat")

    @property
    def priced(self) -> bool:
        """Whether the cost of a call will be known. OpenRouter sends it with each reply."""
        is_listed = "input_cost_per_token" in self.catalogue
        return is_listed or self.provider == "openrouter" or self.settings.input_price is not None

    @property
    def headers(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.settings.headers.items()}

    @property
    def _secrets(self) -> list[str]:
        values = [self.key, *self.headers.values()]
        # A server quotes `Bearer TOKEN` without its first word.
        tokens = [value.rpartition(" ")[2] for value in values]
        return [secret for secret in (*values, *tokens) if len(secret) >= 8]

    def without_keys(self, text: str) -> str:
        """Hide the secrets that look like keys. Another, such as `not-needed` or a URL, may be part of the work."""
        for secret in self._secrets:
            text = text.replace(secret, "[key]") if re.fullmatch(r"(?=.*\d)[\w.+/=-]{16,}", secret) else text
        return text

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return re.sub(r"(?<=://)[^\s/]+@", "", text)  # A proxy's address may hold a password.

    def quote(self, words: str) -> str:
        """Return what the provider said as one short sentence, without any secret."""
        return one_line(self.redact(words), 400).rstrip(".") + "."


def check_own_lm(lm: object, given: Mapping[str, Any]) -> None:
    if not isinstance(lm, dspy.BaseLM):
        raise FleetError("`lm` must be a dspy.LM. To name a model, use `model`.")
    if clash := [name for name in _SET_BY_AN_LM if given.get(name) is not None]:
        raise FleetError(f"Give either `lm` or `{clash[0]}`, since an LM has its own.")


def _native_route(lm: dspy.LM) -> str | None:
    try:
        return dspy_internals.route_of(lm)
    except (dspy.LMError, LM15Error, TypeError, ValueError) as error:
        raise FleetError(f"DSPy cannot send the options of your LM: {one_line(str(error), 400)}") from None


def _key_of_lm(lm: dspy.LM, provider: str) -> tuple[str, str]:
    """Return the key that DSPy will send, so that no message shows it, and where it comes from."""
    usual = PROVIDERS[provider].keys if provider in PROVIDERS else ()
    keys = {"your LM's api_key": lm.kwargs.get("api_key")} | {variable: os.environ.get(variable) for variable in usual}
    return next(((str(key), source) for source, key in keys.items() if key), ("", "your LM's api_key"))


def _key(settings: Settings, provider: str, name: str) -> tuple[str, str]:
    """Return the key, which is empty where none is needed, and where it came from."""
    if settings.api_key is NO_KEY:
        return "", "that FLEET_RLM_API_BASE names this server: no other gets a key"
    usual = PROVIDERS[provider].keys
    own = "FLEET_RLM_API_KEY" if "FLEET_RLM_API_KEY" in os.environ else "the api_key of your settings"
    keys = {own: settings.api_key and settings.api_key.get_secret_value()}
    keys |= {variable: os.environ.get(variable) for variable in usual}
    key, source = next(((key.strip(), source) for source, key in keys.items() if key), ("", "FLEET_RLM_API_KEY"))
    if not key and PROVIDERS[provider].is_cloud:
        return "", "your cloud credentials, as docs/providers.md describes"
    if not key and usual and not settings.api_base:
        raise FleetError(f"There is no key for {provider}/{name}. Set {usual[0]} or FLEET_RLM_API_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise FleetError(f"The key in {source} holds a character that no key has. Copy it again.")
    return key, source
