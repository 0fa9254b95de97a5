"""The commands that read: `ask` and `volumes`."""

import sys
from typing import Any, NoReturn

from rich.text import Text

from fleet_rlm.cli.actions import guarded, print_json
from fleet_rlm.cli.terminal import console, hanging, plain, spend
from fleet_rlm.domain.events import EventData, Note, Replied, ToolCalled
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
                status.update(Text(f"{count(data.step, 'model call')}, {spend(used)}", "dim"))
            case ToolCalled():
                errors.print(plain(f"{data.step:>3}  {one_line(data.args['code'], errors.width - 6)}", "dim"))
            case Note():
                errors.print(plain(data.text, "dim"))

    with guarded(as_json):
        with errors.status(Text("working", "dim")) as status:
            answer = Fleet(**settings).ask(question, paths or ["."], **limits, on_progress=show)
        for warning in answer.warnings:
            errors.print(plain(warning, "yellow"))
        if as_json:
            print_json(answer.model_dump(mode="json"))
        else:
            out.print(plain(f"\n{answer.answer.strip()}\n"))
            for it in answer.citations:
                mark = Text("✓ ", "green") if it.verified else Text("✗ ", "red")
                hanging(out, mark, plain(it.place, "bold") + plain(f"\n“{one_line(it.quote, 600)}”", "not bold dim"))
            if not answer.citations:
                out.print("No quotation supports this answer.", style="yellow")
            errors.print(f"\nUsed {spend(answer.usage)}.", style="dim")
    sys.exit(0 if all(it.verified for it in answer.citations) else 1)


def volumes(name: str | None, path: str, download: str | None, sandbox: str | None, as_json: bool) -> None:
    with guarded(as_json):
        fleet = Fleet(sandbox=sandbox)
        document: dict[str, object]
        if name is None:
            lines = fleet.volumes()
            document, nothing = {"volumes": lines}, "No volumes yet. A mission makes one for its repository."
        elif download:
            lines = [str(it) for it in fleet.download(name, path, download)]
            document, nothing = {"downloaded": lines}, "There are no files to download."
        else:
            files = fleet.volume_files(name, path)
            files, more = files[:MAX_LISTED], len(files) > MAX_LISTED
            document, nothing = {"files": [it.model_dump() for it in files], "more": more}, "There are no files."
            lines = [f"{it.size:>12,}  {it.path}" for it in files] + ["There are more; name a folder."] * more
        if as_json:
            print_json(document)
        else:
            console().print(plain("\n".join(lines) or nothing), soft_wrap=True)
