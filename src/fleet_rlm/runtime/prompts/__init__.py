"""All text that a model is shown, apart from skills and tool results."""
