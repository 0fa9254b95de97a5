"""Which model to call, where, with which key and at what price."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast
from urllib.parse import urlsplit

import dspy
from dspy import lm15
from dspy.lm15 import Message, Request, Response
from pydantic import SecretStr

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.text import one_line
from fleet_rlm.runtime.model import dspy_internals, prices
from fleet_rlm.runtime.model.dspy_internals import catalogue_entry, listed_cost
from fleet_rlm.runtime.model.providers import PROVIDERS, default_model, is_http_url, provider_of, route_of
from fleet_rlm.runtime.model.transport import READ_TIMEOUT, Transport
from fleet_rlm.runtime.settings import Settings

_USUAL_PATHS = {
    "gemini": "/v1beta",
    "azure": "/openai/v1",
    "bedrock-anthropic": "",
    "bedrock-chat": "",
    "vertex": "",
    "vertex-anthropic": "",
}
"""The path for a base that has none. DSPy adds the empty ones itself."""
_SET_BY_AN_LM = (
    "model", "api_base", "api_key", "headers", "extra_body", "temperature", "top_p", "reasoning",
)  # fmt: skip
SHORT_LIMIT = 16_000
"""The most tokens in a reply that is not streamed, or that comes from a model that is not listed."""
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

    @classmethod
    def of(cls, settings: Settings) -> "Endpoint":
        """Check the settings and choose the key, without calling the model. Raises `FleetError`."""
        model = (settings.model or default_model(settings.api_base)).strip()
        provider, name = provider_of(model), model.partition("/")[2]
        if (settings.input_price is None) != (settings.output_price is None):
            raise FleetError("Only one of FLEET_RLM_INPUT_PRICE and FLEET_RLM_OUTPUT_PRICE is set. Set both.")
        if (lm := settings.lm) and lm.model == model:
            route, key = dspy_internals.route_of(lm) or provider, str(lm.kwargs.get("api_key") or "")
            return cls(settings, provider, name, route, key, "your LM's api_key", catalogue_entry(route, name), lm)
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
        return self.route in ("openai", "azure") and (not self.own_lm or bool(dspy_internals.route_of(self.own_lm)))

    @property
    def is_claude(self) -> bool:
        return self.speaks_messages or "claude" in self.name.lower()

    @property
    def may_cut_prompts(self) -> bool:
        """Whether it may be a server of the user's own. The hosted services refuse a prompt that is too long."""
        return self.route in ("ollama", "openai-chat")

    @property
    def priced(self) -> bool:
        """Whether the cost of a call will be known. OpenRouter sends it with each reply."""
        is_listed = "input_cost_per_token" in self.catalogue
        return is_listed or self.provider == "openrouter" or self.settings.input_price is not None

    def lm(self) -> dspy.LM:
        """Return the LM that agents call. It has no cache and makes no retries."""
        if self.own_lm and self.speaks_responses:  # DSPy's own engine cannot send tools that are not strict.
            return dspy_internals.with_transport(self.own_lm, Transport("", {}))
        if self.own_lm:
            return cast(dspy.LM, self.own_lm.copy(cache=False, num_retries=0))
        transport = Transport(urlsplit(self._base).query, self._headers, self._azure_address)
        engine = dspy_internals.engine(self.route, self.name, self._api_key, self._base_url, transport)
        return dspy.LM(self.model, engine=engine, cache=False, num_retries=0)

    def lm_for_programs(self) -> dspy.LM:
        """Return an LM for DSPy's own modules. It cannot be awaited if the base has a query or there are headers."""
        # These calls are not streamed, and DSPy would ask Claude for the longest reply that it can write.
        limit: dict[str, Any] = (
            {"max_tokens": self.settings.max_reply_tokens or SHORT_LIMIT} if self.speaks_messages else {}
        )
        if self._headers or urlsplit(self._base).query:
            return cast(dspy.LM, self.lm().copy(num_retries=3, **limit))
        is_cloud, is_chat = PROVIDERS[self.provider].is_cloud, self.route == "openai-chat"
        return dspy.LM(
            f"{self.route}:{self.name}" if is_cloud else self.model,
            model_type="chat" if is_chat else "auto",
            engine="lm15",
            cache=False,
            timeout=READ_TIMEOUT,
            api_base=self._base_url,
            **limit,
            **dict[str, Any]({"api_key": self._api_key} if self._api_key else {}),
        )

    @property
    def _base(self) -> str:
        usual = (os.environ.get(f"{self.provider.upper()}_{ending}") for ending in ("API_BASE", "BASE_URL"))
        return self.settings.api_base or next(filter(None, usual), "")

    @property
    def _base_url(self) -> str | None:
        """The base without its query, and with the path that DSPy expects."""
        url = urlsplit(self._base)
        path = url.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
        path = path or _USUAL_PATHS.get(self.route, "/v1")
        return url._replace(path=path, query="", fragment="").geturl() if self._base else None

    @property
    def _azure_address(self) -> str | None:
        """The URL to call, if the base is in one of Azure's older forms. DSPy knows only `/openai/v1`."""
        url = urlsplit(self._base)
        if self.provider != "azure" or not re.search(r"/deployments/|/openai/responses", url.path):
            return None
        return f"{self._base_url}/{'responses' if self.speaks_responses else 'chat/completions'}"

    @property
    def _api_key(self) -> str | None:
        """The key to send, or None to let DSPy find the cloud's credentials."""
        may_sign_in = PROVIDERS[self.provider].is_cloud and self.settings.api_key is not NO_KEY
        return self.key or (None if may_sign_in else "none")

    @property
    def _headers(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.settings.headers.items()}

    def usage(self, request: Request, response: Response | None) -> Usage:
        """Return a call's usage. Tokens are estimated where a server reports none, so that a budget still ends."""
        counted = response.usage if response else lm15.Usage()
        read = len(str(request)) // 4 if counted.input_tokens is None else counted.input_tokens
        written = counted.output_tokens
        if written is None:
            written = len(str(response.message)) // 4 if response else 0
        reported = (response.provider_data or {}).get("usage") if response else None
        billed = reported.get("cost") if isinstance(reported, dict) else None
        counted = replace(counted, input_tokens=read, output_tokens=written, total_tokens=None)
        cost = prices.from_settings(self.settings, self.catalogue, counted, is_claude=self.is_claude)
        if cost is None and isinstance(billed, int | float):
            cost = billed
        elif cost is None:
            whole = response or Response(None, self.name, Message.assistant("..."), "stop", counted)
            cost = listed_cost(replace(whole, usage=counted), self.route, self.name)
        # OpenRouter bills nothing for a call that fails.
        is_free = cost is None and response is None and self.provider == "openrouter"
        return Usage(input_tokens=read, output_tokens=written, cost=0 if is_free else cost)

    def redact(self, text: str) -> str:
        for secret in (self.key, *self._headers.values()):
            text = text.replace(secret, "[key]") if len(secret) >= 8 else text
        return re.sub(r"(?<=://)[^\s/]+@", "", text)  # A proxy's address may hold a password.

    def quote(self, words: str) -> str:
        """Return what the provider said as one short sentence, without any secret."""
        return one_line(self.redact(words), 400).rstrip(".") + "."


def check_own_lm(lm: object, given: Mapping[str, Any]) -> None:
    if not isinstance(lm, dspy.BaseLM):
        raise FleetError("`lm` must be a dspy.LM. To name a model, use `model`.")
    if clash := [name for name in _SET_BY_AN_LM if given.get(name) is not None]:
        raise FleetError(f"Give either `lm` or `{clash[0]}`, since an LM has its own.")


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
