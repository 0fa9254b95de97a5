"""What each provider refuses beyond the shape of a request, in its own words. docs/providers.md lists the rules.

They come from the providers' SDKs and docs, and from errors that their users have quoted. None may be taken from
DSPy's catalogue or from our code, or the stand-ins would agree with whatever those get wrong.
"""

import json
import re
from itertools import pairwise

from support import sdk_types, signatures

_SKIP_SIGNATURE = "skip_thought_signature_validator"
_CLAUDE_THINKING = {
    "sonnet-5-[56]": ("adaptive", "between_tools"),
    "opus-5-5|fable": ("adaptive",),
    "sonnet-5|opus-5": ("adaptive", "disabled"),
    "-4-6": ("adaptive", "enabled", "disabled"),
    "haiku-4-5": ("enabled", "disabled"),
}
_OPENAI_EFFORTS = {
    r"gpt-5\.6.*": ("none", "low", "medium", "high", "xhigh"),
    "gpt-5": ("minimal", "low", "medium", "high"),
    "gpt-4o": (),
}


def fault(seen):
    """Return the first reason why the provider would refuse a request, or None."""
    body = seen.body
    if seen.path.partition("?")[0].endswith("awPredict"):  # Vertex has the model in the path, and the version here.
        if "model" in body or body.get("anthropic_version") != "vertex-2023-10-16":
            return "anthropic_version: Field required"
        body = {name: value for name, value in body.items() if name != "anthropic_version"} | {"model": seen.model}
    rules = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}[seen.dialect]
    return next(sdk_types.faults(seen.dialect, seen.service, body), None) or next(rules(seen), None)


def error_body(service, message):
    """Return the body of the service's 400."""
    match service:
        case "anthropic":
            return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
        case "gemini":
            return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}
        case "openrouter":
            raw = json.dumps({"error": {"message": message}})
            return {"error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}}
    return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}


def _blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _anthropic(seen):
    body, messages, signed, used = seen.body, seen.body["messages"], signatures.by_prefix(seen), set()
    yield from _claude_options(seen.model, body)
    system = body["system"] if isinstance(body.get("system"), list) else []
    marked = [body, *system, *body.get("tools", ()), *(block for message in messages for block in _blocks(message))]
    if (marks := sum("cache_control" in item for item in marked)) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {marks}."
    if messages[-1]["role"] != "user":
        yield "This model does not support assistant message prefill. The conversation must end with a user message."
    waiting = set()
    for index, message in enumerate(messages):
        blocks = _blocks(message)
        answered = {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}
        if missing := waiting - answered:
            yield f"messages.{index - 1}: `tool_use` ids were found without `tool_result` blocks immediately after: {min(missing)}."
        if unexpected := answered - waiting:
            yield f"messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks: {min(unexpected)}."
        waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
        for number, block in enumerate(blocks):
            where = f"messages.{index}.content.{number}"
            if block["type"] == "text" and not block["text"].strip():
                yield "messages: text content blocks must be non-empty"
            if block["type"] == "thinking" and block["signature"] != signed[index]:
                yield f"{where}: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
            if block["type"] == "tool_use":
                if not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
                    yield f"{where}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
                if block["id"] in used:
                    yield f"{where}: `tool_use` ids must be unique"
                used.add(block["id"])


def _claude_options(model, body):
    kinds = next((kinds for pattern, kinds in _CLAUDE_THINKING.items() if re.search(pattern, model)), None)
    thinking = body.get("thinking")
    if thinking and kinds and thinking["type"] not in kinds:
        yield f'"thinking.type.{thinking["type"]}" is not supported for this model.'
    if thinking and thinking["type"] == "enabled" and not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        yield "`max_tokens` must be greater than `thinking.budget_tokens`."
    if kinds and "enabled" not in kinds:
        yield from (
            f"`{name}` is deprecated for this model." for name in ("temperature", "top_p") if body.get(name, 1) != 1
        )
    if kinds and "disabled" not in kinds and body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield 'tool_choice: type "tool" and "any" are not supported for this model.'
    if body["max_tokens"] > (most := 64_000 if "haiku-4-5" in model else 128_000):
        yield f"max_tokens: {body['max_tokens']} > {most}, which is the maximum allowed number of output tokens for {model}"
    # The SDK refuses this before it sends, since such a request may be dropped while it waits.
    if body["max_tokens"] > 128_000 / 6 and not body.get("stream"):
        yield "Streaming is required for operations that may take longer than 10 minutes."


