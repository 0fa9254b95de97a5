"""Public import paths."""
