"""Expenses, and the balances that follow from them."""

from collections import Counter
from dataclasses import dataclass

from tally.money import split


@dataclass(frozen=True)
class Expense:
    what: str
    cents: int
    paid_by: str
    shared_by: tuple[str, ...]


def balances(expenses):
    """What each person is owed; negative if they owe."""
    owed = Counter()
    for expense in expenses:
        owed[expense.paid_by] += expense.cents
        shares = split(expense.cents, len(expense.shared_by))
        for person, share in zip(expense.shared_by, shares, strict=True):
            owed[person] -= share
    return dict(sorted(owed.items()))
