"""Makes the SDK's client, and retries or explains each way in which a call can fail."""

import asyncio
import os
import random
import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from daytona import Daytona, DaytonaConfig, DaytonaV2Client
from daytona.v2 import errors

from fleet_rlm.domain.errors import FleetError, Interrupted, Outage
from fleet_rlm.domain.sandbox import WaitContext
from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.threads import in_background

T = TypeVar("T")
KEY = "DAYTONA_API_KEY"
PERMISSIONS = "The key needs permission to write sandboxes, images and volumes, and to delete sandboxes."
PATIENCE = 300
"""Seconds for which a failing call is tried again."""
GONE = (errors.NotFoundError, errors.GoneError, errors.SandboxNotRunningError, errors.ProcessTerminalError)
"""What a sandbox's own calls raise once it has vanished."""
_TRANSIENT = (
    errors.RateLimitError,
    errors.InternalServerError,
    errors.ServiceUnavailableError,
    errors.ConnectionError,
    errors.ClientTimeoutError,
    errors.RequestTimeoutError,
)


class RefusedError(FleetError):
    """Daytona takes the key, but will not do what was asked."""


def client() -> DaytonaV2Client:
    if not (key := os.environ.get(KEY, "").strip()):
        raise FleetError(f"{KEY} is not set. Make a key in Daytona's dashboard, and export it.")
    try:
        return _client(key, os.environ.get("DAYTONA_V2_API_URL"))
    except errors.DaytonaError as error:
        raise FleetError(f"Daytona's settings are wrong: {message_of(error)} Check the DAYTONA_ variables.") from None


@cache
def _client(key: str, _url: str | None) -> DaytonaV2Client:
    """Returns one client for the process, since each has a thread and connections. The SDK reads the URL itself."""
    return Daytona(DaytonaConfig(api_key=key)).v2


def message_of(error: errors.DaytonaError) -> str:
    return one_line(str(error), 300).rstrip(".") + "."


def _explain_forbidden(error: errors.ForbiddenError) -> str:
    """Returns the cause and the fix of a 403, which may lie with the account, a file in the sandbox or the key."""
    if isinstance(error, errors.FeatureNotEnabledError) or error.entitlement:
        feature = one_line(error.feature or error.entitlement or "a feature that is needed", 100)
        return f"Daytona has not enabled {feature} for this account: {message_of(error)} Ask Daytona to enable it."
    if isinstance(error, errors.FileAccessDeniedError):
        return f"The Daytona sandbox refused access to a file: {message_of(error)} Check FLEET_RLM_DAYTONA_IMAGE."
    return f"Daytona does not let {KEY} do this: {message_of(error)} {PERMISSIONS}"


def _in_event_loop() -> bool:
    """Tells whether this thread runs an event loop, as in a notebook. The SDK refuses to block one."""
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


def with_retries(
    call: Callable[[], T],
    wait_context: WaitContext,
    *,
    expected: tuple[type[Exception], ...] = (),
    patience: float = PATIENCE,
    make_room: Callable[[], str] | None = None,
) -> T:
    """Makes a call that is safe to repeat, and retries it. Of the SDK's errors, only the `expected` ones come out.

    Only a call with `make_room` waits for the quota, since other limits do not clear by themselves. What
    `make_room` returns is told to the user with the wait.
    """
    tries, since, told = 0, time.monotonic(), False
    while True:
        try:
            return in_background(call).result() if _in_event_loop() else call()
        except expected:
            raise
        except errors.LimitExceededError as error:
            if make_room is None:
                advice = "Delete what is unused, or raise it."
                raise RefusedError(f"A limit of the Daytona account is reached: {message_of(error)} {advice}") from None
            advice = make_room()
            if not told:
                wait_context.tell(f"Waiting for room in Daytona's quota: {message_of(error)} {advice}".strip())
            since, told = time.monotonic(), True
        except errors.AuthenticationError as error:
            raise FleetError(f"Daytona refused the key: {message_of(error)} Check {KEY}.") from None
        except errors.ForbiddenError as error:
            raise RefusedError(_explain_forbidden(error)) from None
        except errors.DaytonaError as error:
            if not isinstance(error, _TRANSIENT) and (error.status_code or 0) < 500:
                advice = "Check the account and settings."
                raise RefusedError(f"Daytona refused a request: {message_of(error)} {advice}") from None
            if time.monotonic() - since > patience:
                advice = "Check the network and its status."
                raise Outage(f"Daytona is not answering: {message_of(error)} {advice}") from None
        tries += 1
        if wait_context.stop.wait(min(0.1 * 2 ** min(tries, 8), 10) * random.uniform(0.8, 1.2)):
            raise Interrupted
