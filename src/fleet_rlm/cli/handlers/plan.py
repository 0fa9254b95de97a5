"""Runs `plan`, and the planning before `run --goal`."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from rich.console import Console
from rich.text import Text

from fleet_rlm.cli.display import bell, questions
from fleet_rlm.cli.display.terminal import (
    console,
    plain,
    print_error,
    print_hanging,
    print_json,
    print_lines,
    usage_text,
)
from fleet_rlm.cli.display.timeline import step_printer
from fleet_rlm.cli.flags import lending_arguments, typed_arguments
from fleet_rlm.domain.errors import ConflictError, FleetError, NotFoundError
from fleet_rlm.domain.feature import Assertion, Feature, dependencies
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.plan import Draft
from fleet_rlm.domain.text import count, one_line, without_credentials
from fleet_rlm.fleet import Fleet
from fleet_rlm.formats.model import Plan
from fleet_rlm.orchestrator.start import request

_SHARED_WITH_RUN = ("repo", "ref", "context_paths", "max_steps", "max_tokens", "max_cost")
_PLANNERS_OWN = ("goal", "features", "folder", "max_steps", "max_tokens", "max_cost")
"""The options of `plan` that say nothing of the mission."""
_APPROVAL = (
    "Type yes to run it, with any edits that you have made to those files, or tell the planner what to change.\n"
    "Enter alone leaves it for later."
)


def names_a_file(goal: str) -> bool:
    """Whether a goal is a file's name. A mistyped name counts, or it would be planned at the user's cost."""
    return os.path.exists(goal) or bool(re.fullmatch(r"\S+\.(?:md|markdown|txt|json|ya?ml)", goal))  # noqa: PTH110


def plan(options: dict[str, Any], settings: dict[str, Any], as_json: bool) -> NoReturn:
    draft = _make_draft(options, settings, console(stderr=as_json))
    for_run = {name: value for name, value in (options | settings).items() if name not in _PLANNERS_OWN}
    _exit_with_hint(draft, for_run, as_json, 1 if draft.problems else 0)


def plan_and_confirm(goal: str, yes: bool, options: dict[str, Any], settings: dict[str, Any], as_json: bool) -> Path:
    """Plan a goal, and return the folder once the user approves. It is read later, so their edits count."""
    if options["id"] is not None:
        with suppress(NotFoundError):
            raise ConflictError(f"The id {Fleet().mission(options['id']).id} is in use. Choose another --id.")
    out, shared = console(stderr=True), {name: options[name] for name in _SHARED_WITH_RUN}
    draft = _make_draft({"goal": goal} | shared, settings, out)
    if yes and not draft.problems:
        return draft.folder
    while not yes and questions.can_ask():
        bell.ring(out)
        answer = (questions.read(out, lambda: True, _APPROVAL) or "").strip()
        if answer.lower().rstrip(".!") in ("", "n", "no"):
            break
        try:
            if answer.lower().rstrip(".!") in ("y", "yes"):
                dependencies(request.plan_of(draft.folder, None).features)
                return draft.folder
            if answer.isascii() and len(answer.split()) == 1:  # A mistyped yes would be planned at the user's cost.
                continue
            draft = _make_draft({"goal": answer, "features": draft.folder} | shared, settings, out)
        except FleetError as error:
            print_error(error, as_json=False)
            print_lines(f"The plan is still in {draft.folder}.", stderr=True)
    return _exit_with_hint(draft, options | settings, as_json, 3)


def _make_draft(options: dict[str, Any], settings: dict[str, Any], out: Console) -> Draft:
    def ask(question: Question, is_open: Callable[[], bool]) -> str | None:
        bell.ring(errors)
        return questions.ask(errors, question, is_open, hint="Enter alone lets it choose.")

    errors = console(stderr=True)
    fleet = Fleet(on_question=ask if questions.can_ask() else None, **settings)
    earlier = request.plan_of(options["features"], None) if options["goal"] and options.get("features") else None
    draft = fleet.plan(**options, on_progress=step_printer("yellow"))
    _print_features(out, draft)
    if earlier:
        out.print(plain(f"\n{_changes(earlier, draft)}", "bold"))
    for problem in draft.problems:
        errors.print(plain(f"Problem: {problem}", "red"))
    sizes = f"{count(len(draft.features), 'feature')} and {count(len(draft.contract), 'assertion')}"
    out.print(plain(f"\n{sizes} are in {draft.folder}. Planning used {usage_text(draft.usage)}."), soft_wrap=True)
    try:
        out.print(plain(fleet.estimate(draft.features).text))
    except FleetError as error:  # The plan is paid for, so the command that runs it is still printed.
        errors.print(plain(f"There is no estimate of the cost. {error}", "yellow"))
    return draft


def _changes(earlier: Plan, draft: Draft) -> str:
    """Say what a revision did, so that a change that nobody asked for is seen."""

    def parts(features: Sequence[Feature], contract: Sequence[Assertion], brief: str) -> dict[str, object]:
        specs = {feature.id: feature.replace(status=None) for feature in features if not feature.closed_as}
        return {**specs, **{assertion.id: assertion for assertion in contract}, "mission.md": brief.strip()}

    old = parts(earlier.features, earlier.contract, earlier.brief)
    new = parts(draft.features, draft.contract, draft.mission)
    found = {
        "Added": [name for name in new if name not in old],
        "Changed": [name for name in new if name in old and new[name] != old[name]],
        "Removed": [name for name in old if name not in new],
    }
    return " ".join(f"{verb}: {', '.join(names)}." for verb, names in found.items() if names) or "Nothing has changed."


def _print_features(out: Console, draft: Draft) -> None:
    milestone = None
    for feature in (feature for feature in draft.features if not feature.closed_as):
        if feature.milestone != milestone:
            out.print(plain(f"\n{(milestone := feature.milestone) or ''}", "bold cyan"))
        after = f"  after {', '.join(feature.depends_on)}" if feature.depends_on else ""
        lines = [plain(feature.id, "bold") + plain(after, "not bold dim"), plain(one_line(feature.description, 400))]
        if feature.may_change_tests:
            lines.append(plain(f"may change the tests in {', '.join(feature.may_change_tests)}", "yellow"))
        lines += [plain(f"$ {one_line(command, 300)}", "dim") for command in feature.acceptance]
        print_hanging(out, Text("  · "), Text("\n").join(lines))


def _exit_with_hint(draft: Draft, options: dict[str, Any], as_json: bool, code: int) -> NoReturn:
    words = []
    for flag in ("repo", "ref"):
        if options[flag] not in (".", "HEAD"):
            words += [f"--{flag}", without_credentials(options[flag])]
    words += [word for path in options["context_paths"] for word in ("--context", path)]
    repeated = ("repo", "ref", "context_paths", "copy", "env", "mcp_config")
    words += typed_arguments({name: value for name, value in options.items() if name not in repeated})
    command = shlex.join(["fleet-rlm", "run", str(draft.folder), *words, *lending_arguments(options)])
    print_lines(f"Edit them as you like, and then: {command}", stderr=as_json)
    if as_json:
        print_json(draft)
    sys.exit(code)
