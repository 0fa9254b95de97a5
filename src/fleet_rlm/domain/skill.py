"""A procedure that a worker follows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fleet_rlm.domain.feature import Feature, Kind


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    kind: Kind = "any"
    off_limits: tuple[str, ...] = ()
    files: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)
    """What lies beside SKILL.md, by relative path, read on demand."""
    warnings: tuple[str, ...] = ()
    text: str = field(default="", repr=False)
    """The whole of SKILL.md."""
    place: str = ""
    """Its folder. Within a repository, the path is relative to the root."""

    def applied_to(self, feature: Feature) -> Feature:
        kind = feature.kind or (None if self.kind == "any" else self.kind)
        return feature.replace(skill_name=self.name, off_limits=(*feature.off_limits, *self.off_limits), kind=kind)
