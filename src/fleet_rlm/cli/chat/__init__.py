"""`fleet-rlm chat`."""
