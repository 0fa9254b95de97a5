"""Refactoring projects: a copy of a codebase that shrinks round by round while its metrics hold."""
