"""Git, sandboxes and the database."""
