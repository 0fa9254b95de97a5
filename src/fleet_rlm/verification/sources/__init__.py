"""Reads and rewrites source files without running them."""
