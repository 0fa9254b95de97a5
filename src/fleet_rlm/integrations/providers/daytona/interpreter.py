"""The public path of `DaytonaInterpreter`."""

from fleet_rlm.interpreters import DaytonaInterpreter

__all__ = ["DaytonaInterpreter"]
