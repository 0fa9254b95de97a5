"""Finds the code that a change adds, and makes the mutants of it that its tests should notice. Nothing here runs it."""
