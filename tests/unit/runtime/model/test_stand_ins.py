"""The stand-ins can say no: each rule refuses a request that we really sent, once it is spoiled."""

import copy
import json

import pytest
from support import rules
from support.live import CLAUDE, GEMINI, GPT, LOCAL, ROUTED_CLAUDE, Talk
from support.model import bash

GONE = object()
MARKED = [{"type": "text", "text": "Hm.", "cache_control": {"type": "ephemeral"}}]
SPOILED = [
    (CLAUDE, "seed", 1, "seed: Extra inputs"),
    (CLAUDE, "messages.0.content.0.size", 1, "size: Extra inputs"),
    (CLAUDE, "max_tokens", GONE, "max_tokens: Field required"),
    (CLAUDE, "max_tokens", 200_000, "maximum allowed"),
    (CLAUDE, "stream", False, "Streaming is required"),
    (CLAUDE, "system.0.text", "Be kind.", "Invalid `signature`"),
    (CLAUDE, "system", MARKED * 4, "maximum of 4"),
    (CLAUDE, "messages.0.content.0.text", "", "non-empty"),
    (CLAUDE, "messages.2.content.0.tool_use_id", "other", "without `tool_result`"),
    (CLAUDE, "messages.1.content.1.id", "a:0", "should match pattern"),
    (CLAUDE, "thinking", {"type": "disabled"}, "not supported"),
    (CLAUDE, "temperature", 0, "deprecated"),
    (GPT, "messages", [], "messages: Extra inputs"),
    (GPT, "tools.0.strict", GONE, "strict: Field required"),
    (GPT, "tools.0.strict", True, "Invalid schema"),
    (GPT, "reasoning", {"effort": "minimal"}, "does not support 'minimal'"),
    (GPT, "input.3", GONE, "No tool output"),
    (GPT, "input.1.encrypted_content", "x", "could not be verified"),
    (LOCAL, "cache_control", {}, "cache_control: Extra inputs"),
    (LOCAL, "messages.3.content", 1, "content: Input should not be int"),
    (LOCAL, "messages.3", GONE, "must be followed by tool messages"),
    (LOCAL, "messages.2", GONE, "must be a response"),
    (ROUTED_CLAUDE, "messages.2.reasoning_details.0.text", "Let me", "Invalid `signature`"),
    (GEMINI, "generationConfig.maxTokens", 1, "Extra inputs"),
    (GEMINI, "contents.1.parts.0.thoughtSignature", GONE, "missing a thought_signature"),
    (GEMINI, "contents.1.parts.0.thoughtSignature", "AAAA", "Corrupted"),
    (GEMINI, "contents.2", GONE, "number of function response parts"),
    (GEMINI, "generationConfig.thinkingConfig", {"thinkingLevel": "minimal"}, "MINIMAL is not supported"),
]


@pytest.mark.parametrize(
    ("name", "path", "value", "said"), SPOILED, ids=lambda item: item if isinstance(item, str) else ""
)
def test_a_spoiled_request_is_refused(model, name, path, value, said):
    talk = Talk(model, name)
    talk.turn(bash("ls"))
    talk.turn(bash("ls"))
    seen = copy.deepcopy(talk.sent)
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    place = seen.body
    for key in parents:
        place = place[key]
    if value is GONE:
        del place[last]
    else:
        place[last] = value

    status, _, body = model.answer(seen)

    assert (
        status == 400
        and said in model.faults[0]
        and json.loads(body) == rules.error_body(seen.service, model.faults.pop())
    )
