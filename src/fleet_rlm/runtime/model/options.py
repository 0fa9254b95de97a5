"""The options that go with every request: the reply's length, sampling, reasoning and the prompt cache."""

from dataclasses import replace
from typing import Any

from dspy.lm15 import CacheConfig, Config, Reasoning

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.runtime.model import dspy_internals
from fleet_rlm.runtime.model.endpoint import Endpoint

MAX_REPLY_TOKENS = 32_000
SHORT_LIMIT = 16_000
"""The most tokens in a reply that is not streamed, or that comes from a model that is not listed."""


def config_for(endpoint: Endpoint) -> Config:
    """Raises `FleetError` for a setting that the model is known to refuse."""
    settings = endpoint.settings
    cache, extensions = _prompt_cache(endpoint)
    if lm := endpoint.own_lm:
        own = dspy_internals.config_of(lm)
        return replace(
            own,
            cache=own.cache or cache,
            max_tokens=own.max_tokens or _reply_limit(endpoint),
            extensions=extensions | dict(own.extensions or {}) or None,
        )
    if endpoint.catalogue.get("supports_sampling_params") is False and {settings.temperature, settings.top_p} != {None}:
        raise FleetError(
            f"{endpoint.model} takes no sampling options. Unset FLEET_RLM_TEMPERATURE and FLEET_RLM_TOP_P."
        )
    level = reasoning_level(endpoint)
    if level == "off" and endpoint.speaks_messages and endpoint.catalogue.get("supports_adaptive_thinking"):
        # These think unless they are told not to.
        extensions["thinking"] = {"type": "between_tools" if _thinks_between_tools(endpoint) else "disabled"}
    return Config(
        max_tokens=_reply_limit(endpoint),
        temperature=settings.temperature,
        top_p=settings.top_p,
        cache=cache,
        reasoning=Reasoning(effort=level) if level else None,  # type: ignore[arg-type]
        extensions=extensions | settings.extra_body or None,
    )


def _prompt_cache(endpoint: Endpoint) -> tuple[CacheConfig | None, dict[str, Any]]:
    """Return DSPy's option, or the request's extra fields, that turn on Claude's cache. Other models need none."""
    if endpoint.uses_our_transport and endpoint.speaks_messages:
        return CacheConfig(prefix="history"), {}
    if endpoint.uses_our_transport and endpoint.provider == "openrouter" and endpoint.is_claude:
        return None, {"cache_control": {"type": "ephemeral"}}
    return None, {}


def reasoning_level(endpoint: Endpoint) -> str | None:
    """Return the level that is asked for, or the lowest above it that the model has."""
    level, known = endpoint.settings.reasoning, endpoint.catalogue
    is_hosted = endpoint.provider not in ("ollama", "openrouter")  # The catalogue knows little of what these serve.
    if level and is_hosted and "max_output_tokens" in known and not known.get("supports_reasoning"):
        if level == "off":
            return None
        raise FleetError(f"{endpoint.model} has no reasoning to set. Unset FLEET_RLM_REASONING.")
    has_minimal = known.get("supports_minimal_reasoning_effort")
    can_stop = known.get("supports_none_reasoning_effort", has_minimal is not False) or _thinks_between_tools(endpoint)
    can_stop = can_stop or (endpoint.speaks_messages and known.get("thinking_on_by_default"))
    if level == "off" and not can_stop:
        return "minimal" if has_minimal else "low"
    return "low" if level == "minimal" and has_minimal is False else level


def _thinks_between_tools(endpoint: Endpoint) -> bool:
    """Return whether it is a Claude whose least thinking is `between_tools`, since it refuses `disabled`."""
    return endpoint.speaks_messages and bool(endpoint.catalogue.get("supports_between_tools_thinking"))


def _reply_limit(endpoint: Endpoint) -> int:
    if given := endpoint.settings.max_reply_tokens:
        return given
    if most := endpoint.catalogue.get("max_output_tokens"):
        # DSPy adds a budget for thinking to the limit.
        return min(MAX_REPLY_TOKENS, int(most) // (2 if endpoint.settings.reasoning and endpoint.is_claude else 1))
    context = endpoint.settings.context_tokens
    return min(SHORT_LIMIT, context // 4) if context else SHORT_LIMIT
