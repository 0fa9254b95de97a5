"""What an agent is given, and what it submits."""

import dspy

from fleet_rlm.domain.handoff import Handoff


class RLMReActChatSignature(dspy.Signature):  # type: ignore[metaclass]
    """Answer the user's message, with the tools where they help."""

    chat_history: dspy.History = dspy.InputField()
    user_message: str = dspy.InputField()
    assistant_response: str = dspy.OutputField()


class WorkerSignature(dspy.Signature):  # type: ignore[metaclass]
    """Build the feature in the assignment, and hand it off."""

    assignment: str = dspy.InputField()
    handoff: Handoff = dspy.OutputField()
