"""What the verifier saw. Plain data, so that the rules need no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.sandbox import Result
from fleet_rlm.verification.gates import Gate


@dataclass(frozen=True)
class Case:
    outcome: Literal["passed", "failed", "skipped"]
    detail: str = ""


@dataclass(frozen=True)
class GateRun:
    gate: Gate
    result: Result
    cases: Mapping[str, Case] | None = None
    """By test; None where the runner wrote no report."""
    absent: bool = False
    """The gate's tool is not installed."""


@dataclass(frozen=True)
class Evidence:
    feature: Feature
    changed: tuple[str, ...]
    nested_repositories: tuple[str, ...] = ()
    install_failure: str | None = None
    base: Mapping[str, GateRun] = field(default_factory=dict)
    head: Mapping[str, GateRun] = field(default_factory=dict)
    acceptance: Mapping[str, Result] = field(default_factory=dict)
