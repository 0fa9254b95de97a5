"""A call that does not keep the program alive."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_background(function: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one is not waited for at exit."""
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:  # noqa: BLE001  Raised again by `result()`.
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future
