"""Missions and their events in SQL."""
