"""An answer from documents, and the findings that lead to one."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.step import Usage


class Quotation(Frozen):
    """As a model gives it."""

    path: str
    quote: str
    line: int | None = None


class Citation(Frozen):
    path: str
    quote: str
    verified: bool
    """Whether the file has these words. The place is where we found them, not where the model said."""
    line: int | None = None
    page: int | None = None
    paragraph: int | None = None

    @property
    def place(self) -> str:
        units = (f"{unit} {number}" for unit in ("line", "page", "paragraph") if (number := getattr(self, unit)))
        return f"{self.path}, {next(units, 'NOT FOUND THERE')}"


class Answer(Frozen):
    answer: str
    citations: tuple[Citation, ...]
    warnings: tuple[str, ...] = ()
    """What could not be read."""
    usage: Usage = Usage()


class Point(Frozen):
    point: str
    evidence: str = ""
    confidence: Literal["high", "medium", "low"] = "medium"


def merge_findings(results: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Merge the analyses of chunks, without repeats. High confidence comes first, and low is dropped."""
    points: dict[str, dict[str, Any]] = {}
    rest: dict[str, dict[str, str]] = {"missing": {}, "suggested_queries": {}}
    for result in results:
        for point in map(Point.model_validate, result.get("relevant", ())):
            if point.confidence != "low":
                merged = points.setdefault(_key(point.point), point.model_dump() | {"chunk_ids": []})
                if point.confidence == "high" and merged["confidence"] != "high":
                    merged |= point.model_dump()
                merged["chunk_ids"] += {result.get("chunk_id")} - {None, *merged["chunk_ids"]}
        for name, texts in rest.items():
            for text in result.get(name, ()):
                texts.setdefault(_key(text), text)
    relevant = sorted(points.values(), key=lambda point: point["confidence"] != "high")
    return {"relevant": relevant, **{name: list(texts.values()) for name, texts in rest.items()}}


def _key(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".")
