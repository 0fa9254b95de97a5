"""What each command does: call the facade, print the result, and choose the exit code."""
