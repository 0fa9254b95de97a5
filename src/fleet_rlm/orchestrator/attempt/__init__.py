"""One attempt at one feature: its inputs, lease and checkpoints."""
