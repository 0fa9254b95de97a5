"""The code that talks to git, the file system, sandboxes and the database."""
