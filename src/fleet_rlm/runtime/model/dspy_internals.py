"""Where we rely on how DSPy behaves inside. test_dspy_internals.py fails when a release changes any of it."""

import json
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context, copy_context
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, cast

import anyio
import dspy
import tqdm
from dspy._vendor.lm15.transports import StdlibTransport, TransportResponse
from dspy.clients import execution
from dspy.clients.backend_selection import select_backend
from dspy.clients.costs import estimate_cost
from dspy.clients.engines.lm15_engine import LM15Engine, timeouts_for
from dspy.clients.model_metadata import model_info
from dspy.clients.requests import build_request
from dspy.lm15 import CacheConfig, Config, Message, Request, Response, RouterConfig, _definitions
from dspy.utils.callback import with_callbacks

_LOCAL_CATALOGUE = "LITELLM_LOCAL_MODEL_COST_MAP"
_FENCE = "\ue000fence\ue000"
_NEW_MESSAGES = 3
"""The most that one step adds: a reply, its results and a note."""


@lru_cache(256)
def catalogue_entry(provider: str, name: str) -> Mapping[str, Any]:
    """Return DSPy's prices and limits for a model. It is cached, since a miss searches the whole catalogue."""
    is_ours = _LOCAL_CATALOGUE not in os.environ
    os.environ.setdefault(_LOCAL_CATALOGUE, "True")  # Without it, DSPy's first look-up downloads the catalogue.
    try:
        return dict(model_info(provider, name))
    finally:
        if is_ours:
            os.environ.pop(_LOCAL_CATALOGUE, None)


def listed_cost(response: Response, provider: str, name: str) -> float | None:
    """Return the cost of a reply at the catalogue's prices, if the model is listed."""
    if not (catalogue_entry(provider, response.model) or catalogue_entry(provider, name)):
        return None
    cost: float | None = estimate_cost(response, provider=provider, requested_model=name)[0]
    return cost


def driven_by(adapter: dspy.Adapter) -> AbstractContextManager[None]:
    """Send DSPy's modules to an adapter that calls our own model. They insist on an LM, which nothing then calls."""
    return dspy.context(adapter=adapter, lm=dspy.BaseLM("fleet-rlm"), trace=None)


@contextmanager
def muted(logger_name: str) -> Iterator[None]:
    """Drop this thread's warnings from one of DSPy's loggers, where they are about things that we report ourselves."""
    logger, thread = logging.getLogger(logger_name), threading.get_ident()

    def is_kept(record: logging.LogRecord) -> bool:
        return record.thread != thread or record.levelno > logging.WARNING

    logger.addFilter(is_kept)
    try:
        yield
    finally:
        logger.removeFilter(is_kept)


@contextmanager
def without_progress_output() -> Iterator[None]:
    """Silence GEPA's log and its progress bars, some of which go to stdout. DSPy has no setting for the bars."""
    logger, make = logging.getLogger("dspy"), tqdm.tqdm.__init__
    level = logger.level
    logger.setLevel(logging.ERROR)
    tqdm.tqdm.__init__ = lambda self, *args, **options: make(self, *args, **options | {"disable": True})
    try:
        yield
    finally:
        tqdm.tqdm.__init__ = make
        logger.setLevel(level)


class _Engine(LM15Engine):
    """DSPy's native engine, fixed to one API and model."""

    def __init__(self, config: RouterConfig, target: str) -> None:
        super().__init__(config, model_type="auto")
        self._resolution, self._transport = self.router.resolve(target), cast(Any, config.transport)

    def resolve(self, model: str) -> Any:
        return self._resolution

    def _target(self, request: Request, *, streaming: bool = False) -> tuple[Any, Request]:
        """Let our transport leave out the messages whose JSON it has kept."""
        provider, request = super()._target(request, streaming=streaming)  # type: ignore[no-untyped-call]
        if _may_shorten(self._resolution.provider, request.config.cache):
            request = self._transport.shortened(request, partial(_converted, provider, request))
        return provider, request


def _may_shorten(route: str, cache: CacheConfig | None) -> bool:
    """Tell whether DSPy can do without the whole history. It may sign a body for AWS, or mark an earlier message."""
    marks_the_last = route.endswith("anthropic") and cache == CacheConfig(prefix="history")
    return not route.startswith("bedrock") and (cache is None or marks_the_last)


