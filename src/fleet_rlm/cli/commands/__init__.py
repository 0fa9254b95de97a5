"""Each command's flags and help. Its handler is imported only when it runs, so that help is instant."""
