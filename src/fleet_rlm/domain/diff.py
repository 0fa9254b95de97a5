"""A change, as git prints it."""

from fleet_rlm.domain.base import Frozen

MAX_DIFF = 2 * 2**20


class Diff(Frozen):
    base: str
    """The commit that the patch applies to."""
    patch: str = ""
    truncated: bool = False
    """The patch is cut after 2 MB."""
