"""`Fleet.refactor`: makes refactoring projects, runs their rounds, and reports on them."""

import os
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Pause, Unanswered
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.mission import AskerOf
from fleet_rlm.domain.refactoring import Choice, Config, ProjectState, Run, Size
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.integrations import folders
from fleet_rlm.orchestrator.start import request
from fleet_rlm.orchestrator.start.request import AnyPath
from fleet_rlm.refactor import audit, choosing, init
from fleet_rlm.refactor.answers import Answers, Decision
from fleet_rlm.refactor.context import opened as open_context
from fleet_rlm.refactor.project import Project, recent, remember
from fleet_rlm.refactor.rounds import EditOptions, Round
from fleet_rlm.runtime.model.protocol import Model


class Projects:
    def __init__(self, app: AppContext) -> None:
        self._app = app

    def init(
        self,
        project: AnyPath,
        *,
        repo: AnyPath = ".",
        ref: str = "HEAD",
        entries: Sequence[str],
        train_entries: Sequence[str] = (),
        vouched: Sequence[str] = (),
        metrics: Mapping[str, float] | None = None,
        context_paths: Sequence[AnyPath] = (),
        on_progress: Report = lambda _: None,
        **config: Any,
    ) -> ProjectState:
        """Makes a project. `config` has the fields of config.json, of which `benchmark` is needed."""
        if unknown := config.keys() - Config.model_fields.keys():
            raise FleetError(f"config.json has no field {min(unknown)}. See docs/refactoring.md.")
        try:
            context = tuple(map(str, request.absolute(context_paths)))
            given = {key: value for key, value in config.items() if value is not None}
            settings = Config(**{"context": context} | given)
        except ValidationError as error:
            raise FleetError(f"{explain(error)}. Correct that option.") from None
        made, stop = Project(request.absolute([project])[0]), threading.Event()
        options = init.InitOptions(os.fspath(repo), ref, entries, train_entries, vouched, metrics or {}, settings)
        interruptibly(lambda: init.create(self._app, made, options, stop, on_progress), stop)
        remember(self._app.home, made)
        return self.status(made.root)

    def recent(self) -> list[Path]:
        return [project.root for project in recent(self._app.home)]

    def run(
        self,
        project: AnyPath,
        *,
        yes: bool = False,
        targets: Sequence[str] = (),
        allow: Sequence[str] = (),
        decide: Decision | None = None,
        train_steps: int | None = None,
        promote: Sequence[str] = (),
        full: bool = False,
        max_steps: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        on_choice: AskerOf[Choice] | None = None,
        on_progress: Report = lambda _: None,
    ) -> ProjectState:
        """Runs or finishes one round. `on_choice` gets a question, and a function that says whether to keep waiting."""
        limits = self._app.settings.limits(max_steps=max_steps, max_tokens=max_tokens, max_cost=max_cost)
        if train_steps is not None and train_steps < 1:
            raise FleetError("--train-steps must be at least 1.")
        opened, stop, app = Project.at(project), threading.Event(), self._app
        answers = Answers(yes, on_choice, targets, allow, decide, train_steps, promote, full, stop)

        def model() -> Model:
            from fleet_rlm.runtime.model import resolve  # It loads DSPy.

            return resolve.budgeted(app.settings, app.rate_limiter, limits, stop, on_progress)

        def work() -> dict[str, Any]:
            with opened.locked(), open_context(app, opened, stop, on_progress) as context:
                opened.project_file(), opened.history()  # A broken file is reported before any work.
                remember(app.home, opened)
                if run := Round(opened, context, answers, EditOptions(model, limits.max_steps)).run():
                    return {"status": "failed" if run.error else "passed"}
                for stage in choosing.promote(opened, answers):
                    on_progress(Note(text=f"The stage {stage} now uses {opened.code}."))
                return {"status": "done", "run": None}

        try:
            result = interruptibly(work, stop)
        except Unanswered as unanswered:
            result = {"status": "waiting", "question": unanswered.question}
        except Interrupted:
            raise KeyboardInterrupt from None
        except BudgetSpent:
            raise FleetError("The budget was spent, and the edit starts anew with the next run.") from None
        except Pause as pause:
            raise FleetError(str(pause)) from None
        return self.status(opened.root).replace(**result)

    def status(self, project: AnyPath) -> ProjectState:
        opened = Project.at(project)
        plan, runs = opened.plan(), opened.runs()
        original = Size(files=plan.analysis.total_files, lines=plan.analysis.total_lines)
        sizes = [run.steps.finalize for run in runs if run.steps.finalize]
        modules: dict[str, dict[str, int]] = {}
        counts = Counter((module.classification, module.status) for module in plan.modules.values())
        for (kind, status), number in sorted(counts.items()):
            modules.setdefault(kind, {})[status] = number
        return ProjectState(
            project=str(opened.root),
            status="waiting" if len(sizes) < len(runs) else "done" if plan.phases.get("2") == "completed" else "ready",
            original=original,
            current=sizes[-1] if sizes else original,
            phase=choosing.phase_of(plan),
            rounds=len(sizes),
            modules=modules,
            targets=plan.paper.benchmarks,
            run=runs[-1] if runs else None,
        )

    def rounds(self, project: AnyPath) -> list[Run]:
        """Returns each round's `run.json`, oldest first."""
        return Project.at(project).runs()

    def report(self, project: AnyPath) -> Path:
        """Writes the audit, as one HTML file."""
        opened = Project.at(project)
        page = audit.page(opened.root.name, opened.plan(), opened.runs(), self.status(opened.root))
        folders.replace(path := opened.stage / "report.html", page.encode(errors="replace"))
        return path
