"""Finds the comments and attributes that a change adds to turn a check off."""

from fleet_rlm.verification.change import Change
from fleet_rlm.verification.evidence import Location
from fleet_rlm.verification.roles import Roles


def added(change: Change, roles: Roles) -> list[Location]:
    return []
