"""`ask`: a question over the user's files, outside any mission."""

import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.answer import Answer
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Outage
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.sandbox import Environment, Mounts, WaitContext
from fleet_rlm.domain.text import count, encodable, flag
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.formats import documents
from fleet_rlm.runtime.model import budget, resolve
from fleet_rlm.runtime.rlm.reader import Corpus, Reader
from fleet_rlm.workspace import staging


class _Texts:
    """The user's files as text in a folder, one at a time, so that memory does not grow with their number."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder, self.sizes, self.warnings = folder, dict[str, int](), list[str]()
        self._metadata: dict[str, documents.Document] = {}

    def add(self, name: str, file: Path, *, was_named: bool) -> None:
        """Convert one file. One that cannot be read is an error if the user named it, and is otherwise left out."""
        try:
            with file.open("rb") as stream:
                start = stream.read(8000)
                kind = documents.kind_of(name, start)
                if kind == "text":
                    documents.check_text(start, name)
                documents.check_size(name, kind, file.stat().st_size)
                stream.seek(0)
                document = documents.read_document(stream.read(), name)
        except (documents.UnreadableError, OSError) as error:
            if was_named:
                raise FleetError(str(error)) from None
            if not isinstance(error, documents.BinaryError):
                self.warnings.append(str(error))
            return
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(document.text)
        self.sizes[name], self._metadata[name] = len(document.text), replace(document, text=b"")
        self.warnings += filter(None, [document.warning])

    def document(self, name: str) -> documents.Document:
        return replace(self._metadata[name], text=(self.folder / name).read_bytes())


def ask(
    app: AppContext, question: str, paths: Sequence[Path], limits: Limits, report: Report, stop: threading.Event
) -> Answer:
    files = staging.gather(paths)
    model = resolve.budgeted(app.settings, app.rate_limiter, limits, stop, report)
    with app.work_folder() as folder:
        sandboxes, texts = app.sandboxes(folder, app.settings.sandbox), _Texts(folder / "context")
        for name, file in files.items():
            texts.add(encodable(name), file, was_named="/" not in name)
        if not any(texts.sizes.values()):
            raise FleetError(" ".join(["There is no text in what you named.", *texts.warnings[:5]]))
        megabytes = sum(texts.sizes.values()) / 1e6
        report(Note(text=f"Reading {count(len(texts.sizes), 'file')}, {megabytes:,.2f} MB of text."))

        def read() -> Answer:
            wait_context = WaitContext(stop, lambda text: report(Note(text=text)))
            opened = sandboxes.open(app.source(folder), Environment(), Mounts(context=texts.folder), wait_context)
            with closing(opened) as sandbox:
                corpus = Corpus(
                    {name: f"{sandbox.context}/{name}" for name in texts.sizes}, texts.sizes, texts.document
                )
                reader = Reader(sandbox, corpus, model.complete, app.settings.batch_concurrency, stop, report)
                return reader.answer(question, limits.max_steps)

        try:
            answer = interruptibly(read, stop)
        except BudgetSpent:
            flags = " and ".join(map(flag, budget.reached(limits, model.budget.totals))) or "--max-tokens"
            raise FleetError(
                f"The budget was spent before there was an answer. Ask again with a higher {flags}."
            ) from None
        except (Outage, Interrupted) as error:
            raise FleetError(str(error)) from None
    return answer.replace(warnings=tuple(encodable(texts.warnings)), usage=model.budget.usage)
