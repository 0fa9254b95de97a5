"""Each command's flags and help. A command imports its handler only when it runs, so that help is instant."""
