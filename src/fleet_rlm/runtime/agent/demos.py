"""Writes out a demo that a DSPy optimizer has made, as an example for a mission's workers."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

_NOT_SHOWN = ("tools", "augmented", "turn_budget")
_EMPTY: tuple[object, ...] = (None, "", {"messages": []})


def demo_text(number: int, demo: Mapping[str, Any]) -> str:
    """A demo of a `dspy.ReAct` holds its whole run as `history`, and repeats one turn of it in its other fields."""
    fields = to_jsonable_python(dict(demo.items()), fallback=str)
    match fields:
        case {"history": {"messages": [*turns]}, "tool_calls": {"tool_calls": [*calls]}} if turns:
            is_repeated = any(calls == (turn.get("tool_calls") or {}).get("tool_calls") for turn in turns)
            turns += [] if is_repeated else [{name: value for name, value in fields.items() if name != "history"}]
        case _:
            turns = [fields]
    return "\n".join([f"## Example {number}", *(line for turn in turns for line in _lines(turn))])


def _lines(turn: dict[str, Any]) -> Iterator[str]:
    for name, value in turn.items():
        if name == "tool_calls" and isinstance(value, dict):
            yield from _calls(value, turn)
        elif name not in _NOT_SHOWN and value not in _EMPTY:
            yield f"{name}: {_text(value)}"


def _calls(made: dict[str, Any], turn: dict[str, Any]) -> Iterator[str]:
    """The program's `submit` is shown as its outputs, since a worker's takes other arguments."""
    returned = (made.get("tool_call_results") or {}).get("tool_call_results", ())
    results = {result["call_id"]: result["value"] for result in returned}
    for call in made["tool_calls"]:
        if call["name"] == "submit":
            yield from _lines({name: value for name, value in call["args"].items() if name not in turn})
            continue
        yield f"call: {call['name']} {_text(call['args'])}"
        if call.get("id") in results:
            yield f"result: {_text(results[call['id']])}"


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
