"""How missions, events, verdicts and questions look in a terminal."""
