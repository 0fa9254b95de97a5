"""Where we rely on how DSPy behaves inside. test_dspy_internals.py fails when a release changes any of it."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import dspy
import tqdm
from dspy.clients import execution
from dspy.clients.costs import estimate_cost
from dspy.clients.model_metadata import model_info
from dspy.lm15 import Request, Response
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


def call(lm: dspy.LM, request: Request, stream: object = None) -> Response:
    """Call an LM, and keep no history. DSPy awaits `stream.send` with each chunk, in a worker thread of anyio's."""
    with dspy.context(disable_history=True, send_stream=stream), muted("dspy.clients.lm"):
        return cast(Response, _call(lm, request))


@with_callbacks  # type: ignore[type-var]
def _call(self: dspy.LM, prompt: Request) -> Any:
    """Do what `LM.__call__` does, but prepare only the first and the newest messages. Callbacks see the same names.

    DSPy prepares a call by copying each message twice, to find invalid text and local media. The other messages passed
    that check in earlier calls, and we send no media.
    """
    ends = replace(prompt, messages=(prompt.messages[0], *prompt.messages[1:][-_NEW_MESSAGES:]))
    prepared = replace(execution.prepare(self, ends, {}), request=prompt)
    return execution.finalize(self, prepared, execution.execute(self, prepared))


def hide_fences(code: str) -> str:
    """Disguise the Markdown fences inside code. RLM runs only what follows a fence, even one within a string."""
    return code if code.lstrip().startswith("```") else code.replace("```", _FENCE)


def restore_fences(code: str) -> str:
    return code.replace(_FENCE, "```")
