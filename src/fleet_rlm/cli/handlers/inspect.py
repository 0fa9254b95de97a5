"""Runs `inspect`, which shows how a file is read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fleet_rlm.cli.display.terminal import console, plain, print_json, print_lines
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.formats import inspection

_WIDTH = 110


def inspect(path: Path, as_json: bool) -> None:
    document = inspection.inspect(path)
    if as_json:
        print_json(document)
        return
    title, *details = _lines(document)
    print_lines(f"{path}: {title}", "bold")
    if details:
        print_lines("\n".join(f"  {line}" for line in details))
    for warning in document["warnings"]:
        console().print(plain("Warning: ", "yellow") + plain(warning), soft_wrap=True)


def _lines(document: dict[str, Any]) -> Iterator[str]:
    """Yield a title that says what the file is, then a line for each thing in it."""
    match document["kind"]:
        case "skill":
            yield f"the skill {document['name']}"
            yield from _labelled(
                description=document["description"],
                kind=document["feature_kind"],
                off_limits=", ".join(document["off_limits"]),
                procedure=count(len(document["body"].splitlines()), "line"),
            )
        case "services":
            commands, services = document["commands"], document["services"]
            yield f"a manifest with {count(len(commands), 'command')} and {count(len(services), 'service')}"
            yield from (f"{name}: {one_line(command, _WIDTH)}" for name, command in commands.items())
            for name, service in services.items():
                notes = _notes(port=service["port"], after=", ".join(service["depends_on"]))
                yield f"service {name}{notes}: {one_line(service['start'], _WIDTH)}"
        case "handoff":
            handoff = document["handoff"]
            yield f"a handoff that claims {handoff['successState']}"
            yield from _labelled(summary=handoff["salientSummary"], left_undone=handoff["whatWasLeftUndone"])
            for run in handoff["verification"]["commandsRun"]:
                yield f"ran (exit {run['exitCode']}): {one_line(run['command'], _WIDTH)}"
            yield from (f"tests in {tests['file']}: {len(tests['cases'])}" for tests in handoff["tests"]["added"])
            for issue in handoff["discoveredIssues"]:
                yield f"issue ({issue['severity']}): {one_line(issue['description'], _WIDTH)}"
        case "contract":
            yield f"a validation contract with {count(len(document['assertions']), 'assertion')}"
            yield from (
                f"{assertion['id']}: {one_line(assertion['title'], _WIDTH)}" for assertion in document["assertions"]
            )
        case _:
            yield from _plan(document)


def _plan(document: dict[str, Any]) -> Iterator[str]:
    yield f"a plan with {count(len(document['features']), 'feature')}"
    milestone = None
    for feature in document["features"]:
        if feature.get("milestone") != milestone:
            milestone = feature.get("milestone")
            yield f"[{milestone or 'no milestone'}]"
        after = (", ".join(feature["dependsOn"]) or "nothing") if "dependsOn" in feature else None
        title = one_line(feature["description"].strip().partition("\n")[0], _WIDTH)
        notes = _notes(status=feature.get("status"), skill=feature.get("skillName"), after=after)
        yield f"{feature['id']}{notes}: {title}"
    yield from _labelled(
        brief=document["brief"],
        contract=count(len(document["assertions"]), "assertion") if document["assertions"] else "",
        kit=", ".join(document["kit"]),
    )


def _labelled(**texts: str) -> Iterator[str]:
    return (f"{label.replace('_', ' ')}: {one_line(text, _WIDTH)}" for label, text in texts.items() if text)


def _notes(**values: object) -> str:
    notes = "; ".join(f"{label} {value}" for label, value in values.items() if value)
    return f" ({notes})" if notes else ""
