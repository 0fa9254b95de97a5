"""The small commands that need no mission: `ask`, `volumes`, `verify`, `doctor`, `daytona-smoke` and `gc`."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from rich.text import Text

from fleet_rlm.cli.display import verdicts
from fleet_rlm.cli.display.terminal import console, plain, print_hanging, print_json, print_result, usage_text
from fleet_rlm.cli.errors import BAD_INPUT, EXIT_CODES
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.events import Checking, EventData, Note, Replied, ToolCalled
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.fleet import Fleet
from fleet_rlm.workspace.volumes import MAX_LISTED


def ask(question: str, paths: tuple[str, ...], limits: dict[str, Any], as_json: bool, **settings: Any) -> NoReturn:
    errors, out, used = console(stderr=True), console(), Usage()

    def show(data: EventData) -> None:
        nonlocal used
        match data:
            case Replied():
                used += data.usage
                status.update(Text(f"{count(data.step, 'model call')}, {usage_text(used)}", "dim"))
            case ToolCalled():
                errors.print(plain(f"{data.step:>3}  {one_line(data.args['code'], errors.width - 6)}", "dim"))
            case Note():
                errors.print(plain(data.text, "dim"))

    with errors.status(Text("working", "dim")) as status:
        answer = Fleet(**settings).ask(question, paths or ["."], **limits, on_progress=show)
    for warning in answer.warnings:
        errors.print(plain(warning, "yellow"))
    if as_json:
        print_json(answer)
    else:
        out.print(plain(f"\n{answer.answer.strip()}\n"))
        for citation in answer.citations:
            mark = Text("✓ ", "green") if citation.verified else Text("✗ ", "red")
            quote = plain(f"\n“{one_line(citation.quote, 600)}”", "not bold dim")
            print_hanging(out, mark, plain(citation.place, "bold") + quote)
        if not answer.citations:
            out.print("No quotation supports this answer.", style="yellow")
        errors.print(f"\nUsed {usage_text(answer.usage)}.", style="dim")
    sys.exit(0 if all(citation.verified for citation in answer.citations) else 1)


def volumes(name: str | None, path: str, download: str | None, sandbox: str | None, as_json: bool) -> None:
    fleet = Fleet(sandbox=sandbox)
    document: dict[str, object]
    if name is None:
        lines = fleet.volumes()
        document, if_empty = {"volumes": lines}, "No volumes yet. A mission makes one for its repository."
    elif download:
        lines = [str(written) for written in fleet.download(name, path, download)]
        document, if_empty = {"downloaded": lines}, "There are no files to download."
    else:
        files = fleet.volume_files(name, path)
        files, more = files[:MAX_LISTED], len(files) > MAX_LISTED
        document, if_empty = {"files": files, "more": more}, "There are no files."
        lines = [f"{file.size:>12,}  {file.path}" for file in files]
        lines += ["There are more; name a folder."] if more else []
    print_result(document, "\n".join(lines) or if_empty, as_json=as_json)


def verify(options: dict[str, Any], settings: dict[str, Any], as_json: bool, as_markdown: bool) -> NoReturn:
    errors = console(stderr=True)

    def show(data: EventData) -> None:
        if isinstance(data, Checking | Note):
            errors.print(plain(one_line(data.text, 300), "dim"))

    verdict = Fleet(**settings).verify(**options, on_progress=show)
    if as_json:
        print_json(verdict)
    elif as_markdown:
        print(verdicts.markdown(verdict))
    else:
        verdicts.print_verdict(console(), verdict)
    if verdict.verdict == "error" and (as_json or as_markdown):
        errors.print(plain(f"Error: {verdict.findings[0].message}"))
    sys.exit(EXIT_CODES[verdict.verdict])


def check(action: Callable[[Fleet], Iterator[Check]], as_json: bool, **settings: Any) -> NoReturn:
    out, checks = console(stderr=as_json), []
    for result in action(Fleet(**settings)):
        checks.append(result)
        verdicts.print_check(console(stderr=True) if result.status == "failed" else out, result)
    ok = all(result.status != "failed" for result in checks)
    if as_json:
        print_json({"ok": ok, "checks": checks})
    sys.exit(0 if ok else BAD_INPUT)


def gc(older_than: float, dry_run: bool, as_json: bool) -> None:
    removed = Fleet().gc(older_than, dry_run=dry_run)
    named = f" ({one_line(', '.join(removed.missions), 300)})" if removed.missions else ""
    missions, chats = count(len(removed.missions), "finished mission"), count(len(removed.chats), "chat")
    installs = count(len(removed.environments), "unused install")
    folders = count(len(removed.work_folders), "leftover folder")
    text = f"{'Would remove' if dry_run else 'Removed'} {missions}{named}, {chats}, {installs} and {folders}."
    print_result(removed, text, as_json=as_json)
