"""Gathers evidence about a change, and judges it.

`verifier` and `merges` are the entry points. `examination` and `merges` run gates through `runs` and `runners`, and
fill in `evidence` with the modules in `gathering`. The pure functions in `rules` turn that into a verdict.
"""
