"""A model's whole reply, in each provider's dialect."""

import json

from support import signatures


def as_sent(args):
    return args if isinstance(args, str) else json.dumps(args)


def _chat(say, calls, seen):
    message = {"role": "assistant", "content": say.text or None} | ({"refusal": say.refusal} if say.refusal else {})
    if calls:
        message["tool_calls"] = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": as_sent(args)}}
            for id_, name, args in calls
        ]
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    if seen.service == "openrouter":
        message["reasoning_details"] = signatures.reasoning_details(seen.model, signatures.by_prefix(seen)[-1])
        is_cached = "claude" not in seen.model or '"cache_control"' in seen.text
        usage |= {"prompt_tokens_details": {"cached_tokens": 900 * is_cached}, "cost": 0.001 if is_cached else 0.003}
    reason = say.ending or ("length" if say.cut else "tool_calls" if calls else "stop")
    choices = [{"index": 0, "message": message, "finish_reason": reason}]
    return {"id": "r", "choices": choices, "usage": usage | say.usage}


def _responses(say, calls, seen):
    output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signatures.signature(seen.model)}]
    if say.text or say.refusal:
        part = {"type": "refusal", "refusal": say.refusal} if say.refusal else {"type": "output_text", "text": say.text}
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": [part]})
    output += [
        {"type": "function_call", "id": f"fc_{id_}", "call_id": id_, "status": "completed", "arguments": as_sent(args)}
        | dict(zip(("name", "namespace"), reversed(name.split("/")), strict=False))
        for id_, name, args in calls
    ]
    reason = say.ending or ("max_output_tokens" if say.cut else None)
    ending = {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {"status": "completed"}
    usage = {"input_tokens": 1000, "output_tokens": 100} | say.usage
    usage["total_tokens"] = usage["input_tokens"] + usage["output_tokens"]
    return {"id": "r", "output": output, "usage": usage} | ending


def _anthropic(say, calls, seen):
    # The newer models leave out the text of their thinking unless they are asked for it.
    thinking = "Hm." if "-4-" in seen.model else ""
    content = [{"type": "thinking", "thinking": thinking, "signature": signatures.by_prefix(seen)[-1]}]
    content += [{"type": "text", "text": say.text}] if say.text else []
    content += [{"type": "tool_use", "id": id_, "name": name, "input": args} for id_, name, args in calls]
    usage = {
        "input_tokens": 400,
        "cache_read_input_tokens": 500,
        "cache_creation_input_tokens": 100,
        "output_tokens": 100,
    }
    ending = {"stop_reason": say.ending or ("max_tokens" if say.cut else "tool_use" if calls else "end_turn")}
    if say.refusal:
        ending = {
            "stop_reason": "refusal",
            "stop_details": {"type": "refusal", "category": "cyber", "explanation": say.refusal},
        }
    return {"id": "r", "role": "assistant", "content": content, "usage": usage | say.usage} | ending


def _gemini(say, calls, seen):
    parts = [{"functionCall": {"id": id_, "name": name, "args": args}} for id_, name, args in calls]
    for first in parts[:1]:
        first["thoughtSignature"] = signatures.signature(seen.model)
    candidate = {
        "content": {"role": "model", "parts": [{"text": say.text}, *parts] if say.text else parts},
        "finishReason": say.ending or ("MAX_TOKENS" if say.cut else "STOP"),
    }
    if say.refusal:
        candidate |= {"finishReason": say.ending or "PROHIBITED_CONTENT", "finishMessage": say.refusal}
    return {
        "candidates": [candidate],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100} | say.usage,
    }


def whole_reply(say, calls, seen):
    write = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}[seen.dialect]
    return {"model": seen.model} | write(say, calls, seen)