def _chat(seen):
    body, waiting = seen.body, set()
    for message in [*body["messages"], {"role": "assistant"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'."
            waiting.discard(message["tool_call_id"])
            continue
        if waiting:
            yield "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'."
        waiting = {call["id"] for call in message.get("tool_calls", ())}
    if "stream_options" in body and not body.get("stream"):
        yield "The 'stream_options' parameter is only allowed when 'stream' is enabled."
    if seen.service == "openrouter":
        yield from _openrouter(seen)
    if seen.service == "openai":
        yield from _effort(seen.model, "reasoning_effort", body.get("reasoning_effort"))
        if any(len(call["id"]) > 40 for message in body["messages"] for call in message.get("tool_calls", ())):
            yield "Invalid 'tool_calls[0].id': string too long. Expected a string with maximum length 40."
        if seen.model.startswith("gpt-5") and "max_tokens" in body:
            yield "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        if seen.model.startswith("gpt-5.6") and body.get("tools") and body.get("reasoning_effort") != "none":
            yield (
                f"Function tools with reasoning_effort are not supported for {seen.model} in /v1/chat/completions. "
                "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            )


def _openrouter(seen):
    for message, signed in zip(seen.body["messages"], signatures.by_prefix(seen), strict=False):
        if message.get("reasoning_details") not in (None, signatures.reasoning_details(seen.model, signed)):
            yield (
                "Invalid `signature` in `thinking` block" if "claude" in seen.model else "Corrupted thought signature."
            )


def _effort(model, name, effort):
    levels = next((levels for pattern, levels in _OPENAI_EFFORTS.items() if re.fullmatch(pattern, model)), None)
    if effort and levels is not None and effort not in levels:
        yield f"Unsupported value: '{name}' does not support '{effort}' with this model."


def _responses(seen):
    body = seen.body
    yield from _effort(seen.model, "reasoning.effort", (body.get("reasoning") or {}).get("effort"))
    items = body["input"] if isinstance(body["input"], list) else []
    calls, outputs = (
        {item["call_id"] for item in items if item.get("type") == kind}
        for kind in ("function_call", "function_call_output")
    )
    yield from (f"No tool output found for function call {id_}." for id_ in calls - outputs)
    yield from (f"No tool call found for function call output with call_id {id_}." for id_ in outputs - calls)
    yield from (
        "Invalid 'call_id': string too long. Expected a string with maximum length 64."
        for id_ in calls
        if len(id_) > 64
    )
    for item in items:
        if item.get("type") == "reasoning" and item.get("encrypted_content") != signatures.signature(seen.model):
            yield f"The encrypted content for item {item['id']} could not be verified."
    for tool in body.get("tools", ()):
        schema = tool["parameters"]
        is_closed = schema.get("additionalProperties") is False and {*schema["required"]} == {*schema["properties"]}
        # Without `strict`, the service makes optional arguments required, with no error. The SDK's type requires it.
        if tool["strict"] is not False and not is_closed:
            yield f"Invalid schema for function '{tool['name']}': 'additionalProperties' is required to be supplied and to be false."


def _gemini(seen):
    contents, is_third = seen.body["contents"], "gemini-3" in seen.model

    def parts(content, kind):
        return [part for part in content["parts"] if kind in part]

    for before, after in pairwise([{"parts": []}, *contents, {"parts": []}]):
        if len(parts(before, "functionCall")) != len(parts(after, "functionResponse")):
            yield "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn."
    # Only the current turn, which starts at the user's last own message, must be signed.
    start = max(
        at for at, item in enumerate(contents) if item["role"] == "user" and not parts(item, "functionResponse")
    )
    for position, content in enumerate(contents):
        calls = parts(content, "functionCall")
        if is_third and position > start and calls and "thoughtSignature" not in calls[0]:
            yield f"Function call is missing a thought_signature in functionCall parts. Additional data, position {position + 1}."
        for part in parts(content, "thoughtSignature"):
            if part["thoughtSignature"] not in (signatures.signature(seen.model), _SKIP_SIGNATURE):
                yield "Corrupted thought signature."
        if any(part == {"text": ""} for part in content["parts"]):
            yield "Unable to submit request because it must have a text parameter."
    thinking = seen.body.get("generationConfig", {}).get("thinkingConfig", {})
    level = thinking.get("thinkingLevel", "").upper()
    if level and (not is_third or (level == "MINIMAL" and re.search(r"3\.8-flash|pro", seen.model))):
        yield f"Thinking level {level} is not supported for this model. Please retry with other thinking level."
    if thinking.get("thinkingBudget") == 0 and re.search(r"3\.8-flash|pro", seen.model):
        yield "Budget 0 is invalid. This model only works in thinking mode."
