"""Finds the tests that cannot run here, and says why."""
