"""All that programs may rely on, a fact on each line. `make surface` pins the new ones, and removes none."""

import inspect
from importlib import import_module
from pathlib import Path

import click
import yaml

import fleet_rlm
from fleet_rlm.api.app import specification
from fleet_rlm.cli.main import main
from fleet_rlm.mcp.server import Tools
from fleet_rlm.runtime.config import Settings
from fleet_rlm.runtime.tools import discover_tools

FILE = Path(__file__).parents[1] / "stored/surface.txt"
BY_PATH = {
    "runtime.agent.agent": ["FleetAgent"],
    "runtime.agent.signatures": ["RLMReActChatSignature", "SummarizeLongDocument", "AnalyzeChunk", "AnswerFromFiles"],
    "runtime.tools._marker": ["tool_fn"],
    "runtime.tools": ["discover_tools"],
    "runtime.config": ["configure_planner_from_env"],
    "domain.answer": ["merge_findings"],
    "integrations.providers.daytona.interpreter": ["DaytonaInterpreter"],
}
BY_USE = {
    "Fleet.chat()": "chat.conversation.Conversation",
    "Fleet.chats": "chat.records.ChatRecords",
    "Fleet.refactor": "refactor.projects.Projects",
    "Fleet.eval": "evaluation.evaluations.Evaluations",
}
RESULTS = ["draft.Draft", "check.Check", "refactoring.ProjectState", "overview.Overview", "overview.Dossier"]
RESULTS += ["evaluation.Mined", "evaluation.Evaluation", "evaluation.Tuning", "exploration.Exploration"]


def _at(path):
    module, _, name = f"fleet_rlm.{path}".rpartition(".")
    return getattr(import_module(module), name)


def _call(name, function):
    given = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    named = [it for it in given if it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL)]
    yield f"{name} needs {', '.join(it.name for it in named if it.default is it.empty) or 'nothing'}"
    for position, it in enumerate(given, 1):
        if it not in named or it.default is not it.empty:
            is_plain = isinstance(it.default, str | int | float | tuple | None)
            place = f", at {position}" * (it.kind is it.POSITIONAL_OR_KEYWORD)
            yield f"{name} takes {it.name}{f' = {it.default!r}' * is_plain}{place}"


def _members(name, kind):
    for member in (it for it in dir(kind) if not it.startswith("_")):
        owner = next((it for it in kind.__mro__ if member in vars(it)), object)
        if owner.__module__.startswith("fleet_rlm") and not member.startswith("model_"):
            found = getattr(kind, member)
            yield from _call(f"{name}.{member}", found) if inspect.isfunction(found) else [f"{name}.{member}"]


def _python():
    for path in [*fleet_rlm.__all__, *(f"{module}.{it}" for module, names in BY_PATH.items() for it in names)]:
        found = _at(path)
        if hasattr(found, "model_fields"):
            yield from (f"{path}.{it}" for it in found.model_fields)
        else:
            yield from _call(path, found.__init__ if inspect.isclass(found) else found)
            yield from _members(path, found) if inspect.isclass(found) else ()
    for name, path in BY_USE.items():
        yield from _members(name, _at(path))


def _command(name, command):
    yield name
    for position, it in enumerate(command.params, 1):
        words = it.opts if isinstance(it, click.Option) else [f"{it.name.upper()}, at {position}"]
        yield from (f"{name} {word}{', needed' * it.required}" for word in words)
    for word, below in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", below)


def _types(schema):
    for it in schema.get("anyOf") or schema.get("oneOf") or ():
        yield from _types(it)
    if "items" in schema:
        yield from (f"list of {it}" for it in _types(schema["items"]))
    elif values := [schema["const"]] if "const" in schema else schema.get("enum"):
        yield from map(repr, values)
    elif word := schema.get("$ref", "").rpartition("/")[2] or schema.get("type"):
        yield word


def _schemas():
    api = yaml.safe_load(specification())
    schemas = api["components"]["schemas"]
    for kind in (_at(f"domain.{it}") for it in RESULTS):
        own = kind.model_json_schema(mode="serialization")
        schemas = own.pop("$defs", {}) | {kind.__name__: own} | schemas
    for name, schema in schemas.items():
        yield from (f"schema {name} is {it}" for it in _types(schema) if it != "object")
        for field, it in schema.get("properties", {}).items():
            needed = ", always" * (field in schema.get("required", ()))
            yield from (f"schema {name}.{field}: {word}{needed}" for word in list(_types(it)) or ["anything"])
    yield from (f"route WS {it}" for it in api["x-websockets"])
    for path, methods in api["paths"].items():
        for method, it in methods.items():
            route, (status, _) = f"route {method.upper()} {path}", min(it["responses"].items())
            yield f"{route} gives {status}"
            yield from (
                f"{route} {'needs' if p['required'] else 'takes'} {p['name']}" for p in it.get("parameters", ())
            )


def _pages():
    for module in ("workbench", "plans", "missions", "chats", "projects", "volumes", "settings"):
        yield from (f"page {it.path}" for it in _at(f"web.pages.{module}.routes").routes if "GET" in it.methods)


def facts():
    return {
        *(f"python {it}" for it in _python()),
        *_command("command fleet-rlm", main),
        *(f"setting {it}" for it in Settings.model_fields),
        *_schemas(),
        *_pages(),
        *_members("mcp tools", Tools),
        *(line for it in discover_tools() for line in _call(f"tool {it.__name__}", it)),
    }


if __name__ == "__main__":
    pinned = FILE.read_text().splitlines() if FILE.exists() else ()
    FILE.write_text("".join(f"{it}\n" for it in sorted({*pinned, *facts()})))
