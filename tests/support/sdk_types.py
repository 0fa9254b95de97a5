"""Checks a request's body against the types of its provider's official SDK, and refuses a field that they lack.

Each SDK is imported when it is first needed. The OpenAI and Anthropic SDKs describe requests as TypedDicts and check
nothing themselves, so we walk those. Google's are Pydantic models.
"""

import types
import typing
from functools import cache
from importlib import import_module

import pydantic
import typing_extensions

_REQUESTS = {
    "chat": ("openai.types.chat.completion_create_params", "CompletionCreateParams"),
    "responses": ("openai.types.responses.response_create_params", "ResponseCreateParams"),
    "anthropic": ("anthropic.types.message_create_params", "MessageCreateParams"),
}
_GEMINI_FIELDS = {
    "contents": "Content",
    "systemInstruction": "Content",
    "tools": "Tool",
    "toolConfig": "ToolConfig",
    "generationConfig": "GenerationConfig",
    "safetySettings": "SafetySetting",
}
_LISTS = ("messages", "input", "contents", "tools")
_EXTRAS = {
    "openrouter": {"reasoning", "reasoning_details", "cache_control", "provider", "models", "session_id", "top_k"},
    "self-hosted": {"reasoning", "reasoning_content", "chat_template_kwargs", "top_k", "min_p"},
    # Older models still take these, which the SDK has dropped. The rules refuse them for the newer ones.
    "anthropic": {"temperature", "top_p", "top_k"},
}
"""Fields that a service takes beyond the SDK's, in a request or in one of its messages."""
_HAVE_DEFAULTS = {
    "ResponseInputImageParam": {"detail"},
    "ResponseOutputMessageParam": {"id", "status", "type"},
    "ResponseOutputTextParam": {"annotations"},
}
"""Fields that the SDK's types require and the Responses API does not."""
_passed = set()


def faults(dialect, service, body):
    """Yield what is wrong with a body. A message or a tool that has passed before is not checked again."""
    body, keys = dict(body), []
    for name in _LISTS:
        if isinstance(items := body.get(name), list):
            new = {key: item for item in items if (key := hash((dialect, service, name, str(item)))) not in _passed}
            body[name], keys = list(new.values()), [*keys, *new]
    if dialect == "gemini":
        found = list(_gemini_faults(body))
    else:
        module, name = _REQUESTS[dialect]
        found = list(_faults(body, getattr(import_module(module), name), (), _EXTRAS.get(service, ())))
    if not found:
        _passed.update(keys)
    for path, what in found:
        yield f"{'.'.join(path)}: {what}"


def _gemini_faults(body):
    sdk = import_module("google.genai.types")
    for name, value in body.items():
        if name not in _GEMINI_FIELDS:
            yield (name,), "Extra inputs are not permitted"
            continue
        for item in value if isinstance(value, list) else [value]:
            try:
                getattr(sdk, _GEMINI_FIELDS[name]).model_validate(item)
            except pydantic.ValidationError as error:
                yield from (((name, *map(str, fault["loc"])), fault["msg"]) for fault in error.errors())


@cache
def _fields(typed_dict):
    hints = typing_extensions.get_type_hints(typed_dict, include_extras=True)
    required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}
    return typing_extensions.get_type_hints(typed_dict), required - _HAVE_DEFAULTS.get(typed_dict.__name__, set())


def _faults(value, hint, path, extras):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, typing_extensions.TypeAliasType):
        yield from _faults(value, hint.__value__, path, extras)
    elif origin in (typing.Union, types.UnionType):
        tried = []
        for choice in arguments:
            if not (found := list(_faults(value, choice, path, extras))):
                return
            tried.append(found)
        yield from min(tried, key=lambda found: _distance(found, path))
    elif origin in (typing.Literal, typing_extensions.Literal):
        if value not in arguments:
            yield path, f"Input should be one of {arguments}"
    elif typing_extensions.is_typeddict(hint) and isinstance(value, dict):
        hints, required = _fields(hint)
        yield from (((*path, name), "Field required") for name in required - value.keys())
        for name, item in value.items():
            if name in hints:
                yield from _faults(item, hints[name], (*path, name), extras)
            elif name not in extras or path not in ((), ("messages",)):
                yield (*path, name), "Extra inputs are not permitted"
    elif origin is dict and isinstance(value, dict):
        for name, item in value.items():
            yield from _faults(item, arguments[1], (*path, name), extras)
    elif origin not in (None, dict) and isinstance(value, list):
        for item in value:
            yield from _faults(item, arguments[0], path, extras)
    elif hint not in (object, typing.Any, type(value)) and (hint, type(value)) != (float, int):
        yield path, f"Input should not be {type(value).__name__}"


def _distance(found, path):
    """Rank a union's member by how unlikely it is that the value was meant as one."""
    kinds = (path, (*path, "type"), (*path, "role"), (*path, "stream"))
    return any(where in kinds for where, _ in found), len(found)
