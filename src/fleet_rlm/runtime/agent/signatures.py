"""The public signatures: that of a chat, and those for long documents."""

import dspy

from fleet_rlm.runtime.rlm.signatures import AnalyzeChunk, AnswerFromFiles, SummarizeLongDocument

__all__ = ["AnalyzeChunk", "AnswerFromFiles", "RLMReActChatSignature", "SummarizeLongDocument"]


class RLMReActChatSignature(dspy.Signature):  # type: ignore[metaclass]
    """Answer the user's message, with the tools where they help."""

    chat_history: dspy.History = dspy.InputField()
    user_message: str = dspy.InputField()
    assistant_response: str = dspy.OutputField()
