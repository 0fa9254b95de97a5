"""Runs an ACP agent on a task, with the limits, checkpoints and gate on `submit` that ReAct has.

A step is one model reply with the tool calls that follow it. Every model call passes through our proxy, and while the
agent waits there, its files are saved, its limits are checked, and it is given what the user has said. The proxy and
the MCP server call in from threads of their own, so one lock guards the sandbox and the checkpoints.
"""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Generic, TypeVar

from fleet_rlm.domain.errors import FleetError, Interrupted, Outage, SandboxLostError
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.step import Reply
from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.threads import in_background
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.agent.react_adapter import Declined, Stopped, as_text
from fleet_rlm.runtime.model.protocol import Model, Prompt, TooLongError
from fleet_rlm.runtime.model.relay import RelayedCall
from fleet_rlm.runtime.prompts import agents as prompts
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.prompts.decisions import UNREAD
from fleet_rlm.runtime.session.gate import SandboxOutage, ToolGate
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import T, Task
from fleet_rlm.workers.acp import tool_server
from fleet_rlm.workers.acp.agents import Agent
from fleet_rlm.workers.acp.connection import AgentFault, Refusal
from fleet_rlm.workers.acp.history import History
from fleet_rlm.workers.acp.process import AgentProcess
from fleet_rlm.workers.acp.proxy import Proxy
from fleet_rlm.workers.acp.saved_sessions import SavedSession

R = TypeVar("R")
MAX_RESTARTS, MAX_REMINDERS = 3, 3
"""Each counts until the agent next uses a tool."""
SECONDS_TO_START, SECONDS_TO_CANCEL = 120.0, 20.0
SECONDS_FOR_A_TOOL = 45.0
"""Agents give up on an MCP call after a minute. The result of a slower one reaches them as a message."""


class Crashed(Stopped):
    """The agent has failed too often in a row. Its files are sound."""


class _Ended(BaseException):
    """Another thread has ended the session."""


