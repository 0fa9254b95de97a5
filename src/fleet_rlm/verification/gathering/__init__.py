"""Gathers each kind of evidence that the verifier hands to the rules."""
