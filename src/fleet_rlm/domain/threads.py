"""Runs functions in threads of their own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class ContextPool(ThreadPoolExecutor):
    """A pool of threads in which each job sees the context variables of its caller, and so its `dspy.context`."""

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        context = copy_context()
        return super().submit(lambda: context.run(function, *args, **kwargs))


def in_background(function: Callable[[], T]) -> Future[T]:
    """Call a function in a new thread, which sees the caller's context variables, and so its `dspy.context`.

    Unlike an executor's thread, this one is not waited for at exit.
    """
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:  # noqa: BLE001  Raised again by `result()`.
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(call,), daemon=True).start()
    return future


def interruptibly(function: Callable[[], T], stop: threading.Event) -> T:
    """Call a function so that Ctrl-C sets `stop` and lets it reach a safe point. A second Ctrl-C does not wait."""
    future = in_background(function)
    try:
        while not wait([future], 0.2).done:  # A signal that another thread took would never end a wait with no limit.
            pass
    finally:
        stop.set()
        wait([future])
    return future.result()
