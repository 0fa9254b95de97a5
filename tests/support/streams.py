"""A model's whole reply, cut into the server-sent events of its provider."""

import json

from support.replies import as_sent


def _pieces(text):
    return [text[at : at + 7] for at in range(0, len(text or ""), 7)]


def _chat(whole):
    choice, deltas = whole["choices"][0], [{"role": "assistant", "content": None}]
    for detail in choice["message"].get("reasoning_details", ()):
        unsigned = {key: value for key, value in detail.items() if key != "signature"}
        deltas += [
            {"reasoning": text, "reasoning_details": [unsigned | {"text": text}]}
            for text in _pieces(detail.get("text"))
        ]
        deltas.append({"reasoning_details": [{key: value for key, value in detail.items() if key != "text"}]})
    deltas += [{key: piece} for key in ("content", "refusal") for piece in _pieces(choice["message"].get(key))]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        first = call | {"index": index, "function": {"name": call["function"]["name"], "arguments": ""}}
        rest = [{"index": index, "function": {"arguments": piece}} for piece in _pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [part]} for part in (first, *rest)]
    yield from ({"id": "r", "choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    yield {"id": "r", "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {"id": "r", "choices": [], "usage": whole["usage"]}
    yield "[DONE]"


def _anthropic(whole):
    ending = {key: whole[key] for key in ("stop_reason", "stop_details") if key in whole}
    begun = {"content": [], "usage": whole["usage"] | {"output_tokens": 1}} | dict.fromkeys(ending)
    yield {"type": "message_start", "message": whole | begun}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "thinking":
            start = {"type": "thinking", "thinking": "", "signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature") if block[key]]
        elif block["type"] == "text":
            start = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(as_sent(block["input"]))]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def _responses(whole):
    yield {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}}
    for index, item in enumerate(whole["output"]):
        begun = item | {"arguments": ""} if "arguments" in item else {"type": item["type"], "id": item["id"]}
        yield {"type": "response.output_item.added", "output_index": index, "item": begun}
        for piece in _pieces(item.get("arguments")):
            yield {"type": "response.function_call_arguments.delta", "output_index": index, "delta": piece}
        for part in item.get("content", ()):
            for piece in _pieces(part.get("text") or part["refusal"]):
                yield {
                    "type": f"response.{part['type']}.delta",
                    "output_index": index,
                    "content_index": 0,
                    "delta": piece,
                }
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


def _gemini(whole):
    candidate = whole["candidates"][0]
    for part in candidate["content"]["parts"]:
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
    yield whole | {"candidates": [candidate | {"content": {"role": "model", "parts": [{"text": ""}]}}]}


def events(dialect, whole):
    return list({"chat": _chat, "anthropic": _anthropic, "responses": _responses, "gemini": _gemini}[dialect](whole))


def encoded(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
