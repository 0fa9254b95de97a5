"""A dspy.ReAct agent and what goes around its loop."""
