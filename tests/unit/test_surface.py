"""A program that was written against a released version keeps working."""

from support import surface


def test_nothing_that_was_promised_is_gone_and_nothing_new_is_unpinned():
    pinned, facts = set(surface.FILE.read_text().splitlines()), surface.facts()
    assert sorted(pinned - facts) == [], "this breaks a promise; edit a line only if every old use still works"
    assert sorted(facts - pinned) == [], "if these are to be promised for good, run `make surface`"
