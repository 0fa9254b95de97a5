"""Carries a mission to a pull request, and with `watch`, from a labelled issue to the merge."""
