"""The former names of `refactor.context`."""

from fleet_rlm.refactor.context import ProjectContext as ProjectSandbox
from fleet_rlm.refactor.context import opened

__all__ = ["ProjectSandbox", "opened"]
