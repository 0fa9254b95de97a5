"""One-shot commands that run outside any mission."""
