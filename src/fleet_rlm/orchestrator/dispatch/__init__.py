"""Decides which process and thread run each attempt."""
