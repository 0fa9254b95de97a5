"""What the HTTP API and the MCP server share: what a client may ask for, and who is let in."""
