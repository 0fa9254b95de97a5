"""`refactor init`. The stage is built beside its place and then renamed, so a failure leaves no half of a project."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from pydantic import ValidationError

from fleet_rlm.analysis.code import Code
from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.events import Checking, Note, Report
from fleet_rlm.domain.refactoring import Analysis, Config, History, Launch, Origin, Paper, ProjectFile, RefactorPlan
from fleet_rlm.domain.text import count
from fleet_rlm.integrations import folders
from fleet_rlm.refactor import checkout, survey
from fleet_rlm.refactor.context import ProjectContext
from fleet_rlm.refactor.project import Project, save
from fleet_rlm.workspace import staging


@dataclass(frozen=True)
class InitOptions:
    repo: str
    ref: str
    entries: Sequence[str]
    train_entries: Sequence[str]
    vouched: Sequence[str]
    metrics: Mapping[str, float]
    config: Config


def create(app: AppContext, project: Project, options: InitOptions, stop: Event, report: Report) -> None:
    if project.stage.exists():
        raise ConflictError(
            f"{project.root} is a project already. Run it with `fleet-rlm refactor run`, or name a new one."
        )
    file = project.project_file() if (project.root / "project.json").exists() else ProjectFile(name=project.root.name)
    repository, commit, remote = app.locate(options.repo, options.ref)
    repository.identity()
    staging.gather([Path(path) for path in options.config.context])
    if not remote and (paths := repository.uncommitted()):
        report(Note(text=f"The project does not get your uncommitted changes to {count(len(paths), 'path')}."))
    new = [path for path in (project.stage.parent, project.root) if not path.exists()]
    with app.work_folder() as folder:
        context = ProjectContext(app, folder, repository, repository.root, commit, options.config, stop, report)
        analysis = _analysis(context.code_at(commit), options, repository.root)
        draft = project.stage.with_name(".refactor")
        try:
            folders.remove(draft)
            checkout.create(draft / "code", context.code_mirror, commit)
            _write(context, draft, options, analysis, Origin(path=str(repository.root), commit=commit))
            project.write(file.replace(stages=file.stages | {"refactor": file.stages.get("refactor", {})}))
            draft.rename(project.stage)
        except BaseException:
            for made in (draft, *new):
                folders.remove(made)
            raise


def _analysis(code: Code, options: InitOptions, root: Path) -> Analysis:
    def checked(entry: str) -> str:
        path = posixpath.normpath(entry)
        for name in (path, os.path.relpath(os.path.realpath(entry), root)):
            if name in code.files and (name in code.modules or code.facts[name].is_parsed):
                return name
        raise FleetError(f"{entry} is no committed Python file of {root}. Give its path from there.")

    if not options.entries:
        raise FleetError("Give at least one --entry: a Python file that your users or your benchmark start.")
    if not code.modules:
        raise FleetError(f"{root} has no committed .py file, so there is nothing to refactor.")
    config, size = options.config, survey.size(code)
    training = [*map(checked, options.train_entries), *survey.named_in(code, config.train)]
    if bool(config.train) != bool(training):
        raise FleetError(
            "Phase 2 needs both: --train with the command, and --train-entry with the file that it starts."
        )
    if config.train and "{steps}" not in config.train:
        raise FleetError("--train needs {steps} where the number of steps goes, as in: python train.py --steps {steps}")
    entries = [*map(checked, options.entries), *survey.named_in(code, config.benchmark, config.mini, config.smoke)]
    return Analysis(
        entry_points=tuple(dict.fromkeys(entries)),
        train_entry_points=tuple(dict.fromkeys(training)),
        vouched=tuple(map(checked, options.vouched)),
        total_files=size.files,
        total_lines=size.lines,
    )


def _write(context: ProjectContext, stage: Path, options: InitOptions, analysis: Analysis, origin: Origin) -> None:
    """Writes the stage's files. Without given metrics, it first measures the targets on the original code."""
    config, code = options.config, context.code_at(origin.commit)
    if options.metrics:
        try:
            paper = Paper(benchmarks=dict(options.metrics))
        except ValidationError as error:
            raise FleetError(f"A target is wrong: {explain(error)}. Give --metric NAME=NUMBER.") from None
    else:
        context.report(Checking(what="the benchmark on the original", command=config.benchmark))
        launch = Launch(commit=origin.commit, command=config.benchmark, probe="imports")
        done, known = context.execute(launch, stage / "baselines/init"), code.reach(analysis.entry_points, surely=True)
        paper = _measured(done)
        analysis = analysis.replace(loaded=tuple(path for path in done.loaded if path not in known))
    if loose := [name for name, target in paper.benchmarks.items() if abs(target) / 20 < config.tolerance.absolute]:
        wide = f"The absolute tolerance, {config.tolerance.absolute:g}, is over 5% of {', '.join(loose[:5])}."
        context.note(f"{wide} Lower it in config.json, or a real regression will pass.")
    modules, analysis = survey.modules(code, analysis), survey.analysed(code, analysis)
    phases = {"1": "active", "2": "pending"}
    plan = RefactorPlan(repo=origin, paper=paper, analysis=analysis, phases=phases, modules=modules)
    for name, record in (("plan", plan), ("config", config), ("history", History())):
        save(record, stage / f"{name}.json")


def _measured(done: Launch) -> Paper:
    if done.problem:
        raise FleetError(
            f"The benchmark fails on the original code. {done.problem}\n"
            "It sees only committed files; give data with --context."
        )
    if not done.metrics:
        raise FleetError(
            'The last line that the benchmark prints must be a JSON object of numbers, such as {"accuracy": 91.2}.'
        )
    if bad := [name for name, value in done.metrics.items() if value is None]:
        raise FleetError(f"On the original code, {bad[0]} is no finite number. Mend the benchmark, or give --metric.")
    return Paper(benchmarks=done.metrics, source="measured", seconds=done.seconds)
