"""Missions, chats and pending plans in SQL."""
