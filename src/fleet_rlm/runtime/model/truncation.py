"""Notices a server that cuts long prompts without saying so, as Ollama does by default."""

from fleet_rlm.domain.step import Reply
from fleet_rlm.runtime.model.protocol import Prompt

_SMALLEST_CONTEXT = 2000
_CLEAR_GROWTH = 2000
"""Characters. A prompt that grows by this many has more tokens, however they are counted."""


class TruncationCheck:
    """Compares each of one agent's requests with the one before."""

    def __init__(self) -> None:
        self._characters = self._tokens = 0

    def was_cut(self, prompt: Prompt, reply: Reply) -> bool:
        """Return whether the prompt has grown, and the server has read no more tokens of it than last time."""
        if not prompt.steps:
            return False
        characters, tokens = sum(len(text) for step in prompt.steps for text in step.results), reply.usage.input_tokens
        has_grown = characters - self._characters >= _CLEAR_GROWTH
        was_cut = has_grown and _SMALLEST_CONTEXT <= tokens <= self._tokens
        if has_grown or characters < self._characters or not self._tokens:
            self._characters, self._tokens = characters, tokens
        return was_cut

    def warning(self, where: str) -> str:
        return (
            f"{where} seems to cut prompts to about {self._tokens:,} tokens, so the model may not see its task. Give "
            "the server a larger context: for Ollama, start it with OLLAMA_CONTEXT_LENGTH=65536. Then set "
            "FLEET_RLM_CONTEXT_TOKENS to the same number."
        )
