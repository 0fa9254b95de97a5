"""A model's whole reply, cut into the server-sent events of its provider."""

import json


def _pieces(text):
    return [text[at : at + 7] for at in range(0, len(text or ""), 7)]


def _chat(whole):
    choice = whole["choices"][0]
    deltas = [{"content": piece} for piece in _pieces(choice["message"]["content"])]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        first = call | {"index": index, "function": {"name": call["function"]["name"], "arguments": ""}}
        rest = [{"index": index, "function": {"arguments": piece}} for piece in _pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [part]} for part in (first, *rest)]
    yield from ({"id": "r", "choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    yield {"id": "r", "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {"id": "r", "choices": [], "usage": whole["usage"]}
    yield "[DONE]"


def _anthropic(whole):
    yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "thinking":
            start = {"type": "thinking", "thinking": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
        else:
            start = block | {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": piece} for piece in _pieces(json.dumps(block["input"]))
            ]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def _responses(whole):
    yield {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}}
    for index, item in enumerate(whole["output"]):
        begun = item | {"arguments": ""} if "arguments" in item else {"type": item["type"], "id": item["id"]}
        yield {"type": "response.output_item.added", "output_index": index, "item": begun}
        for piece in _pieces(item.get("arguments")):
            yield {"type": "response.function_call_arguments.delta", "output_index": index, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


def encoded(ending, whole):
    cut = {"/chat/completions": _chat, "/messages": _anthropic, "/responses": _responses}.get(
        ending, lambda reply: [reply]
    )
    return [
        f"event: {event['type']}\n".encode() + f"data: {json.dumps(event)}\n\n".encode()
        if isinstance(event, dict) and "type" in event
        else f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
        for event in cut(whole)
    ]
