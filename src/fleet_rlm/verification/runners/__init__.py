"""Gets results, test by test, out of whichever runners a command starts.

All is asked for through the environment, so it works behind `make` and `npm test`, and no command is parsed.
"""
