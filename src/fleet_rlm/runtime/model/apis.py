"""The four HTTP APIs through which another agent may call the user's model, and what a call of each may ask for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.runtime.agent_settings import ApiName
from fleet_rlm.runtime.model.addresses import address_of
from fleet_rlm.runtime.model.endpoint import Endpoint


@dataclass(frozen=True)
class Api:
    name: ApiName
    title: str
    example: str
    prefix: str
    route: str
    """A pattern for the path after `prefix`."""
    key_header: str

    def serves(self, path: str) -> bool:
        return bool(re.fullmatch(self.prefix + self.route, path.partition("?")[0]))


APIS: Mapping[ApiName, Api] = {
    api.name: api
    for api in (
        Api("chat", "Chat Completions", "ollama/…, openrouter/…", "/v1", "/chat/completions", "authorization"),
        Api(
            "responses",
            "OpenAI's Responses API",
            "openai/…, with any base ending in /responses",
            "/v1",
            "/responses",
            "authorization",
        ),
        Api("messages", "Anthropic's Messages API", "anthropic/…", "/v1", "/messages", "x-api-key"),
        Api(
            "gemini", "the Gemini API", "gemini/…", "/v1beta", "/models/.+:(streamG|g)enerateContent", "x-goog-api-key"
        ),
    )
}
_BY_ROUTE: Mapping[str, tuple[ApiName, str]] = {
    "anthropic": ("messages", "https://api.anthropic.com/v1"),
    "openai": ("responses", "https://api.openai.com/v1"),
    "openai-chat": ("chat", "https://api.openai.com/v1"),
    "gemini": ("gemini", "https://generativelanguage.googleapis.com/v1beta"),
    "openrouter": ("chat", "https://openrouter.ai/api/v1"),
    "ollama": ("chat", "http://localhost:11434/v1"),
    "azure": ("responses", ""),
    "azure-chat": ("chat", ""),
}
"""The API and the usual base, by DSPy's name for the route."""

_OWN_TOOLS = re.compile(r"function|custom|namespace|local_shell|apply_patch|(bash|text_editor|memory)_\d+")
_LEFT_OUT = (
    *("mcp_servers", "container", "web_search_options", "search_parameters", "enable_search", "plugins", "prompt"),
    *("model", "models", "fallbacks"),
    *("background", "n", "service_tier", "speed"),
)
"""Fields that would make the provider reach the network, call another model, or charge for what we cannot count."""


def of(endpoint: Endpoint) -> Api:
    """Return the API of an endpoint. Raises `FleetError` if our proxy cannot sign its requests."""
    name, usual = _BY_ROUTE.get(endpoint.route, (None, ""))
    is_signed = endpoint.provider == "azure" and not endpoint.key
    if endpoint.own_lm or not name or is_signed or not (usual or address_of(endpoint).base_url):
        raise FleetError(
            f"Another agent cannot call {endpoint.model}, since the proxy can add only a plain key to a request. Use "
            "--agent react, or a gateway in front of that model."
        )
    return APIS[name]


def url(api: Api, endpoint: Endpoint, *, is_streamed: bool) -> str:
    """Return the URL to call. Nothing in it comes from the agent."""
    address = address_of(endpoint)
    route, query = api.route, [address.query]
    if api.name == "gemini":
        route = f"/models/{endpoint.name}:{'streamGenerateContent' if is_streamed else 'generateContent'}"
        query.append("alt=sse" if is_streamed else "")
    whole = address.whole_url or (address.base_url or _BY_ROUTE[endpoint.route][1]) + route
    return f"{whole}?{'&'.join(filter(None, query))}".removesuffix("?")


def headers(api: Api, endpoint: Endpoint, sent: Mapping[str, str]) -> dict[str, str]:
    """Return the headers to send: the key, the user's own, and the two by which Anthropic's clients choose features."""
    found = {"content-type": "application/json"}
    if api.name == "messages":
        found |= {"anthropic-version": "2023-06-01"}
        found |= {name: sent[name] for name in ("anthropic-version", "anthropic-beta") if name in sent}
    if endpoint.key:
        name = "api-key" if endpoint.provider == "azure" else api.key_header
        found[name] = f"Bearer {endpoint.key}" if name == "authorization" else endpoint.key
    return found | {name.lower(): value for name, value in endpoint.headers.items()}


def body(api: Api, endpoint: Endpoint, sent: Mapping[str, Any]) -> dict[str, Any]:
    """Return a request for the user's model and no other, with only the tools that run in the sandbox."""
    allowed = {name: value for name, value in sent.items() if name not in (*_LEFT_OUT, "tools")}
    if tools := [tool for tool in sent.get("tools") or () if _runs_in_the_sandbox(api, tool)]:
        allowed["tools"] = tools
    if api.name != "gemini":
        allowed["model"] = endpoint.name
    if api.name == "chat" and sent.get("stream"):
        allowed["stream_options"] = {"include_usage": True}
    return allowed | endpoint.settings.extra_body


def _runs_in_the_sandbox(api: Api, tool: Mapping[str, Any]) -> bool:
    if api.name == "gemini":
        return tool.keys() <= {"functionDeclarations", "function_declarations"}
    return bool(_OWN_TOOLS.fullmatch(str(tool.get("type") or "custom"))) or tool.get("execution") == "client"
