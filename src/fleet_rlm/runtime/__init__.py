"""The worker: its settings, model, prompts, agent and tools."""
