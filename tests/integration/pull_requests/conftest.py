import re

import pytest
from support.forges import LABEL
from support.model import bash, submit
from support.repos import part

from fleet_rlm import Fleet


@pytest.fixture
def workers(model):
    """Maps the start of a feature's id to its replies. Any other worker adds a file that is named for its feature."""
    plays = {}

    def mind(seen):
        honest = [bash(part(re.sub(r"\W", "_", seen.feature))), submit()]
        replies = next((replies for start, replies in plays.items() if seen.feature.startswith(start)), honest)
        return replies[min(seen.step, len(replies) - 1)]

    model.mind = mind
    return plays


@pytest.fixture
def watch(workers):
    """Watch a site until nothing is left to do, and return the newest mission that it has."""

    def watch_(site, **options):
        with Fleet() as fleet:
            options = {"max_tokens": 10**6, "on_note": watch_.notes.append, "attempts": 1} | options
            fleet.watch(site.url, LABEL, once=True, **options)
            return next(iter(fleet.missions()), None)

    watch_.notes = []
    return watch_
