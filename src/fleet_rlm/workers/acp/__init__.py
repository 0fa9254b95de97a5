"""Runs another maker's agent as the worker, through the Agent Client Protocol (ACP)."""
