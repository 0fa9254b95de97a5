"""Tools take the slips that models commonly make, and nothing else."""

import json

import pytest
from pydantic import BaseModel

from fleet_rlm.runtime.agent.tool import AgentTool


class Order(BaseModel):
    items: list[str]


def place(order: Order, note: str = "none", copies: int | None = 2):
    return order.items, note, copies


@pytest.mark.parametrize(
    ("args", "result"),
    [
        ({"order": '{"items": ["a"]}'}, (["a"], "none", 2)),
        ({"order": json.dumps({"items": '["a"]'})}, (["a"], "none", 2)),
        ({"order": {"items": []}, "note": None, "copies": None}, ([], "none", None)),
        ({"order": {"items": ["[1]"]}, "note": '{"a": 1}'}, (["[1]"], '{"a": 1}', 2)),
    ],
)
def test_json_in_a_string_and_null_for_a_default_are_taken(args, result):
    before = json.dumps(args)
    assert AgentTool.of(place)(**args) == result and json.dumps(args) == before


@pytest.mark.parametrize("order", [None, "items", '{"items": ["a"', "[" * 5000, '"text"'])
def test_any_other_mistake_is_named(order):
    assert AgentTool.of(place)(order=order).startswith("Error: bad arguments: order")
