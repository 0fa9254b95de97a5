"""The old path of `handlers.inspect`."""

from fleet_rlm.cli.handlers.inspect import inspect

__all__ = ["inspect"]
