"""What turns a feature into a tree and a handoff."""
