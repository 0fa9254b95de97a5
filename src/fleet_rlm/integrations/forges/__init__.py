"""Talks to a forge, which is a server that hosts repositories with their issues and pull requests."""
