"""Splits a long list into pages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Query

PageNumber = Annotated[int, Query(alias="page", ge=1)]


@dataclass(frozen=True)
class Paged:
    rows: Sequence[Any]
    number: int
    last: int
    total: int


def paged(rows: Sequence[Any], number: int, size: int) -> Paged:
    last = math.ceil(len(rows) / size) or 1
    number = min(number, last)
    return Paged(rows[(number - 1) * size : number * size], number, last, len(rows))
