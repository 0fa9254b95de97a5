"""DSPy's `CodeInterpreter` over the `Sandbox` protocol, so that one implementation serves every back end."""

import contextvars
import copy
import json
import keyword
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import dspy
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput
from dspy.primitives.sandbox_bundle import SandboxBundleError
from pydantic_core import to_jsonable_python

from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.domain.text import encodable
from fleet_rlm.runtime.prompts import long_context
from fleet_rlm.runtime.rlm.channel import Channel, DiedError

_SMALL = 50_000


class Submitted(FinalOutput):
    """What the code gave to `SUBMIT`: `result.name`, or all of it as the dict `result.output`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["output"][name]
        except KeyError:
            raise AttributeError(f"SUBMIT was given no {name!r}") from None


class SandboxInterpreter:
    """Python with lasting state in a sandbox that it only borrows."""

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
        """So that RLM does not offer the model sub-agents that it could not import."""
        raise SandboxBundleError("DSPy is not installed in the sandbox; llm_query works")

    def start(self) -> None:
        with self._lock:
            if self._channel is None:
                self._channel, self._sent = Channel(self._sandbox(), self._stop), {}
                if self._setup:
                    self._execute(self._channel, *self._setup)

    def shutdown(self) -> None:
        self._end()

    def execute(self, code: str, variables: Mapping[str, Any] | None = None) -> Any:
        """What the code printed, None if nothing, or a `Submitted`. A variable that has not changed is sent once."""
        with self._lock:
            try:
                self.start()
                assert self._channel
                return self._execute(self._channel, code, variables or {})
            except DiedError as error:
                self._end()
                raise CodeExecutionError(f"{error} {long_context.STATE_LOST}") from None
            except SandboxLostError as error:
                raise CodeInterpreterError(str(error)) from error
            except (CodeExecutionError, SyntaxError, ValueError):
                raise
            except BaseException:
                self._end()  # It is in the middle of a call that will get no answer.
                raise

    def _end(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def _execute(self, channel: Channel, code: str, variables: Mapping[str, Any]) -> Any:
        tools: dict[str, Callable[..., Any]] = {"llm_query": _ask_dspy, **self.tools}
        tools["llm_query_batched"] = lambda prompts: self._batched(tools["llm_query"], prompts)
        fields = [field["name"] for field in self.output_fields or ()]
        message = {"code": code, "tools": list(tools), "fields": fields, **self._send(channel, variables)}
        left = self.timeout
        while True:
            reply, seconds = channel.ask(message, left)
            left -= seconds
            if reply is None:
                if "error" not in (reply := channel.interrupt() or {}):
                    raise DiedError(f"The code ran for over {self.timeout:g} s, and was killed.")
                raise CodeExecutionError(
                    f"{reply['printed']}The code ran for over {self.timeout:g} s, and was stopped."
                )
            if "call" not in reply:
                return _result(encodable(reply))
            message = _call(tools, encodable(reply))

    def _send(self, channel: Channel, variables: Mapping[str, Any]) -> dict[str, Any]:
        if bad := [name for name in variables if not name.isidentifier() or keyword.iskeyword(name)]:
            raise ValueError(f"{bad[0]!r} cannot name a variable.")
        small, sent, copies = {}, {}, {}
        for name, value in variables.items():
            if name in self._sent and _is_same(self._sent[name], value):
                continue
            text = value if isinstance(value, str) else json.dumps(value, default=to_jsonable_python)
            if len(text) < _SMALL:
                small[name] = value if isinstance(value, str) else json.loads(text)
                self._sent.pop(name, None)
            else:
                # The copy shares its strings with the value, so it is small, and comparing the two is quick.
                sent[name], copies[name] = (channel.put(name, text), isinstance(value, str)), copy.deepcopy(value)
        self._sent |= copies
        return {"variables": list(variables), "small": small, "sent": sent}

    def _batched(self, query: Callable[[Any], Any], prompts: list[Any]) -> list[Any]:
        """One that fails costs the others nothing."""
        if not isinstance(prompts, list):
            raise TypeError("llm_query_batched takes a list of prompts.")

        def one(prompt: Any) -> Any:
            try:
                return query(prompt)
            except (dspy.LMError, RuntimeError, ValueError) as error:
                return f"[ERROR] {error}"

        return in_parallel(one, prompts, self.batch_concurrency)


def in_parallel(function: Callable[[Any], Any], items: list[Any], most: int) -> list[Any]:
    pool = ThreadPoolExecutor(most)
    try:
        futures = [pool.submit(contextvars.copy_context().run, function, item) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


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


def _call(tools: Mapping[str, Callable[..., Any]], request: dict[str, Any]) -> dict[str, Any]:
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