def _converted(provider: Any, request: Request, messages: Sequence[Message]) -> list[Any]:
    """Return the items that DSPy would send for these messages. With `planning`, it reads no credentials."""
    built, _ = provider._build(replace(request, system=None, messages=tuple(messages)), stream=False, planning=True)
    body = json.loads(built.body)
    return next(list(body[key]) for key in ("messages", "input", "contents") if key in body)


def engine(route: str, name: str, key: str | None, base_url: str | None, transport: object, **config: Any) -> Any:
    """Return an engine that sends through our own transport, which `dspy.LM` has no argument for."""
    keys, urls = ({route: value} if value else None for value in (key, base_url))
    return _Engine(RouterConfig(api_keys=keys, base_urls=urls, transport=transport, **config), f"{route}:{name}")


def with_transport(lm: dspy.LM, transport: object) -> dspy.LM:
    """Return a copy of a native LM that sends through our transport, with no cache and no retries."""
    backend = select_backend(lm)
    target: Any = backend.resolution
    given = backend.clients
    key, url = given.get("api_key"), given.get("api_base") or given.get("base_url")
    ours = engine(target.provider, target.model, key, url, transport, providers=_definitions(lm._providers))
    return cast(dspy.LM, lm.copy(engine=ours, cache=False, num_retries=0, **dict.fromkeys(given)))


def network_transport(timeout: object) -> Any:
    """`timeout` is what an LM takes: a number of seconds, or an `httpx.Timeout`."""
    limits: Any = timeouts_for(timeout)
    return StdlibTransport(
        **{f"{name}_timeout": getattr(limits, name) for name in ("connect", "read", "write", "pool")}
    )


def with_body(response: TransportResponse, chunks: Iterable[bytes]) -> TransportResponse:
    """Return a response with another body. The caller still closes the original."""
    head = {name: getattr(response, name) for name in ("status", "reason", "headers", "http_version")}
    return TransportResponse(**head, chunks=iter(chunks), release=lambda _: None)


def route_of(lm: dspy.LM) -> str | None:
    """Return the API through which DSPy's native engine calls an LM, or None if another engine does."""
    request = build_request(lm, ".")
    if not isinstance(lm.engine, str):
        return None
    backend = select_backend(lm, request=request)  # Some options can be sent only by LiteLLM.
    return str(backend.resolution.provider) if backend.native else None


def config_of(lm: dspy.LM) -> Config:
    """Return the options that an LM was made with. DSPy applies none of them to a whole `Request`."""
    return build_request(lm, ".").config


def call(lm: dspy.LM, request: Request, stream: object = None) -> Response:
    """Call an LM, and keep no history. DSPy awaits `stream.send` with each chunk."""

    def send() -> Response:
        with dspy.context(disable_history=True, send_stream=stream), muted("dspy.clients.lm"):
            return cast(Response, _call(lm, request))

    if stream is None:
        return send()
    callers = copy_context()
    # DSPy streams only from a worker thread of anyio's. Its loop starts in an empty context, as the caller's may tell
    # of a loop that runs in another thread.
    return Context().run(lambda: anyio.run(anyio.to_thread.run_sync, lambda: callers.run(send)))


@with_callbacks  # type: ignore[type-var]
def _call(self: dspy.LM, prompt: Request) -> Any:
    """Do what `LM.__call__` does, but prepare only the first and the newest messages. Callbacks see the same names.

    DSPy prepares a call by copying each message twice, to find invalid text and local media. The other messages passed
    that check in earlier calls, and we send no media by path.
    """
    ends = replace(prompt, messages=(prompt.messages[0], *prompt.messages[1:][-_NEW_MESSAGES:]))
    prepared = replace(execution.prepare(self, ends, {}), request=prompt)
    return execution.finalize(self, prepared, execution.execute(self, prepared))


def hide_fences(code: str) -> str:
    """Disguise the Markdown fences inside code. RLM runs only what follows a fence, even one within a string."""
    return code if code.lstrip().startswith("```") else code.replace("```", _FENCE)


def restore_fences(code: str) -> str:
    return code.replace(_FENCE, "```")
