"""Finds the tests that cannot run here, says why, and decides whether they bear on a change."""
