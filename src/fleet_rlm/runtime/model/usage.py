"""Counts the tokens of a call, and finds its cost."""

from dataclasses import replace

from dspy import lm15
from dspy.lm15 import Message, Request, Response

from fleet_rlm.domain.step import Usage
from fleet_rlm.runtime.model import prices
from fleet_rlm.runtime.model.dspy_internals import listed_cost
from fleet_rlm.runtime.model.endpoint import Endpoint

CHARACTERS_PER_TOKEN = 4


def usage_of(endpoint: Endpoint, request: Request, response: Response | None) -> Usage:
    """Return a call's usage. Tokens are estimated where a server reports none, so that a budget still ends."""
    counted = response.usage if response else lm15.Usage()
    read, written = counted.input_tokens, counted.output_tokens
    if read is None:
        read = len(str(request)) // CHARACTERS_PER_TOKEN
    if written is None:
        written = len(str(response.message)) // CHARACTERS_PER_TOKEN if response else 0
    counted = replace(counted, input_tokens=read, output_tokens=written, total_tokens=None)
    reported = (response.provider_data or {}).get("usage") if response else None
    billed = reported.get("cost") if isinstance(reported, dict) else None
    usage = priced(endpoint, counted, billed, response)
    is_free = response is None and endpoint.provider == "openrouter"  # It bills nothing for a call that fails.
    return usage.replace(cost=0) if usage.cost is None and is_free else usage


def priced(endpoint: Endpoint, counted: lm15.Usage, billed: object, response: Response | None = None) -> Usage:
    """Add the cost at the user's prices, or else as the provider billed it, or else at the catalogue's prices."""
    cost = prices.from_settings(endpoint.settings, endpoint.catalogue, counted, is_claude=endpoint.is_claude)
    if cost is None and isinstance(billed, int | float):
        cost = billed
    if cost is None:
        whole = response or Response(None, endpoint.name, Message.assistant("..."), "stop", counted)
        cost = listed_cost(replace(whole, usage=counted), endpoint.route, endpoint.name)
    return Usage(input_tokens=counted.input_tokens or 0, output_tokens=counted.output_tokens or 0, cost=cost)
