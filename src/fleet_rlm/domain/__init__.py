"""Frozen models, errors and protocols that every layer shares."""
