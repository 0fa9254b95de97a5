"""The routes. Those under /do belong to the pages' own script, and are no public surface."""
