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


PROVIDERS = {
    "anthropic": Provider(("ANTHROPIC_API_KEY",), "claude-sonnet-5-5"),
    "openai": Provider(("OPENAI_API_KEY",), "gpt-5.6"),
    "gemini": Provider(("GEMINI_API_KEY", "GOOGLE_API_KEY"), "gemini-3.8-flash"),
    "openrouter": Provider(("OPENROUTER_API_KEY",), "google/gemini-4-hydrogen"),
    "ollama": Provider(),
}


def provider_of(model: str) -> str:
    return model.strip().partition("/")[0].removesuffix("_chat")


def is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def default_model(api_base: str | None) -> str:
    for name, provider in PROVIDERS.items():
        if not api_base and any(os.environ.get(key) for key in provider.keys):
            return f"{name}/{provider.default}"
    usual = ", ".join(provider.keys[0] for provider in PROVIDERS.values() if provider.keys)
    raise FleetError(
        "No model is set. Set FLEET_RLM_MODEL to provider/name, such as ollama/qwen3-coder, or for a server of your "
        f"own to openai/NAME with FLEET_RLM_API_BASE. Without a base, one of {usual} is enough. "
        "`fleet web` can store them too."
    )
