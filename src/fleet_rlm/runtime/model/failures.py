"""Sorts a failed model call by its status and code, and only then by its wording."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import dspy

from fleet_rlm.domain.text import one_line

Kind = Literal[
    "key", "payment", "not-found", "settings", "proxy", "rate-limit", "too-long", "malformed-call", "declined",
    "bad-request", "temporary",
]  # fmt: skip

_PAYMENT = re.compile(r"credit balance|insufficient (credits|balance|funds)|billing|usage limits?\b", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context.(length|window|size|limit)|(prompt|input|request).{0,20}too (long|large)|too many tokens"
    r"|(tokens?|length)\b.{0,60}exceed|exceed.{0,60}(token|length|context)",
    re.IGNORECASE,
)
_MALFORMED_CALL = re.compile(
    r"malformed.function.call|malformed_response|unexpected.tool.call|too_many_tool_calls"
    r"|tool_use_failed|(error parsing|failed to parse) tool call"
    r"|failed to parse input at pos|invalid diff: ",  # llama.cpp's, when it cannot read what the model wrote.
    re.IGNORECASE,
)
_RATE_CODES = ("RESOURCE_EXHAUSTED", "overloaded_error", "rate_limit_exceeded")
_FILTER_CODES = (
    "content_filter", "content_policy_violation", "invalid_prompt", "cyber_policy",
    "promptFeedback", "SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII",
)  # fmt: skip


@dataclass(frozen=True)
class Failure:
    kind: Kind
    words: str
    """What the provider said."""
    wait: float | None = None
    """The seconds that it asked us to wait."""
    is_refusal: bool = False
    """Whether a server answered with an error, as against a fault of the network."""

    def mentions(self, pattern: str) -> bool:
        return self.is_refusal and bool(re.search(pattern, self.words, re.IGNORECASE))


def classify(error: dspy.LMError, body: Mapping[str, Any]) -> Failure:
    """`body` is the response's error object, if it had one."""
    metadata = body.get("metadata")
    cause = metadata.get("raw") if isinstance(metadata, dict) else None  # OpenRouter quotes the provider behind it.
    said = error.message.split("\n\n")[0].strip() or str(body.get("message") or body.get("detail") or error.status)
    words = one_line(f"{said.rstrip('.')}: {cause}" if cause else said, 4000)
    is_refusal = isinstance(error, dspy.LMProviderError | dspy.LMUnsupportedFeatureError)
    code = str(body.get("finishReason") or error.provider_code or "")
    return Failure(_kind(error, code, words), words, error.retry_after or _retry_delay(body), is_refusal)


def _kind(error: dspy.LMError, code: str, words: str) -> Kind:
    # An error within a stream comes after the status 200. OpenRouter then gives the true status as the code.
    status = error.status if (error.status or 0) >= 400 else int(code) if re.fullmatch(r"[45]\d\d", code) else None
    if isinstance(error, dspy.LMBillingError) or status == 402 or code == "insufficient_quota":
        return "payment"
    if status in (429, 529) or isinstance(error, dspy.LMRateLimitError) or code in _RATE_CODES:
        # No wait helps a single request that is larger than the quota for a minute.
        return "too-long" if words.startswith("Request too large") or status == 413 else "rate-limit"
    if status == 403 and "flagged" in words:
        return "declined"
    if isinstance(error, dspy.LMAuthError) or status in (401, 403) or (status == 400 and "API key" in words):
        return "key"
    if isinstance(error, dspy.LMUnsupportedModelError) or status in (404, 405):
        return "not-found"
    if "unsupported proxy scheme" in words:
        return "proxy"
    if isinstance(error, dspy.LMConfigurationError | dspy.LMUnsupportedFeatureError):
        return "settings"
    if _MALFORMED_CALL.search(f"{code} {words}"):
        return "malformed-call"
    if code in _FILTER_CODES or words.startswith(("Prompt blocked", "Candidate blocked")):
        return "declined"
    if status == 413 or isinstance(error, dspy.ContextWindowExceededError):
        return "too-long"
    if status in (400, 422) or (isinstance(error, dspy.LMInvalidRequestError) and status != 409):
        return "payment" if _PAYMENT.search(words) else "too-long" if _TOO_LONG.search(words) else "bad-request"
    # llama.cpp can report a full context as its own error.
    is_too_long = isinstance(error, dspy.LMProviderError) and _TOO_LONG.search(words) and "deadline" not in words
    return "too-long" if is_too_long else "temporary"


def _retry_delay(body: Mapping[str, Any]) -> float | None:
    """Read the wait from Google's `RetryInfo`."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        delays = [detail["retryDelay"] for detail in body["details"] if "retryDelay" in detail]
        return max(0.0, float(delays[0].removesuffix("s")))
    return None
