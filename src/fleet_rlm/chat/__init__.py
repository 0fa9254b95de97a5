"""Conversations with the agent, on a sandboxed copy of a repository."""
