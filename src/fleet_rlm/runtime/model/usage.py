"""Counts the tokens of a call, and finds its cost."""

from dataclasses import replace

from dspy import lm15
from dspy.lm15 import Message, Request, Response

from fleet_rlm.domain.step import Usage
from fleet_rlm.runtime.model import prices
from fleet_rlm.runtime.model.dspy_internals import listed_cost
from fleet_rlm.runtime.model.endpoint import Endpoint

_CHARACTERS_PER_TOKEN = 4


def usage_of(endpoint: Endpoint, request: Request, response: Response | None) -> Usage:
    """Return a call's usage. Tokens are estimated where a server reports none, so that a budget still ends."""
    counted = response.usage if response else lm15.Usage()
    read, written = counted.input_tokens, counted.output_tokens
    if read is None:
        read = len(str(request)) // _CHARACTERS_PER_TOKEN
    if written is None:
        written = len(str(response.message)) // _CHARACTERS_PER_TOKEN if response else 0
    counted = replace(counted, input_tokens=read, output_tokens=written, total_tokens=None)
    return Usage(input_tokens=read, output_tokens=written, cost=_cost(endpoint, counted, response))


def _cost(endpoint: Endpoint, counted: lm15.Usage, response: Response | None) -> float | None:
    """Return the cost at the user's prices, or else as the provider billed it, or else at the catalogue's prices."""
    cost = prices.from_settings(endpoint.settings, endpoint.catalogue, counted, is_claude=endpoint.is_claude)
    if cost is not None:
        return cost
    reported = (response.provider_data or {}).get("usage") if response else None
    if isinstance(reported, dict) and isinstance(billed := reported.get("cost"), int | float):
        return billed
    whole = response or Response(None, endpoint.name, Message.assistant("..."), "stop", counted)
    cost = listed_cost(replace(whole, usage=counted), endpoint.route, endpoint.name)
    is_free = response is None and endpoint.provider == "openrouter"  # It bills nothing for a call that fails.
    return 0 if cost is None and is_free else cost
