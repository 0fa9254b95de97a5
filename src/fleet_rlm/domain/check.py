"""One line of `doctor`."""

from typing import Literal

from fleet_rlm.domain.base import Frozen


class Check(Frozen):
    name: str
    status: Literal["ok", "warning", "failed"]
    message: str
    """What was found and, unless all is well, the fix."""
