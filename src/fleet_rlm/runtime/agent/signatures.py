"""What an agent is given, and what it submits."""

from collections.abc import Mapping
from typing import Any

import dspy

from fleet_rlm.domain.answer import Point, Quotation
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.runtime.prompts import long_context


class RLMReActChatSignature(dspy.Signature):  # type: ignore[metaclass]
    """Answer the user's message, with the tools where they help."""

    chat_history: dspy.History = dspy.InputField()
    user_message: str = dspy.InputField()
    assistant_response: str = dspy.OutputField()


class WorkerSignature(dspy.Signature):  # type: ignore[metaclass]
    """Build the feature in the assignment, and hand it off."""

    assignment: str = dspy.InputField()
    handoff: Handoff = dspy.OutputField()


def assigned(instructions: str, outputs: Mapping[str, Any]) -> type[dspy.Signature]:
    """For an agent that gets an assignment and submits something else than a handoff."""
    fields = {name: (kind, dspy.OutputField()) for name, kind in outputs.items()}
    return dspy.make_signature({"assignment": (str, dspy.InputField()), **fields}, instructions)


class SummarizeLongDocument(dspy.Signature):  # type: ignore[metaclass]
    __doc__ = long_context.SUMMARIZE

    document: str = dspy.InputField()
    focus: str = dspy.InputField()
    key_points: list[str] = dspy.OutputField()
    summary: str = dspy.OutputField()


class AnalyzeChunk(dspy.Signature):  # type: ignore[metaclass]
    __doc__ = long_context.ANALYZE

    chunk_id: str = dspy.InputField()
    chunk: str = dspy.InputField()
    query: str = dspy.InputField()
    relevant: list[Point] = dspy.OutputField()
    missing: list[str] = dspy.OutputField()
    suggested_queries: list[str] = dspy.OutputField()


class AnswerFromFiles(dspy.Signature):  # type: ignore[metaclass]
    __doc__ = long_context.ANSWER

    files: dict[str, int] = dspy.InputField()
    answer: str = dspy.OutputField()
    citations: list[Quotation] = dspy.OutputField()
