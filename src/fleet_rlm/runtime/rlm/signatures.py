"""The signatures for reading long texts."""

import dspy

from fleet_rlm.domain.answer import Point, Quotation
from fleet_rlm.runtime.prompts import long_context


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
