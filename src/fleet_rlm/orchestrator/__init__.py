"""Takes a mission from its features to a branch."""
