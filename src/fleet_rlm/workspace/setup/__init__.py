"""The command that the set-up phase runs: it provides interpreters and package managers, and then installs."""
