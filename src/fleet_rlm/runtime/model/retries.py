"""Decides how long to wait after a failed model call, and explains a failure that no wait can help."""

import random
import time

from fleet_rlm.domain.errors import Outage
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.failures import Failure
from fleet_rlm.runtime.model.protocol import BadRequestError, TooLongError

MAX_WAIT = 120
_TRIES_BEFORE_FIRST_REPLY = 4
_ADVICE = {
    "key": "refused the key: {} Check {key}.",
    "payment": "wants payment: {} Top up the account, or raise its spending limit.",
    "not-found": "was not found: {} Check FLEET_RLM_MODEL and FLEET_RLM_API_BASE.",
    "settings": "cannot be called with these settings: {} See docs/providers.md.",
    "proxy": "cannot be reached: {} Set HTTPS_PROXY and ALL_PROXY to an http:// proxy, or unset them.",
}


def delay(failure: Failure, endpoint: Endpoint, tries: int, since: float, *, reached: bool) -> float:
    """Return the seconds until the next try, or raise. `reached` is whether the server has ever replied."""
    where, words = endpoint.where, endpoint.quote(failure.words)
    if advice := _ADVICE.get(failure.kind):
        raise Outage(f"{where} {advice.format(words, key=endpoint.key_source)}")
    if failure.kind == "too-long":
        raise TooLongError(f"{where} refused the request: {words}")
    if failure.kind == "bad-request":
        fix = "End FLEET_RLM_API_BASE with /responses" if "/responses" in words else "Check the model's settings"
        raise BadRequestError(f"{where} refused the request: {words} {fix}.")
    seconds: float = min(failure.wait or 0.25 * 2 ** min(tries, 8) * random.uniform(0.8, 1.2), MAX_WAIT)
    is_unreachable = not (failure.is_refusal or reached)
    is_late = time.monotonic() - since + seconds > endpoint.settings.model_patience
    if is_late or (is_unreachable and tries >= _TRIES_BEFORE_FIRST_REPLY):
        fix = "FLEET_RLM_API_BASE, the network and the provider's status"
        fix = "your quota, or run fewer --workers" if failure.kind == "rate-limit" else fix
        raise Outage(f"{where} gave no reply in {tries} tries: {words} Check {fix}.")
    return seconds
