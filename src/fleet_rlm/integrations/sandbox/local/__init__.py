"""Sandboxes on this machine."""

from fleet_rlm.integrations.sandbox import indexes as indexes  # Old name.
