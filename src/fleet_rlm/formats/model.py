"""A plan as it is read, whatever file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fleet_rlm.domain.feature import Assertion, Feature


@dataclass(frozen=True)
class Plan:
    features: tuple[Feature, ...]
    brief: str = ""
    """A folder's mission.md and AGENTS.md, or the text of a plan outside its tasks."""
    warnings: tuple[str, ...] = ()
    contract: tuple[Assertion, ...] = ()
    factory_files: Mapping[str, bytes] = field(default_factory=dict)
    """What a mission folder has in place of the repository's own, by paths such as `.factory/services.yaml`."""
    file: Path | None = field(default=None, compare=False)
    """The file that holds its features."""
