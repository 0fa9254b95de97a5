"""Runs in the set-up sandbox, on whatever Python it has from 3.9 on, so it imports only the standard library."""
