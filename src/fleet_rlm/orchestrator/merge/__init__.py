"""The merge queue, which tests and lands verified changes."""
