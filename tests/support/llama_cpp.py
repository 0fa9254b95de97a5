"""How llama.cpp's server fails, and how it behaves near the end of its context."""

from dataclasses import replace

from support.model import Fail


def error(message):
    return {"error": {"code": 500, "message": message, "type": "server_error"}}


def overflow(prompt, context):
    message = f"request ({prompt} tokens) exceeds the available context size ({context} tokens), try increasing it"
    sizes = {"n_prompt_tokens": prompt, "n_ctx": context}
    return {"error": {"code": 400, "message": message, "type": "exceed_context_size_error", **sizes}}


def within(context, seen, say):
    """Return what becomes of a reply in a context of this many tokens. One that reaches its end is cut as at a limit."""
    prompt, reply = len(seen.text) // 4, len(str((say.text, say.calls))) // 4
    if prompt >= context:
        return Fail(400, overflow(prompt, context))
    usage = {"prompt_tokens": prompt, "completion_tokens": min(reply, context - prompt)}
    return replace(say, cut=prompt + reply > context, usage=usage)
