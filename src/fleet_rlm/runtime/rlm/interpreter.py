"""DSPy's `CodeInterpreter` over the `Sandbox` protocol, so that one implementation serves every back end."""

import copy
import json
import keyword
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import dspy
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput
from dspy.primitives.sandbox_bundle import SandboxBundleError
from pydantic_core import to_jsonable_python

from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import ContextPool
from fleet_rlm.runtime.prompts import long_context
from fleet_rlm.runtime.rlm.channel import Channel, DiedError

_LARGE = 50_000
"""Characters from which a variable is sent again only if it has changed."""


class Submitted(FinalOutput):
    """What the code gave to `SUBMIT`: `result.name`, or all of it as the dict `result.output`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["output"][name]
        except KeyError:
            raise AttributeError(f"SUBMIT was given no {name!r}") from None


class SandboxInterpreter:
    """Runs Python with lasting state in a sandbox that belongs to the caller."""

    execution_instructions = long_context.ENVIRONMENT

    def __init__(
        self,
        sandbox: Callable[[], Sandbox],
        timeout: float = 900,
        batch_concurrency: int = 8,
        stop: threading.Event | None = None,
        setup: tuple[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """`setup` is code, with its variables, that runs whenever the process starts."""
        self.tools: dict[str, Callable[..., Any]] = {}
        self.output_fields: list[dict[str, str]] | None = None
        self.timeout, self.batch_concurrency = timeout, batch_concurrency
        self._sandbox, self._stop, self._setup = sandbox, stop, setup
        self._channel: Channel | None = None
        self._sent: dict[str, Any] = {}
        self._lock = threading.RLock()

    def provide_dspy(self) -> NoReturn:
        """Refuses, so that RLM does not offer the model sub-agents that it could not import."""
        raise SandboxBundleError("DSPy is not installed in the sandbox; llm_query works")

    def start(self) -> None:
        with self._lock:
            if self._channel is None:
                self._channel, self._sent = Channel(self._sandbox(), self._stop), {}
                if self._setup:
                    self._execute(self._channel, *self._setup)

    def shutdown(self) -> None:
        self._close_channel()

    def execute(self, code: str, variables: Mapping[str, Any] | None = None) -> Any:
        """Runs code, and returns what it printed, None if it printed nothing, or a `Submitted`."""
        with self._lock:
            try:
                self.start()
                assert self._channel
                return self._execute(self._channel, code, variables or {})
            except DiedError as error:
                self._close_channel()
                raise CodeExecutionError(f"{error} {long_context.STATE_LOST}") from None
            except SandboxLostError as error:
                raise CodeInterpreterError(str(error)) from error
            except (CodeExecutionError, SyntaxError, ValueError):
                raise
            except BaseException:
                self._close_channel()  # It is in the middle of a call that will get no answer.
                raise

    def _close_channel(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def _execute(self, channel: Channel, code: str, variables: Mapping[str, Any]) -> Any:
        tools: dict[str, Callable[..., Any]] = {"llm_query": _ask_dspy, **self.tools}
        tools["llm_query_batched"] = lambda prompts: self._batched(tools["llm_query"], prompts)
        fields = [field["name"] for field in self.output_fields or ()]
        request = {"code": code, "tools": list(tools), "fields": fields, "variables": list(variables)}
        channel.send(request | {"changed": self._changed(variables)})
        left = self.timeout
        while True:
            began, reply = time.monotonic(), channel.receive(left)
            left -= time.monotonic() - began
            if reply is None:
                if "error" not in (reply := channel.interrupt() or {}):
                    raise DiedError(f"The code ran for over {self.timeout:g} s, and was killed.")
                raise CodeExecutionError(
                    f"{reply['printed']}The code ran for over {self.timeout:g} s, and was stopped."
                )
            if "call" not in reply:
                return _result(encodable(reply))
            channel.send(_call_tool(tools, encodable(reply)))

    def _changed(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the variables that must be sent, and remembers the large ones among them."""
        if bad := [name for name in variables if not name.isidentifier() or keyword.iskeyword(name)]:
            raise ValueError(f"{bad[0]!r} cannot name a variable.")
        changed, copies = {}, {}
        for name, value in variables.items():
            if name in self._sent and _is_same(self._sent[name], value):
                continue
            changed[name] = value
            self._sent.pop(name, None)
            if len(value if isinstance(value, str) else json.dumps(value, default=to_jsonable_python)) >= _LARGE:
                # The copy shares its strings with the value, so it is small, and comparing the two is quick.
                copies[name] = copy.deepcopy(value)
        self._sent |= copies
        return changed

    def _batched(self, query: Callable[[Any], Any], prompts: list[Any]) -> list[Any]:
        """Asks all prompts in parallel. One that fails gets an error text, and the others go on."""
        if not isinstance(prompts, list):
            raise TypeError("llm_query_batched takes a list of prompts.")

        def answer(prompt: Any) -> Any:
            try:
                return query(prompt)
            except (dspy.LMError, RuntimeError, ValueError) as error:
                return f"[ERROR] {error}"

        return in_parallel(answer, prompts, self.batch_concurrency)


def in_parallel(function: Callable[[Any], Any], items: list[Any], most: int) -> list[Any]:
    """Maps a function over items in at most `most` threads, each of which sees the caller's DSPy settings."""
    with ContextPool(most) as pool:
        return list(pool.map(function, items))


def _is_same(one: Any, other: Any) -> bool:
    try:
        return type(one) is type(other) and (one == other) is True
    except ValueError:
        return False


def _ask_dspy(prompt: str) -> str:
    if dspy.settings.lm is None:
        raise RuntimeError("No model is set for llm_query. Call configure_planner_from_env() first.")
    first = dspy.settings.lm(prompt)[0]
    return str(first["text"] if isinstance(first, dict) else first)


def _call_tool(tools: Mapping[str, Callable[..., Any]], request: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"value": to_jsonable_python(tools[request["call"]](*request["args"], **request["named"]), fallback=str)}
    except Exception as error:  # noqa: BLE001  It is raised again in the code that made the call.
        return {"error": f"{type(error).__name__}: {error}"}


def _result(reply: dict[str, Any]) -> Any:
    if "final" in reply:
        return Submitted(reply["final"])
    if error := reply.get("error"):
        raise (SyntaxError if error["syntax"] else CodeExecutionError)(f"{reply['printed']}{error['text']}".rstrip())
    return reply.get("printed") or None
