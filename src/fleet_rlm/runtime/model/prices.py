"""The cost of a call at prices that the user has set."""

from collections.abc import Mapping
from typing import Any

from dspy.lm15 import Usage

from fleet_rlm.runtime.settings import Settings

USUAL_READ_RATIO = 0.1
"""What Anthropic, OpenAI and Google charge for a cached token of their current models, as a share of the full price."""
CLAUDE_WRITE_RATIO = 1.25


def from_settings(settings: Settings, catalogue: Mapping[str, Any], usage: Usage, *, is_claude: bool) -> float | None:
    """Return the cost in dollars, or None if no prices are set."""
    if settings.input_price is None or settings.output_price is None:
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    read_price, write_price = settings.cached_input_price, settings.cache_write_price
    if read_price is None:
        read_price = settings.input_price * _ratio(catalogue, "cache_read", USUAL_READ_RATIO)
    if write_price is None:
        write_price = settings.input_price * _ratio(catalogue, "cache_creation", CLAUDE_WRITE_RATIO if is_claude else 1)
    fresh = (usage.input_tokens or 0) - read - written
    paid_for_input = fresh * settings.input_price + read * read_price + written * write_price
    return (paid_for_input + (usage.output_tokens or 0) * settings.output_price) / 1e6


def _ratio(catalogue: Mapping[str, Any], kind: str, usual: float) -> float:
    price, full = catalogue.get(f"{kind}_input_token_cost"), catalogue.get("input_cost_per_token")
    return float(price / full) if price and full else usual
