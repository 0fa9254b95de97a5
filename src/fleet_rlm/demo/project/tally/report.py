"""Balances for people and for spreadsheets."""

from tally import money
from tally.ledger import balances


def _rows(expenses):
    return [(person, money.format_cents(cents)) for person, cents in balances(expenses).items()]


def as_text(expenses):
    return "\n".join(f"{person:<10}{amount:>12}" for person, amount in _rows(expenses))


def as_csv(expenses):
    return "\n".join(",".join(row) for row in [("person", "balance"), *_rows(expenses)])
