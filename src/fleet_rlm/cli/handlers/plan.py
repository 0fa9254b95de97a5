"""Runs `plan`, and the planning before `run --goal`."""

import os
import re
import shlex
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import click
from rich.console import Console
from rich.text import Text

from fleet_rlm.cli.display import questions
from fleet_rlm.cli.display.terminal import console, plain, print_hanging, print_json, print_lines, usage_text
from fleet_rlm.cli.display.timeline import step_printer
from fleet_rlm.cli.flags import lend_words
from fleet_rlm.domain.errors import ConflictError, NotFoundError
from fleet_rlm.domain.plan import Draft
from fleet_rlm.domain.text import count, one_line, without_credentials
from fleet_rlm.fleet import Fleet

_SHARED_WITH_RUN = ("repo", "ref", "context_paths", "max_steps", "max_tokens", "max_cost")


def names_a_file(goal: str) -> bool:
    """Whether a goal is a file's name. A mistyped name counts, or it would be planned at the user's cost."""
    return os.path.exists(goal) or bool(re.fullmatch(r"\S+\.(?:md|markdown|txt|json|ya?ml)", goal))  # noqa: PTH110


def plan(options: dict[str, Any], settings: dict[str, Any], as_json: bool) -> NoReturn:
    draft = _make_draft(options, settings, console(stderr=as_json))
    _exit_with_hint(draft, options | settings, as_json, 1 if draft.problems else 0)


def plan_and_confirm(goal: str, yes: bool, options: dict[str, Any], settings: dict[str, Any], as_json: bool) -> Path:
    """Plan a goal, and return the folder once the user approves. It is read later, so their edits count."""
    if options["id"] is not None:
        with suppress(NotFoundError):
            raise ConflictError(f"The id {Fleet().mission(options['id']).id} is in use. Choose another --id.")
    draft = _make_draft(
        {"goal": goal} | {name: options[name] for name in _SHARED_WITH_RUN}, settings, console(stderr=True)
    )
    if yes and not draft.problems:
        return draft.folder
    if not yes and questions.can_ask():
        try:
            if click.confirm("Run it, with any edits that you have made to those files?", err=True):
                return draft.folder
        except click.Abort:
            raise KeyboardInterrupt from None
    return _exit_with_hint(draft, options | settings, as_json, 3)


def _make_draft(options: dict[str, Any], settings: dict[str, Any], out: Console) -> Draft:
    errors = console(stderr=True)
    hint = "Enter alone lets it choose."
    ask = partial(questions.ask, errors, hint=hint)
    fleet = Fleet(on_question=ask if questions.can_ask() else None, **settings)
    draft = fleet.plan(**options, on_progress=step_printer("yellow"))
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
    for problem in draft.problems:
        errors.print(plain(f"Problem: {problem}", "red"))
    sizes = f"{count(len(draft.features), 'feature')} and {count(len(draft.contract), 'assertion')}"
    out.print(plain(f"\n{sizes} are in {draft.folder}. Planning used {usage_text(draft.usage)}."), soft_wrap=True)
    return draft


def _exit_with_hint(draft: Draft, options: dict[str, Any], as_json: bool, code: int) -> NoReturn:
    words = []
    for flag in ("repo", "ref"):
        if options[flag] not in (".", "HEAD"):
            words += [f"--{flag}", without_credentials(options[flag])]
    words += [word for path in options["context_paths"] for word in ("--context", path)]
    command = shlex.join(["fleet-rlm", "run", str(draft.folder), *words, *lend_words(options)])
    print_lines(f"Edit them as you like, and then: {command}", stderr=as_json)
    if as_json:
        print_json(draft)
    sys.exit(code)
