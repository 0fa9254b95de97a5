"""Answers a question from files in a sandbox with `dspy.RLM`, and checks what it quotes."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dspy
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError
from pydantic import TypeAdapter, ValidationError

from fleet_rlm.domain.answer import Answer, Citation, Quotation, merge_findings
from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.events import Report
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.domain.step import Reply
from fleet_rlm.formats.documents import Document
from fleet_rlm.runtime.model import dspy_internals, tool_schema
from fleet_rlm.runtime.model.protocol import Prompt, TooLongError
from fleet_rlm.runtime.prompts import long_context
from fleet_rlm.runtime.rlm.adapter import NoAnswerError, RlmAdapter
from fleet_rlm.runtime.rlm.channel import GUEST
from fleet_rlm.runtime.rlm.interpreter import SandboxInterpreter, Submitted, in_parallel
from fleet_rlm.runtime.rlm.signatures import AnalyzeChunk, AnswerFromFiles

MAX_SUB_CALLS, MAX_SEND_BACKS, MAX_CITATIONS, MAX_QUESTION = 200, 2, 50, 10_000
STEP_SECONDS = 300


@dataclass(frozen=True)
class Corpus:
    """The files that a question is about, by the names that the model uses."""

    paths: Mapping[str, str]
    """Where their text is in the sandbox."""
    sizes: Mapping[str, int]
    document: Callable[[str], Document]

    def cite(self, quotations: Sequence[Quotation]) -> list[Citation]:
        """Look for each quotation in its file, and return where it was found."""
        places: dict[Quotation, dict[str, int | None]] = {quotation: {} for quotation in quotations}
        for path in self.paths.keys() & {quotation.path for quotation in quotations}:
            document = self.document(path)
            for quotation in (quotation for quotation in quotations if quotation.path == path):
                places[quotation] = {document.unit: document.find(quotation.quote, quotation.line)}
        return [
            Citation(path=quotation.path, quote=quotation.quote, verified=any(place.values()), **place)
            for quotation, place in places.items()
        ]


class _CitingInterpreter(SandboxInterpreter):
    """Sends an answer back while its quotations are not in their files."""

    def __init__(self, sandbox: Sandbox, corpus: Corpus, concurrency: int, stop: threading.Event) -> None:
        setup = (GUEST / "corpus.py").read_text(), {"_paths": corpus.paths}
        super().__init__(lambda: sandbox, STEP_SECONDS, concurrency, stop, setup)
        self._corpus, self._sent_back = corpus, 0

    def execute(self, code: str, variables: Mapping[str, Any] | None = None) -> Any:
        result = super().execute(dspy_internals.restore_fences(code), variables)
        if isinstance(result, Submitted) and self._sent_back < MAX_SEND_BACKS:
            try:
                quotations = TypeAdapter(list[Quotation]).validate_python(result.output.get("citations"))
            except ValidationError:
                return result  # RLM says what is wrong with it.
            citations = self._corpus.cite(quotations[:MAX_CITATIONS])
            if wrong := [(citation.path, citation.quote) for citation in citations if not citation.verified]:
                self._sent_back += 1
                raise CodeExecutionError(long_context.not_found(wrong))
        return result


@dataclass
class Reader:
    sandbox: Sandbox
    corpus: Corpus
    complete: Callable[[Prompt], Reply]
    """Calls the model within the caller's budget, and raises a `BaseException` once that is spent."""
    batch_concurrency: int
    stop: threading.Event
    report: Report = lambda _: None
    _calls: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def answer(self, question: str, max_steps: int) -> Answer:
        """Answer a question about the corpus. Raises `NoAnswerError` or `SandboxLostError`."""
        if not question.strip() or len(question.encode(errors="replace")) > MAX_QUESTION:
            raise NoAnswerError(f"A question must have 1 to {MAX_QUESTION:,} bytes. Put long text in a file.")
        interpreter = _CitingInterpreter(self.sandbox, self.corpus, self.batch_concurrency, self.stop)
        interpreter.tools["analyze"] = self._analyze
        plain_function: Any = self._query  # RLM takes one for an LM.
        rlm = dspy.RLM(
            AnswerFromFiles, max_steps, MAX_SUB_CALLS, sub_lm=plain_function, interpreter_factory=lambda: interpreter
        )
        action: Any = rlm.generate_action.signature
        rlm.generate_action.signature = action.with_instructions(long_context.adapt_instructions(action.instructions))
        adapter = RlmAdapter(self.complete, question, max_steps, self.report)
        try:
            self._start(interpreter)
            with dspy_internals.driven_by(adapter), dspy_internals.muted("dspy.predict.rlm"):
                result = rlm(files=dict(self.corpus.sizes))
        except CodeInterpreterError as error:
            raise SandboxLostError(str(error)) from None
        return Answer(answer=result.answer, citations=tuple(self.corpus.cite(result.citations[:MAX_CITATIONS])))

    @staticmethod
    def _start(interpreter: SandboxInterpreter) -> None:
        """Check, before any model call, that code runs. An answer can only come from code that calls `SUBMIT`."""
        try:
            interpreter.execute("pass")
        except (CodeExecutionError, SyntaxError) as error:
            said = str(error).removesuffix(long_context.STATE_LOST)
            raise NoAnswerError(f"No code runs in the sandbox, which needs Python 3.8 or later: {said}") from None

    def _query(self, prompt: str) -> list[str]:
        return [self._sub_call(Prompt(long_context.SUB_SYSTEM, prompt, (), ())).text]

    def _sub_call(self, prompt: Prompt) -> Reply:
        if len(prompt.opening.encode()) > long_context.MAX_SUB_PROMPT:
            raise ValueError(long_context.TOO_LONG)
        with self._lock:
            if self._calls >= MAX_SUB_CALLS:
                raise ValueError(f"All {MAX_SUB_CALLS} sub-calls are used.")
            self._calls += 1
        try:
            reply = self.complete(prompt)
        except TooLongError as error:
            raise ValueError(str(error)) from None
        if reply.fault == "refused":
            raise ValueError(f"The model declined to answer: {reply.text}")
        return reply

    def _analyze(self, query: str, chunks: dict[str, str]) -> dict[str, list[Any]]:
        if not isinstance(chunks, dict) or len(chunks) > MAX_SUB_CALLS - self._calls:
            raise ValueError(
                f"`chunks` must be a dict of at most {MAX_SUB_CALLS - self._calls} texts. Narrow it with grep."
            )
        arguments = tool_schema.arguments_model("submit", tool_schema.output_fields(AnalyzeChunk))
        submit, failed = tool_schema.function_tool("submit", tool_schema.SUBMIT_DESCRIPTION, arguments), []

        def analyze_chunk(chunk_id: str) -> dict[str, Any]:
            text = long_context.chunk(chunk_id, query, chunks[chunk_id])
            try:
                reply = self._sub_call(Prompt(long_context.ANALYZE, text, (), (submit,)))
                found = arguments.model_validate(reply.calls[0].args if reply.calls else None)
            except ValueError as error:
                failed.append(f"{chunk_id}: {str(error)[:100]}")
                return {}
            return {"chunk_id": chunk_id, **dict(found)}

        findings = merge_findings(in_parallel(analyze_chunk, list(chunks), self.batch_concurrency))
        return findings | {"not_read": failed} if failed else findings
