"""What comes with a plan, beside its features."""

from pydantic import ConfigDict, Field

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.contract import Assertion


class PlanAttachments(Frozen):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    contract: tuple[Assertion, ...] = ()
    factory_files: dict[str, bytes] = Field(default_factory=dict, alias="kit")
    """Files that stand in for the repository's own under `.factory/`."""
