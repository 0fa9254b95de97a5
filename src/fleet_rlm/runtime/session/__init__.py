"""An agent at work in a sandbox."""
