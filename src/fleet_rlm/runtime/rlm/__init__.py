"""Long context: a Python interpreter in a sandbox, and `dspy.RLM` over it."""
