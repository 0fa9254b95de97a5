"""Where a request goes, and how it is signed.

A cloud's test must name its credentials and its region or project. Without them DSPy searches for its own, which may
reach the metadata service of the machine that runs the tests.
"""

import hashlib
import hmac
import re

import pytest
from support.live import CLAUDE, GEMINI, GPT, LOCAL, Talk
from support.model import KEY, bash

LS = bash("ls")
TOKEN = "ya29.made-up"
VERTEX = "/v1/projects/shop/locations/us-east5/publishers"
ADDRESSES = {
    "a query": (LOCAL, "/v1?api-version=1", "/v1/chat/completions?api-version=1", "authorization"),
    "a whole address": (LOCAL, "/x/chat/completions", "/x/chat/completions", "authorization"),
    "responses": (GPT, "/x/responses?a=b", "/x/responses?a=b", "authorization"),
    "claude": (CLAUDE, "", "/v1/messages", "x-api-key"),
    "gemini": (GEMINI, "?a=b", "/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse&a=b", "x-goog-api-key"),
    "azure": ("azure/gpt-5.6", "", "/openai/v1/responses", "api-key"),
    "azure's dated responses": (
        "azure/gpt-5.6",
        "/openai/responses?api-version=2025-04-01-preview",
        "/openai/responses?api-version=2025-04-01-preview",
        "api-key",
    ),
    "azure's deployment": (
        "azure/gpt-4o",
        "/openai/deployments/mine/chat/completions?api-version=2024-10-21",
        "/openai/deployments/mine/chat/completions?api-version=2024-10-21",
        "api-key",
    ),
    "bedrock's claude": ("bedrock/anthropic.claude-sonnet-5-5", "", "/anthropic/v1/messages", "x-api-key"),
    "bedrock's others": ("bedrock/openai.gpt-oss-120b-1:0", "", "/openai/v1/chat/completions", "authorization"),
    "vertex's gemini": (
        "vertex_ai/gemini-3.8-flash",
        "",
        f"{VERTEX}/google/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
        "authorization",
    ),
    "vertex's claude": (
        "vertex_ai/claude-sonnet-5-5",
        "",
        f"{VERTEX}/anthropic/models/claude-sonnet-5-5:streamRawPredict",
        "authorization",
    ),
}


@pytest.fixture(autouse=True)
def clouds(monkeypatch):
    places = {"AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "shop", "GOOGLE_CLOUD_LOCATION": "us-east5"}
    for name, value in (places | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("case", ADDRESSES)
def test_two_turns_reach_the_address_with_the_key(model, case):
    name, base, path, header = ADDRESSES[case]
    key = TOKEN if name.startswith("vertex") else KEY
    talk = Talk(model, name, api_base=model.url.removesuffix("/v1") + base, api_key=key)
    assert talk.turn(LS).calls and talk.turn(LS).calls
    assert talk.sent.path == path and talk.sent.headers[header].removeprefix("Bearer ") == key


@pytest.mark.parametrize(
    ("name", "variable"),
    [("azure/gpt-5.6", "AZURE_OPENAI_API_KEY"), ("bedrock/anthropic.claude-sonnet-5-5", "AWS_BEARER_TOKEN_BEDROCK")],
)
def test_a_clouds_usual_key_is_used(model, monkeypatch, name, variable):
    monkeypatch.setenv(variable, "made-up")
    monkeypatch.delenv("FLEET_RLM_API_KEY")
    Talk(model, name, api_base=model.url.removesuffix("/v1")).turn(LS)
    assert "made-up" in model.seen[0].headers.values()


def signature_v4(seen, scope, names, secret):
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    request = "\n".join(["POST", seen.path, "", headers, names, hashlib.sha256(seen.data).hexdigest()])
    text = "\n".join(
        ["AWS4-HMAC-SHA256", seen.headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()]
    )
    key = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


@pytest.mark.parametrize(
    ("name", "service"), [("anthropic.claude-sonnet-5-5", "bedrock-mantle"), ("openai.gpt-oss-120b-1:0", "bedrock")]
)
def test_bedrock_gets_a_signature_over_what_was_sent(model, monkeypatch, name, service):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIAMADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    monkeypatch.delenv("FLEET_RLM_API_KEY")
    talk = Talk(model, f"bedrock/{name}", api_base=model.url.removesuffix("/v1"), headers={"X-Team": "shop"})
    assert talk.turn(LS).calls and talk.turn(LS).calls
    pattern = r"AWS4-HMAC-SHA256 Credential=AKIAMADEUP/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.fullmatch(pattern, talk.sent.headers["authorization"]).groups()
    assert scope.endswith(f"/eu-west-1/{service}/aws4_request")
    assert signature == signature_v4(talk.sent, scope, names, "made-up")
