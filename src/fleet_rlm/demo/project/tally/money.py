"""Amounts in whole cents."""


def format_cents(cents):
    sign = "-" if cents < 0 else ""
    units, rest = divmod(abs(cents), 100)
    return f"{sign}{units}.{rest:02}"


def split(cents, people):
    """Each person's share of an amount."""
    return [cents // people] * people
