"""Builds the `dspy.LM` that calls an endpoint."""

from typing import Any, cast

import dspy

from fleet_rlm.runtime.model import dspy_internals
from fleet_rlm.runtime.model.addresses import address_of
from fleet_rlm.runtime.model.endpoint import NO_KEY, Endpoint
from fleet_rlm.runtime.model.options import SHORT_LIMIT
from fleet_rlm.runtime.model.providers import PROVIDERS
from fleet_rlm.runtime.model.transport import READ_TIMEOUT, Transport


def for_agents(endpoint: Endpoint) -> dspy.LM:
    """Return the LM that agents call. It has no cache and makes no retries."""
    if own := endpoint.own_lm:
        if not endpoint.uses_our_transport:
            return cast(dspy.LM, own.copy(cache=False, num_retries=0))
        return dspy_internals.with_transport(own, Transport("", {}, timeout=own.kwargs.get("timeout") or READ_TIMEOUT))
    address = address_of(endpoint)
    transport = Transport(address.query, endpoint.headers, address.whole_url)
    engine = dspy_internals.engine(endpoint.route, endpoint.name, _key_to_send(endpoint), address.base_url, transport)
    return dspy.LM(endpoint.model, engine=engine, cache=False, num_retries=0)


def for_programs(endpoint: Endpoint) -> dspy.LM:
    """Return an LM for DSPy's own modules. It cannot be awaited if the base has a query or there are headers."""
    address, options = address_of(endpoint), dict[str, Any]()
    if endpoint.speaks_messages:  # These calls are not streamed, and DSPy would ask for the longest possible reply.
        options["max_tokens"] = endpoint.settings.max_reply_tokens or SHORT_LIMIT
    if endpoint.headers or address.query:
        return cast(dspy.LM, for_agents(endpoint).copy(num_retries=3, **options))
    if key := _key_to_send(endpoint):
        options["api_key"] = key
    return dspy.LM(
        f"{endpoint.route}:{endpoint.name}" if PROVIDERS[endpoint.provider].is_cloud else endpoint.model,
        model_type="chat" if endpoint.route == "openai-chat" else "auto",
        engine="lm15",
        cache=False,
        timeout=READ_TIMEOUT,
        api_base=address.base_url,
        **options,
    )


def _key_to_send(endpoint: Endpoint) -> str | None:
    """Return None to let DSPy find the cloud's credentials."""
    may_sign_in = PROVIDERS[endpoint.provider].is_cloud and endpoint.settings.api_key is not NO_KEY
    return endpoint.key or (None if may_sign_in else "none")
