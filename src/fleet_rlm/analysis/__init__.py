"""What Python code refers to, from its text alone. Nothing here imports or runs it."""
