"""A pending plan and a trial, as released versions wrote them."""

import json

import pytest
from support.stored import FOLDER

from fleet_rlm.domain.evaluation import Trial
from fleet_rlm.domain.plan import PendingPlan


@pytest.mark.parametrize(
    "file", sorted(FOLDER.glob("files-*/*.json")), ids=lambda file: f"{file.parent.name}/{file.name}"
)
def test_it_opens_whole(file):
    stored, kind = json.loads(file.read_text()), {"plan": PendingPlan, "trial": Trial}[file.stem]
    assert kind.model_validate(stored).model_dump(mode="json", exclude_unset=True) == stored
