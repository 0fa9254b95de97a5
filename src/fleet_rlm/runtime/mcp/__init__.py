"""Gives agents the tools of the user's MCP servers."""
