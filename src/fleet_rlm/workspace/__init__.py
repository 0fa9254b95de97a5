"""The user's repository, sandboxed copies of it, and their environments."""
