"""Where a worker's replies come from."""
