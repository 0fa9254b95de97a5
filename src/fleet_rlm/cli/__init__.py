"""The command line: `commands` parses it, `handlers` call the facade, and `display` prints."""