class AcpSession(Generic[T]):
    def __init__(
        self,
        agent: Agent,
        task: Task[T],
        sandbox: SandboxSession,
        model: Model,
        checkpoints: Checkpoints,
        saved: SavedSession,
        report: Report,
    ) -> None:
        self._agent, self._sandbox, self._model, self._saved, self._report = agent, sandbox, model, saved, report
        self._gate = ToolGate(task, sandbox, checkpoints, report)
        self._tools = tool_server.tools_for(task, agent.own.tool_names)
        self._history = History(task, self._tools, sandbox, checkpoints, report)
        self._lock = threading.RLock()
        self._end: Future[T] = Future()
        """The task's result, or the error with which any thread has ended the session."""
        self._process: AgentProcess | None = None
        self._turn: Future[str] = Future()
        self._is_cancelling, self._is_closed, self._failed_to_start = False, False, False
        self._deadline, self._calls_in_flight = 0.0, 0
        self._restarts, self._refusal, self._refused_hosts = 0, "", set[str]()
        self.title = ""
        """The agent's name and version, as it tells them."""

    def run(self) -> T:
        """Return what the check made of the accepted `submit`. Raises `Stopped`, `FleetError` or a `Pause`."""
        try:
            with suppress(_Ended):
                while True:
                    self._run_process()
            return self._end.result()
        finally:
            self._finish(Interrupted())
            until = time.monotonic() + SECONDS_TO_CANCEL  # A call that is under way is paid for, so it should count.
            while self._calls_in_flight and time.monotonic() < until and not self._sandbox.stop.wait(0.05):
                pass
            with self._lock:
                self._is_closed = True

    def _run_process(self) -> None:
        """Start the agent and prompt it until it has to be started again."""
        process, is_started = self._start(), False
        try:
            self._deadline = time.monotonic() + min(SECONDS_TO_START, self._agent.own.timeout)
            opening = process.connection.open_session(process.sandbox.root, process.tools_command, self._saved.id)
            is_loaded, is_started = self._await(process, opening), True
            self._failed_to_start, is_first = False, not self.title
            self.title = process.connection.title or self._agent.name
            if is_first:
                self._report(Note(text=f"The worker is the agent {self.title}."))
            self._converse(process, self._history.first_prompt(is_loaded=is_loaded))
        except (AgentFault, Refusal) as fault:
            what = f"refused to start: {fault}" if isinstance(fault, Refusal) else str(fault)
            with self._locked():
                self._after_fault(process, f"{what.rstrip('.')}. {process.close(1)}".strip(), is_started=is_started)
        finally:
            self._process = None
            process.close()

    def _start(self) -> AgentProcess:
        own, serve_tools = self._agent.own, partial(tool_server.serve, self._tools, self._call_tool)
        api, hosts = (None, own.hosts) if own.sign_in else (self._agent.api, ())
        proxy = Proxy(api, hosts, self._relay, serve_tools, self._note_refused_host)

        def start(context: Any) -> AgentProcess:
            self._sandbox.copy.ignore(own.ignore)
            self._saved.put_into(context.sandbox)
            self._history.calls.forget_open()
            return AgentProcess(self._agent, context.sandbox, proxy, self._history.calls.on_update)

        with self._locked():
            try:
                while not isinstance(process := self._sandbox.run_tool("start", start), AgentProcess):
                    self._history.tell(notes.RESTARTED)
            except SandboxLostError as error:
                raise SandboxOutage(str(error)) from None
            except OSError as error:
                raise FleetError(f"The agent {self._agent.name} could not be set up in the sandbox: {error}") from None
            self._process = process
            return process

    def _after_fault(self, process: AgentProcess, what: str, *, is_started: bool) -> None:
        """Save the agent's work, so that it can be started again. Raises if that would not help."""
        name = self._agent.name
        if not self._is_in_use(process):  # One of our tools has replaced the sandbox, and its result says so.
            return
        if is_started:
            self._end_step(process)
            self._restarts = 1 if self._history.take_progress() else self._restarts + 1
            if self._restarts > MAX_RESTARTS:
                raise Crashed(f"The agent {name} failed {self._restarts} times in a row. The last time it {what}")
            self._history.tell(prompts.RESTARTED)
        elif self._failed_to_start:
            raise FleetError(f"The agent {name} {what} Check its installation, and `command` in your config.")
        else:
            self._failed_to_start = True
            self._saved.forget()  # It may be what the agent cannot start with.
        self._report(Note(text=f"The agent {name} is started again, since it {what}"))

    def _is_in_use(self, process: AgentProcess) -> bool:
        return process.sandbox is self._sandbox.copy.sandbox and not self._sandbox.is_released

    def _converse(self, process: AgentProcess, prompt: str) -> None:
        reminders = 0
        while True:
            with self._locked():
                self._is_cancelling, self._refusal, problem = False, "", ""
                self._made_progress()
                self._turn = process.connection.prompt(prompt)
            try:
                if self._await(process, self._turn) == "refusal":
                    raise Declined(notes.declined(f"{self._agent.name} ended its turn with a refusal"))
            except Refusal as refusal:
                problem = f" It said: {refusal}"
            with self._locked():
                if not self._is_in_use(process):
                    return
                self._end_step(process)
                self._history.calls.forget_open()
                self._history.read_news()
                if not (prompt := self._history.take_messages()):
                    reminders = 1 if self._history.take_progress() else reminders + 1
                    prompt = self._reminder(reminders, problem)

    def _reminder(self, number: int, problem: str) -> str:
        name = self._agent.name
        if number > MAX_REMINDERS:
            if self._refusal or (problem and self._agent.own.sign_in):
                raise Outage(self._refusal or f"The agent {name} cannot go on.{problem} Check its sign-in and quota.")
            raise Stopped(f"The agent {name} ended {number} turns in a row without a handoff.{problem}")
        self._report(Note(text=f"The agent ended its turn without a handoff, and is told to go on.{problem}"))
        return prompts.NO_HANDOFF

    def _await(self, process: AgentProcess, request: Future[R]) -> R:
        """Wait for the agent's answer, and watch it meanwhile."""
        while True:
            wait([request, self._end], 0.1, FIRST_COMPLETED)  # type: ignore[arg-type]
            with self._locked():
                if request.done():
                    return request.result()
                if not process.port.is_open:
                    raise AgentFault("lost its connection to the proxy")
                if time.monotonic() > self._deadline and not self._calls_in_flight:
                    raise AgentFault("hung" if request is self._turn else "did not start in time")
                if self._agent.own.sign_in and self._history.calls.finished and self._history.calls.is_idle:
                    self._history.begin_step(Reply())  # We do not see its model calls, so its tools mark the steps.
                    self._made_progress()
                    self._may_go_on(process)

    def _made_progress(self) -> None:
        if self._process and not self._is_cancelling:
            self._deadline = time.monotonic() + self._agent.own.timeout
            self._process.connection.reset_output_count()

    def _end_step(self, process: AgentProcess) -> None:
        if self._history.has_open_step:
            self._saved.take(process.sandbox, process.connection.session)
            self._saved.store(len(self._history.steps) + 1)
            self._history.end_step()

    def _may_go_on(self, process: AgentProcess) -> bool:
        """End the step. If there is something to tell the agent, end its turn too, since only a prompt can tell it."""
        if self._history.has_open_step:
            self._history.calls.await_reports()
        self._end_step(process)
        self._history.stop_if_spent(self._calls_in_flight)
        self._history.read_news()
        if self._history.has_messages and not self._is_cancelling:
            self._is_cancelling, self._deadline = True, time.monotonic() + SECONDS_TO_CANCEL
            process.connection.cancel()
        return not self._is_cancelling

    def _relay(self, call: RelayedCall) -> None:
        """Make a model call for the agent. One without tools, as for a title or a summary, is no step."""
        with self._ending_on_error():
            with self._locked():
                process, turn = self._process, self._turn
                if not (process and self._is_in_use(process)):
                    return
                if not call.has_tools:
                    self._history.count_side_call()
                may_go_on = not call.has_tools or self._may_go_on(process)
                self._calls_in_flight += may_go_on
            if may_go_on:
                self._complete(call)
                return
            # An agent that has seen the cancellation keeps no error in its history.
            wait([turn], SECONDS_TO_CANCEL / 2)
        call.response = None

    def _complete(self, call: RelayedCall) -> None:
        try:
            reply = self._model.complete(Prompt("", "", (), (), relayed=call))
            with self._lock:
                if not self._is_closed:
                    self._history.add_reply(reply, is_step=call.has_tools and not self._end.done())
        except TooLongError as error:  # The agent gets the provider's own answer, and may shorten its history.
            self._refusal = str(error) if call.has_tools else self._refusal
        finally:
            with self._lock:
                self._made_progress()
                self._calls_in_flight -= 1

    def _call_tool(self, name: str, args: dict[str, Any]) -> str:
        """Run one of our tools for the agent, and return its result, or word that the result will follow."""
        answer: Future[str] = Future()
        in_background(lambda: self._run_tool(name, args, answer))
        if not wait([answer], SECONDS_FOR_A_TOOL).done:
            with suppress(InvalidStateError):
                answer.set_result(prompts.RESULT_FOLLOWS)
        return answer.result()

    def _run_tool(self, name: str, args: dict[str, Any], answer: Future[str]) -> None:
        text, history = prompts.ENDED, self._history
        with self._ending_on_error(), self._locked():
            if not (process := self._process):
                raise _Ended
            tool = self._tools[name]
            refusal = self._too_early_for(tool.name or name)
            self._saved.take(process.sandbox, process.connection.session)  # The tool may replace the sandbox.
            history.log_commands()
            call = history.calls.begin(tool.name or name, args)
            text = refusal or as_text(self._gate.call(call.name, partial(tool.invoke, args)))
            history.calls.end(call, text, is_reported=not self._gate.accepted)
            if self._gate.accepted:
                history.end_step(is_last=True)
                self._end.set_result(self._gate.accepted[0])
                raise _Ended
            self._made_progress()
            with suppress(InvalidStateError):
                if self._is_in_use(process):
                    answer.set_result(text)
                    return
            history.tell(prompts.late_result(name, text))
        with suppress(InvalidStateError):
            answer.set_result(prompts.ENDED)

    def _too_early_for(self, tool: str) -> str:
        """Return why a tool cannot run yet, if it cannot."""
        if tool == "submit" and self._history.has_untold_news:
            return UNREAD
        if tool in tool_server.READ_THE_FILES and not self._history.calls.await_others(self._sandbox.stop):
            return prompts.OTHERS_RUN
        return ""

    def _note_refused_host(self, host: str) -> None:
        if host not in self._refused_hosts and len(self._refused_hosts) < 20 and not self._end.done():
            self._refused_hosts.add(host)
            self._report(Note(text=f"The sandbox may not connect to {one_line(host, 200)}, which is not in `hosts`."))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            if self._end.done():
                raise _Ended
            if self._sandbox.stop.is_set():
                raise Interrupted
            yield

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        """End the session with any error, which `run` then raises."""
        try:
            yield
        except _Ended:
            pass
        except BaseException as error:  # noqa: BLE001
            self._finish(error)

    def _finish(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self._end.set_exception(error)
