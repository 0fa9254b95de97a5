"""Gathers evidence about a change, and judges it."""
