"""Sends signed thinking back only where it is still valid.

A signature is good only for the model that made it. Claude also refuses its thinking if the system prompt, the tools or
any message before it has changed. So each reply is stored with a digest of what it is bound to, and its thinking is
left out wherever the digest no longer matches. That one check covers compaction, a resume, another model, and any other
edit of a history.
"""

import hashlib
from dataclasses import replace

from fleet_rlm.domain.step import Reply, Step
from fleet_rlm.runtime.model import model_switch
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.protocol import Prompt
from fleet_rlm.runtime.model.step_cache import once_per_step

_KEY = "request_digest"


def with_valid_thinking(prompt: Prompt, endpoint: Endpoint, *, keep: bool = True) -> tuple[Prompt, str]:
    """Return the prompt without the thinking that would be refused, and its digest. Without `keep`, all of it goes."""
    digest, steps, is_claude = hashlib.sha256(ascii(endpoint.model).encode()), [], endpoint.is_claude
    if is_claude:
        tools = [(tool.name, tool.description, tool.parameters) for tool in prompt.tools]
        digest.update(ascii((prompt.system, tools, prompt.opening)).encode())
    for step in model_switch.with_plain_ids(prompt.steps) if is_claude or endpoint.speaks_responses else prompt.steps:
        raw = step.reply.raw_message
        is_valid = raw is None or (keep and raw.get(_KEY) == digest.hexdigest())
        steps.append(step if is_valid else _without_thinking(step))
        if is_claude:
            digest.update(_digest(steps[-1]))
    if endpoint.route in ("gemini", "vertex") and not endpoint.name.startswith("gemini-2"):
        steps = model_switch.for_gemini(steps)
    return replace(prompt, steps=steps), digest.hexdigest()


def bound_to(reply: Reply, digest: str) -> Reply:
    return reply.replace(raw_message=reply.raw_message | {_KEY: digest}) if reply.raw_message else reply


@once_per_step
def _without_thinking(step: Step) -> Step:
    return step.replace(reply=step.reply.replace(raw_message=None))


@once_per_step
def _digest(step: Step) -> bytes:
    return hashlib.sha256(step.model_dump_json(exclude={"reply": {"usage"}}).encode()).digest()
