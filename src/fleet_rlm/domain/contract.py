"""A validation contract: what must be true of the running product once a mission is done."""

from fleet_rlm.domain.base import Frozen


class Assertion(Frozen):
    id: str
    """Such as VAL-AREA-001. Features name it in `fulfills`."""
    title: str
    body: str = ""
