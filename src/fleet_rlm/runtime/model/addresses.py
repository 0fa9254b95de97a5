"""Turns the base URL that a user gives into the parts that DSPy and our transport need."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from fleet_rlm.runtime.model.endpoint import Endpoint

_USUAL_PATHS = {
    "gemini": "/v1beta",
    "azure": "/openai/v1",
    "bedrock-anthropic": "",
    "bedrock-chat": "",
    "vertex": "",
    "vertex-anthropic": "",
}
"""The path for a base that has none. DSPy adds the empty ones itself."""


@dataclass(frozen=True)
class Address:
    base_url: str | None = None
    """The base without its query, and with the path that DSPy expects. None stands for the provider's own."""
    query: str = ""
    whole_url: str | None = None
    """The URL to call, if the base is in one of Azure's older forms. DSPy knows only `/openai/v1`."""


def address_of(endpoint: Endpoint) -> Address:
    usual = (os.environ.get(f"{endpoint.provider.upper()}_{ending}") for ending in ("API_BASE", "BASE_URL"))
    if not (base := endpoint.settings.api_base or next(filter(None, usual), "")):
        return Address()
    url = urlsplit(base)
    path = url.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
    base_url = url._replace(path=path or _USUAL_PATHS.get(endpoint.route, "/v1"), query="", fragment="").geturl()
    if endpoint.provider == "azure" and re.search(r"/deployments/|/openai/responses", url.path):
        api = "responses" if endpoint.speaks_responses else "chat/completions"
        return Address(base_url, url.query, f"{base_url}/{api}")
    return Address(base_url, url.query)
