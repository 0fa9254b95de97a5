"""Turns a request into a stored mission."""
