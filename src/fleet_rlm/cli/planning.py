"""`plan`, and the planning before `run --goal`."""

import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import click
from rich.console import Console
from rich.text import Text

from fleet_rlm.cli import questions
from fleet_rlm.cli.actions import guarded, print_json
from fleet_rlm.cli.flags import lend_words
from fleet_rlm.cli.terminal import console, hanging, plain, spend
from fleet_rlm.cli.timeline import call_text
from fleet_rlm.domain.draft import Draft
from fleet_rlm.domain.errors import ConflictError, NotFoundError
from fleet_rlm.domain.events import Checking, EventData, Note, Report, ToolCalled
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.fleet import Fleet

_SHARED = ("repo", "ref", "context_paths", "max_steps", "max_tokens", "max_cost")


def names_a_file(goal: str) -> bool:
    """A mistyped name too, which would otherwise be planned at the user's cost."""
    return os.path.exists(goal) or bool(re.fullmatch(r"\S+\.(?:md|markdown|txt|json|ya?ml)", goal))  # noqa: PTH110


def plan(options: dict[str, Any], settings: dict[str, Any], as_json: bool) -> NoReturn:
    with guarded(as_json):
        draft = _draft(options, settings, console(stderr=as_json))
        _leave(draft, options | settings, as_json, int(bool(draft.problems)))


def approved(goal: str, yes: bool, options: dict[str, Any], settings: dict[str, Any], as_json: bool) -> Path:
    """The plan's folder. It is read only afterwards, so edits that are made before the answer count."""
    with guarded(as_json):
        if options["id"] is not None:
            with suppress(NotFoundError):
                raise ConflictError(f"The id {Fleet().mission(options['id']).id} is in use. Choose another --id.")
        draft = _draft({"goal": goal} | {it: options[it] for it in _SHARED}, settings, console(stderr=True))
        if yes and not draft.problems:
            return draft.folder
        if not yes and questions.can_ask():
            try:
                if click.confirm("Run it, with any edits that you have made to those files?", err=True):
                    return draft.folder
            except click.Abort:
                raise KeyboardInterrupt from None
        return _leave(draft, options | settings, as_json, 3)


def narrator(note_style: str) -> Report:
    errors = console(stderr=True)

    def show(data: EventData) -> None:
        match data:
            case ToolCalled():
                errors.print(plain(f"{data.step:>3}  {call_text(data, errors.width - 6)}", "dim"))
            case Checking():
                errors.print(plain(one_line(f"{data.what}: {data.command}", 300), "blue"))
            case Note():
                errors.print(plain(data.text, note_style))

    return show


def _draft(options: dict[str, Any], settings: dict[str, Any], out: Console) -> Draft:
    errors = console(stderr=True)
    hint = "Enter alone lets it choose."
    fleet = Fleet(on_question=lambda question, is_open: questions.ask(errors, question, is_open, hint), **settings)
    draft = fleet.plan(**options, on_progress=narrator("yellow"))
    milestone = None
    for feature in (it for it in draft.features if not it.closed_as):
        if feature.milestone != milestone:
            out.print(plain(f"\n{(milestone := feature.milestone) or ''}", "bold cyan"))
        after = f"  after {', '.join(feature.depends_on)}" if feature.depends_on else ""
        lines = [plain(feature.id, "bold") + plain(after, "not bold dim"), plain(one_line(feature.description, 400))]
        lines += [plain(f"may change the tests in {', '.join(feature.may_change_tests)}", "yellow")] * bool(
            feature.may_change_tests
        )
        lines += [plain(f"$ {one_line(it, 300)}", "dim") for it in feature.acceptance]
        hanging(out, Text("  · "), Text("\n").join(lines))
    for problem in draft.problems:
        errors.print(plain(f"Problem: {problem}", "red"))
    sizes = f"{count(len(draft.features), 'feature')} and {count(len(draft.contract), 'assertion')}"
    out.print(plain(f"\n{sizes} are in {draft.folder}. Planning used {spend(draft.usage)}."), soft_wrap=True)
    return draft


def _leave(draft: Draft, options: dict[str, Any], as_json: bool, code: int) -> NoReturn:
    flags = {"--repo": options["repo"], "--ref": options["ref"]}
    words = [
        word for flag, it in flags.items() if it not in (".", "HEAD") for word in (flag, re.sub("//[^/]*@", "//", it))
    ]
    words += [word for it in options["context_paths"] for word in ("--context", it)]
    command = shlex.join(["fleet-rlm", "run", str(draft.folder), *words, *lend_words(options)])
    console(stderr=as_json).print(plain(f"Edit them as you like, and then: {command}"), soft_wrap=True)
    if as_json:
        print_json(draft.model_dump(mode="json"))
    sys.exit(code)
