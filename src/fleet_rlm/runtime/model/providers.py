"""The providers that we know, their keys' variables and their default models.

DSPy has no public list of these, and commands that need one should not have to import DSPy.
"""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from fleet_rlm.domain.errors import FleetError


@dataclass(frozen=True)
class Provider:
    keys: tuple[str, ...] = ()
    default: str | None = None
    is_cloud: bool = False
    """Whether DSPy can sign in with the cloud's own credentials, so that it needs no key."""


PROVIDERS = {
    "anthropic": Provider(("ANTHROPIC_API_KEY",), "claude-sonnet-5-5"),
    "openai": Provider(("OPENAI_API_KEY",), "gpt-5.6"),
    "gemini": Provider(("GEMINI_API_KEY", "GOOGLE_API_KEY"), "gemini-3.8-flash"),
    "openrouter": Provider(("OPENROUTER_API_KEY",), "google/gemini-4-hydrogen"),
    "ollama": Provider(),
    "azure": Provider(("AZURE_OPENAI_API_KEY",), is_cloud=True),
    "bedrock": Provider(("AWS_BEARER_TOKEN_BEDROCK",), is_cloud=True),
    "vertex_ai": Provider(is_cloud=True),
}


def provider_of(model: str) -> str:
    name = model.strip().partition("/")[0].removesuffix("_chat")
    return "vertex_ai" if name == "vertex" else name


def route_of(provider: str, name: str, api_base: str | None) -> str:
    """Return DSPy's name for the API through which a model is called."""
    url, is_claude = urlsplit(api_base or ""), "claude" in name.lower()
    path = url.path.rstrip("/")
    match provider:
        case "openai" if api_base and url.hostname != "api.openai.com" and not path.endswith("/responses"):
            return "openai-chat"
        case "openai" | "azure" if path.endswith("/chat/completions") or "/deployments/" in path:
            return f"{provider}-chat"
        case "bedrock":
            return "bedrock-anthropic" if is_claude else "bedrock-chat"
        case "vertex_ai":
            return "vertex-anthropic" if is_claude else "vertex"
    return provider


def is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def default_provider() -> str | None:
    """Return the first provider that has a default model, and whose key is in the environment."""
    for name, provider in PROVIDERS.items():
        if provider.default and any(os.environ.get(key) for key in provider.keys):
            return name
    return None


def default_model(api_base: str | None) -> str:
    if not api_base and (name := default_provider()):
        return f"{name}/{PROVIDERS[name].default}"
    usual = ", ".join(provider.keys[0] for provider in PROVIDERS.values() if provider.default)
    raise FleetError(
        "No model is set. Set FLEET_RLM_MODEL to provider/name, such as ollama/qwen3-coder, or for a server of your "
        f"own to openai/NAME with FLEET_RLM_API_BASE. Without a base, one of {usual} is enough. "
        "`fleet web` can store them too."
    )
