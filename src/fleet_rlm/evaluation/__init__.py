"""Measures skills and models on tasks with hidden tests, and tunes a skill on them."""
